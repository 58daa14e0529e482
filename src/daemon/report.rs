//! What the daemon does with the report: its records, the metrics, the Node, and the hooks that are due.

use std::path::PathBuf;

use prejoin_core::file::replace_file;
use prejoin_core::finding::{Explain, Finding, warning_of};
use prejoin_core::model::{GateResult, Link, PodNetwork, Reason};

use super::hooks::HookStarter;
use super::metrics;
use super::pass::Repairer;
use super::trouble::Recurring;
use crate::publish::hand_over;
use crate::state::{PUBLIC, RepairHistory};
use crate::status::report_on;
use crate::system::{is_running, log, since_boot};

pub struct Reporter {
    metrics_file: PathBuf,
    hooks: HookStarter,
    trouble: Recurring,
}

impl Reporter {
    pub fn new(metrics_file: PathBuf) -> Self {
        Self {
            metrics_file,
            hooks: HookStarter::default(),
            trouble: Recurring::default(),
        }
    }

    /// Tuning matters more than telling of it, so a failure here is only logged. Says whether another report is due:
    /// nothing announces the death of a gate or a hook, the end of a run that changed no record, or a change in a pod.
    pub fn report(&mut self, repairer: &Repairer<'_>) -> bool {
        let Repairer {
            machine, policy, ..
        } = repairer;
        let state = &machine.state;
        let history = RepairHistory {
            pid: std::process::id(),
            written: since_boot().as_secs(),
            metrics_file: self.metrics_file.clone(),
            links: policy.history(),
        };
        let mut trouble = Vec::from_iter(warning_of(state.replace(&history)));

        // The daemon has the whole of this record anew, a moment later.
        if let Err(damaged) = state.find::<PodNetwork>() {
            trouble.push(damaged.into_warning());
            trouble.extend(warning_of(state.remove::<PodNetwork>()));
        }

        let lock = state.try_lock();
        let links = links_to_report(repairer);
        let report = report_on(machine, &links, repairer.has_served);
        let text = metrics::text(
            &report,
            &history,
            policy.active().is_some(),
            repairer.last_check,
        );
        if let Err(error) = replace_file(&self.metrics_file, text.as_bytes(), PUBLIC) {
            trouble.push(error.warning());
        }
        // Halfway through `apply`, the links match neither config. Pods must not be evicted for that.
        let is_halfway = matches!(lock, Ok(None));
        if !is_halfway {
            trouble.extend(warning_of(hand_over(state, &report)));
        }
        let is_unreadable = report.readiness.reason == Some(Reason::StateUnreadable);
        if let Some(network) = &report.pod_network {
            trouble.extend(warning_of(state.replace(network)));
        }
        let awaits_pods = matches!(
            report.readiness.reason,
            Some(Reason::PodMtuTooLarge | Reason::CniMtuDiffers)
        );
        if awaits_pods || is_unreadable {
            trouble.push(Finding::warning(
                &report.readiness.message,
                "see `prejoin status`",
            ));
        }
        self.trouble.tell(trouble);

        let is_gate_running = report.gate.is_some_and(|gate| {
            gate.result == GateResult::Unfinished && is_running(gate.pid, "gate")
        });
        if let Ok(Some(lock)) = &lock
            && !is_gate_running
        {
            let settled: Vec<_> = links
                .iter()
                .filter(|link| policy.is_settled(link))
                .collect();
            log::findings(&self.hooks.start_due(state, lock, policy.active(), &settled));
        }
        self.hooks.is_any_running() || is_halfway || is_gate_running || awaits_pods
    }
}

fn links_to_report(repairer: &Repairer<'_>) -> Vec<Link> {
    let kernel = &repairer.machine.kernel;
    if repairer.policy.is_unlisted()
        && let Ok(all) = kernel.links()
    {
        return all;
    }
    repairer
        .policy
        .watched()
        .into_iter()
        .flat_map(|index| kernel.link(index))
        .collect()
}
