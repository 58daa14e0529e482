//! The one answer to whether a node is ready.

use super::{Active, HookRuns, LinkPlan, Plan};
use crate::finding::Finding;
use crate::model::{
    Applied, Change, DropIn, GateReport, GateResult, HookName, Key, Readiness, Reason, When,
};

/// All that the answer depends on.
#[derive(Clone, Copy, Debug)]
pub struct NodeFacts<'a> {
    pub active: Option<&'a Active>,
    /// What is left to do for the active config.
    pub plan: &'a Plan,
    pub gate: Option<&'a GateRun>,
    pub hook_runs: &'a HookRuns,
}

#[derive(Debug)]
pub struct GateRun {
    pub report: GateReport,
    pub is_running: bool,
}

impl GateRun {
    /// The `beforeKubelet` hooks that failed, were skipped or were cut off in this boot, and have not succeeded since.
    pub fn failed_hooks(&self) -> impl Iterator<Item = &HookName> {
        let GateReport {
            result,
            hooks,
            due_hooks,
            earlier_failed_hooks,
            ..
        } = &self.report;
        let was_killed = *result == GateResult::Unfinished && !self.is_running;
        let reported = hooks
            .iter()
            .filter(|hook| hook.when == When::BeforeKubelet)
            .map(|hook| &hook.name);
        let all = reported
            .chain(earlier_failed_hooks)
            .chain(due_hooks.iter().filter(move |_| was_killed));
        all.filter(|name| {
            !hooks
                .iter()
                .any(|hook| hook.name == **name && hook.has_succeeded())
        })
    }

    fn has_tuned(&self) -> bool {
        self.report.result == GateResult::Passed
            || self.report.apply.as_ref().is_some_and(Applied::succeeded)
    }
}

impl NodeFacts<'_> {
    pub fn readiness(&self) -> Readiness {
        if self.active.is_none() {
            return self.why_no_config();
        }
        let mut all = self.plan.errors.clone();
        for plan in self.plan.links.iter().filter(|plan| plan.is_required()) {
            for Change {
                link,
                setting,
                from,
                to,
                ..
            } in plan.changes()
            {
                let reason = if *setting == Key::Program {
                    Reason::ProgramMissing
                } else {
                    Reason::SettingDrifted
                };
                all.push(Readiness::not(
                    reason,
                    format!("{setting} on {link} is {from}, not {to}"),
                ));
            }
            if let Some(finding) = self.refusal(plan) {
                all.push(Readiness::not(Reason::XdpRefused, finding.message));
            }
            if let Some(finding) = plan.failed_check() {
                all.push(Readiness::not(Reason::CheckFailed, finding.message));
            }
        }
        for drop_in in &self.plan.drop_ins {
            let message = Self::unpinned(drop_in).message;
            if drop_in.only_reloads() {
                all.push(Readiness::not(Reason::ReloadOwed, message));
            } else if self
                .plan
                .links_among(&drop_in.links)
                .any(LinkPlan::is_required)
            {
                all.push(Readiness::not(Reason::MtuNotPinned, message));
            }
        }
        if let Some(finding) = self.failed_hooks().find(Finding::is_error) {
            all.push(Readiness::not(Reason::HookFailed, finding.message));
        }
        all.into_iter()
            .min_by_key(|readiness| readiness.reason)
            .unwrap_or_else(Readiness::ready)
    }

    /// Why the link's last probe did not attach, unless a proof or a program has covered it since.
    pub fn refusal(&self, plan: &LinkPlan) -> Option<Finding> {
        if plan.xdp.is_none() || plan.is_proved || plan.is_xdp_impossible() {
            return None;
        }
        let finding = self
            .active?
            .refusals
            .iter()
            .find(|refusal| refusal.is_of(plan.link()))?
            .finding
            .clone();
        Some(Finding {
            fix: format!("{}; then run `prejoin apply`", finding.fix),
            ..finding.graded(plan.severity())
        })
    }

    pub fn failed_hooks(&self) -> impl Iterator<Item = Finding> {
        let mut findings = Vec::from_iter(self.failed_early_hook());
        if let Some(active) = self.active {
            for plan in &self.plan.links {
                findings.extend(self.hook_runs.failures(active, plan.link()));
            }
        }
        findings.into_iter()
    }

    /// `apply` runs no hooks, so a failure stands for as long as the config in force requires that hook.
    fn failed_early_hook(&self) -> Option<Finding> {
        let required = &self.active?.required_hooks;
        let failed = self
            .gate?
            .failed_hooks()
            .find(|name| required.contains(name))?;
        let message = format!("hook {failed} has not succeeded in this boot");
        let fix = "see `journalctl -u prejoin`, fix the hook, and run `prejoin gate`, on a serving node with \
                   --allow-disruption; or apply a config without the hook";
        Some(Finding::error(message, fix))
    }

    pub fn unpinned(drop_in: &DropIn) -> Finding {
        let file = &drop_in.network_file;
        let message = if drop_in.only_reloads() {
            format!(
                "networkd may not have read prejoin's change to {file}: its reload has not finished"
            )
        } else {
            format!(
                "networkd will set its own MTU again: prejoin's drop-in for {file} is missing or out of date"
            )
        };
        let fix = "run `prejoin apply` or `prejoin revert`, which reload networkd; a serving node needs --allow-disruption";
        Finding::warning(message, fix)
    }

    fn why_no_config(&self) -> Readiness {
        let Some(GateRun {
            report: gate,
            is_running,
        }) = self.gate.filter(|run| !run.has_tuned())
        else {
            let message = "there is no active config: neither the gate nor `prejoin apply` has applied one in this boot";
            return Readiness::not(Reason::NoConfig, message);
        };
        if *is_running {
            return Readiness::not(
                Reason::GateRunning,
                "the gate is running, and has not applied a config yet",
            );
        }
        let xdp = gate.apply.iter().flat_map(|applied| &applied.xdp);
        let reason = if gate.result == GateResult::InvalidConfig {
            Reason::InvalidConfig
        } else if xdp.clone().any(|xdp| xdp.proof.is_none()) {
            Reason::XdpRefused
        } else if xdp
            .flat_map(|xdp| xdp.checks.values())
            .any(|result| result.is_failure())
        {
            Reason::CheckFailed
        } else {
            Reason::GateFailed
        };
        let cause = gate.findings.iter().find(|finding| finding.is_error());
        let cause = cause
            .map(|finding| format!(": {}", finding.message))
            .unwrap_or_default();
        Readiness::not(
            reason,
            format!("the gate has not passed, and there is no active config{cause}"),
        )
    }
}
