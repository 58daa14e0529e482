//! Starts the `eachLink` hooks that are due: one process for each link, which nothing waits for.

use std::collections::BTreeMap;
use std::process::{Child, Command};
use std::time::Duration;

use crate::finding::Finding;
use crate::linux::systemd::{LINK_HOOKS, Systemd};
use crate::linux::{Host, log};
use crate::model::Link;
use crate::node::link_hooks;
use crate::plan::Active;

/// After a run that could not record its result, and so is still due.
const PAUSE_AFTER_TROUBLE: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
pub struct HookStarter {
    running: BTreeMap<u32, Child>,
    /// Since boot.
    paused_until: BTreeMap<u32, Duration>,
}

impl HookStarter {
    /// Says whether any is still running.
    pub fn reap(&mut self, now: Duration) -> bool {
        self.paused_until.retain(|_, until| now < *until);
        self.running.retain(|index, child| {
            let Ok(Some(status)) = child.try_wait() else { return true };
            if !status.success() {
                self.paused_until.insert(*index, now + PAUSE_AFTER_TROUBLE);
                complain(*index, &status);
            }
            false
        });
        !self.running.is_empty()
    }

    pub fn start_due<'a>(&mut self, host: &dyn Host, active: &Active, links: impl Iterator<Item = &'a Link>) {
        if active.link_hooks.is_empty() {
            return;
        }
        let (runs, now) = (link_hooks::runs(host), host.since_boot());
        for index in links.filter(|link| runs.due(active, link, now).is_some()).map(|link| link.id.index) {
            if self.running.contains_key(&index) || self.paused_until.contains_key(&index) {
                continue;
            }
            match host.start(command(host, index)) {
                Ok(child) => drop(self.running.insert(index, child)),
                Err(error) => {
                    self.paused_until.insert(index, now + PAUSE_AFTER_TROUBLE);
                    complain(index, &error);
                }
            }
        }
    }
}

/// A child of the daemon's unit would share its sandbox, so systemd runs the hooks where there is one.
fn command(host: &dyn Host, index: u32) -> Command {
    let (program, arguments) = match Systemd::of(host) {
        Some(_) => ("systemctl", ["start".to_owned(), unit(index)]),
        None => ("/proc/self/exe", ["link-hooks".to_owned(), index.to_string()]),
    };
    let mut command = Command::new(program);
    command.args(arguments).env_remove("NOTIFY_SOCKET");
    command
}

fn unit(index: u32) -> String {
    LINK_HOOKS.replace('@', &format!("@{index}"))
}

fn complain(index: u32, cause: &dyn std::fmt::Display) {
    let message = format!("cannot run the eachLink hooks for the interface with index {index}: {cause}");
    let fix = format!("see `journalctl -u {}`; `prejoin install` puts that unit in place", unit(index));
    log::finding(&Finding::error(message, fix));
}
