//! What the daemon does with the report: its records, the metrics, the Node, and the hooks that are due.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use prejoin_core::file::{check_replaceable, remove_file, replace_file};
use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{GateResult, Link, NodeReport, PodNetwork, Readiness, Reason};
use prejoin_core::plan::Audience;

use super::hooks::HookStarter;
use super::metrics;
use super::pass::Repairer;
use crate::publish::{confirm, hand_over};
use crate::state::{PUBLIC, RepairHistory, State};
use crate::status::report_on;
use crate::system::log::Recurring;
use crate::system::{is_running, log, since_boot};

/// For this long the Node is spared what is seen halfway through an `apply`, or while hooks run. Pods would be evicted
/// for it.
const TIME_TO_SETTLE: Duration = Duration::from_secs(20);

pub struct Reporter {
    metrics_file: PathBuf,
    hooks: HookStarter,
    /// Whether the last report reached the publisher and the metrics.
    is_recorded: bool,
    unsettled_since: Option<Instant>,
    trouble: Recurring,
}

impl Reporter {
    pub fn new(metrics_file: PathBuf) -> Self {
        Self {
            metrics_file,
            hooks: HookStarter::default(),
            is_recorded: false,
            unsettled_since: None,
            trouble: Recurring::default(),
        }
    }

    /// Tells the publisher that the last report stands. If it cannot, a new report is due.
    pub fn confirm(&self, state: &State) -> bool {
        self.is_recorded && confirm(state)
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
        let mut report = report_on(machine, &links, repairer.has_served, Audience::Anyone);
        let is_unsettled = matches!(lock, Ok(None)) || report.awaits_only_hooks;
        let handed_over = self.hand_over(state, &report, is_unsettled);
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
        if handed_over.is_err() {
            report.readiness = Readiness::not_watched();
        }
        let text = metrics::text(
            &report,
            &history,
            policy.active().is_some(),
            repairer.last_check,
        );
        let written = self.write_metrics(&text);
        self.is_recorded = handed_over.is_ok() && written.is_ok();
        trouble.extend(warning_of(handed_over));
        trouble.extend(warning_of(written));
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
        self.hooks.is_any_running() || is_unsettled || is_gate_running || awaits_pods
    }

    fn hand_over(&mut self, state: &State, report: &NodeReport, is_unsettled: bool) -> Result<()> {
        if !is_unsettled {
            self.unsettled_since = None;
        } else if self
            .unsettled_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            < TIME_TO_SETTLE
            && confirm(state)
        {
            return Ok(());
        }
        hand_over(state, report)
    }

    fn write_metrics(&self, text: &str) -> Result<()> {
        if let Err(error) = replace_file(&self.metrics_file, text.as_bytes(), PUBLIC) {
            // No metrics are better than old ones, and a full file system still lets a file go.
            if check_replaceable(&self.metrics_file).is_ok() {
                let _ = remove_file(&self.metrics_file);
            }
            return Err(error.into());
        }
        Ok(())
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
