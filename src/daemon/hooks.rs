//! Starts the `eachLink` hooks that are due: one process for each link, which nothing waits for.

use std::collections::BTreeMap;
use std::io;
use std::process::{Child, Command, Stdio};

use prejoin_core::finding::Finding;
use prejoin_core::model::Link;
use prejoin_core::plan::Active;

use crate::hooks::record_as_failed;
use crate::state::{Lock, State};
use crate::system::{LINK_HOOKS, Systemd, since_boot};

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
        state: &State,
        lock: &Lock,
        active: Option<&Active>,
        links: &[&Link],
    ) -> Vec<Finding> {
        let mut failures = self.reap();
        let Some(active) = active.filter(|active| !active.link_hooks.is_empty()) else {
            return Vec::new();
        };
        // The report says so. What has run is not known, and so nothing is due.
        let Ok(runs) = state.hook_runs() else {
            return Vec::new();
        };
        let mut findings = Vec::new();
        for link in links {
            let index = link.id.index;
            let is_idle = !self.running.contains_key(&index) && !failures.contains_key(&index);
            if is_idle && runs.due(active, link, since_boot()).is_some() {
                match start(index) {
                    Ok(child) => drop(self.running.insert(index, child)),
                    Err(error) => drop(failures.insert(index, error.to_string())),
                }
            }
            if let Some(cause) = failures.get(&index) {
                findings.push(Finding::error(
                    format!("cannot run the eachLink hooks for {}: {cause}", link.name),
                    format!(
                        "see `journalctl -u {}`; `prejoin install` puts that unit in place",
                        unit(index)
                    ),
                ));
                findings.extend(record_as_failed(state, lock, active, link).err());
            }
        }
        findings
    }

    /// Gives how each process ended that has failed, by its link.
    fn reap(&mut self) -> BTreeMap<u32, String> {
        let mut failures = BTreeMap::new();
        for (index, mut child) in std::mem::take(&mut self.running) {
            match child.try_wait() {
                Ok(Some(status)) if status.success() => {}
                Ok(Some(status)) => drop(failures.insert(index, status.to_string())),
                _ => drop(self.running.insert(index, child)),
            }
        }
        failures
    }
}

/// A child of the daemon's unit would share its sandbox, so systemd runs the hooks where there is one.
fn start(index: u32) -> io::Result<Child> {
    let (program, arguments) = match Systemd::find() {
        Some(_) => ("systemctl", ["start".to_owned(), unit(index)]),
        None => (
            "/proc/self/exe",
            ["link-hooks".to_owned(), index.to_string()],
        ),
    };
    Command::new(program)
        .args(arguments)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .spawn()
}

fn unit(index: u32) -> String {
    LINK_HOOKS.replace('@', &format!("@{index}"))
}
