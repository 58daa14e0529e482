//! Starts the `eachLink` hooks that are due: one process for each link, which nothing waits for.

use std::collections::BTreeMap;
use std::process::{Child, Command};

use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::Link;
use prejoin_core::plan::Active;

use crate::apply::Host;
use crate::hooks::each_link;
use crate::state::Lock;
use crate::system::{LINK_HOOKS, Systemd};

#[derive(Debug, Default)]
pub struct HookStarter {
    running: BTreeMap<u32, Child>,
}

impl HookStarter {
    pub fn is_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// Hooks that cannot be started count as failed, so the node is not ready, and the tries slow down.
    pub fn start_due(
        &mut self,
        host: &dyn Host,
        lock: &Lock,
        active: Option<&Active>,
        links: &[&Link],
    ) -> Vec<Finding> {
        let mut failures = Vec::new();
        self.running.retain(|index, child| {
            let Ok(Some(status)) = child.try_wait() else { return true };
            failures.extend((!status.success()).then(|| (*index, status.to_string())));
            false
        });
        let Some(active) = active.filter(|active| !active.link_hooks.is_empty()) else { return Vec::new() };
        let (runs, now) = (each_link::runs(host), host.since_boot());
        for index in links.iter().filter(|link| runs.due(active, link, now).is_some()).map(|link| link.id.index) {
            if !self.running.contains_key(&index) && failures.iter().all(|(failed, _)| *failed != index) {
                match host.start(command(host, index)) {
                    Ok(child) => drop(self.running.insert(index, child)),
                    Err(error) => failures.push((index, error.to_string())),
                }
            }
        }
        let record = |(index, cause): (u32, String)| {
            let link = links.iter().find(|link| link.id.index == index)?;
            let message = format!("cannot run the eachLink hooks for {}: {cause}", link.name);
            let fix = format!("see `journalctl -u {}`; `prejoin install` puts that unit in place", unit(index));
            let unsaved = each_link::record_as_failed(host, lock, active, link).err();
            Some(unsaved.map_or(Finding::error(message, fix), |error| error.error()))
        };
        failures.into_iter().filter_map(record).collect()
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
