//! The one answer to whether a node is ready.

use super::{Active, HookRuns, LinkPlan, Plan};
use crate::finding::Finding;
use crate::model::{Applied, Change, DropIn, GateReport, GateResult, HookName, Key, Readiness, Reason, When};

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
        let GateReport { result, hooks, due_hooks, earlier_failed_hooks, .. } = &self.report;
        let was_killed = *result == GateResult::Unfinished && !self.is_running;
        let reported = hooks.iter().filter(|hook| hook.when == When::BeforeKubelet).map(|hook| &hook.name);
        let all = reported.chain(earlier_failed_hooks).chain(due_hooks.iter().filter(move |_| was_killed));
        all.filter(|name| !hooks.iter().any(|hook| hook.name == **name && hook.has_succeeded()))
    }
}

impl NodeFacts<'_> {
    pub fn readiness(&self) -> Readiness {
        if self.active.is_none() {
            return self.why_no_config();
        }
        let required = || self.plan.links.iter().filter(|link| link.is_required());
        let drifted = required().flat_map(LinkPlan::changes).map(|Change { link, setting, from, to, .. }| {
            let reason = if *setting == Key::Program { Reason::ProgramMissing } else { Reason::SettingDrifted };
            Readiness::not(reason, format!("{setting} on {link} is {from}, not {to}"))
        });
        let unpinned = self.plan.drop_ins.iter().filter_map(|drop_in| {
            let is_required = self.plan.links_among(&drop_in.links).any(LinkPlan::is_required);
            let reason = if drop_in.only_reloads() {
                Some(Reason::ReloadOwed)
            } else {
                is_required.then_some(Reason::MtuNotPinned)
            };
            Some(Readiness::not(reason?, Self::unpinned(drop_in).message))
        });
        let refused =
            required().filter_map(|link| Some(Readiness::not(Reason::XdpRefused, self.refusal(link)?.message)));
        let unchecked =
            required().filter_map(|link| Some(Readiness::not(Reason::CheckFailed, link.failed_check()?.message)));
        let hook = self
            .failed_hooks()
            .filter(Finding::is_error)
            .map(|finding| Readiness::not(Reason::HookFailed, finding.message));
        let all =
            self.plan.errors.iter().cloned().chain(drifted).chain(unpinned).chain(refused).chain(unchecked).chain(hook);
        all.min_by_key(|readiness| readiness.reason).unwrap_or_else(Readiness::ready)
    }

    /// Why the link's last probe did not attach, unless a proof or a program has covered it since.
    pub fn refusal(&self, plan: &LinkPlan) -> Option<Finding> {
        if plan.xdp.is_none() || plan.is_proved || plan.is_xdp_impossible() {
            return None;
        }
        let finding = self.active?.refusals.iter().find(|refusal| refusal.is_of(plan.link()))?.finding.clone();
        Some(Finding { fix: format!("{}; then run `prejoin apply`", finding.fix), ..finding.graded(plan.severity()) })
    }

    pub fn failed_hooks(&self) -> impl Iterator<Item = Finding> {
        let of_link = |plan: &LinkPlan| self.active.map(|active| self.hook_runs.failures(active, plan.link()));
        self.failed_early_hook().into_iter().chain(self.plan.links.iter().filter_map(of_link).flatten())
    }

    /// `apply` runs no hooks, so a failure stands for as long as the config in force requires that hook.
    fn failed_early_hook(&self) -> Option<Finding> {
        let required = &self.active?.required_hooks;
        let failed = self.gate?.failed_hooks().find(|name| required.contains(name))?;
        let message = format!("hook {failed} has not succeeded in this boot");
        let fix = "see `journalctl -u prejoin`, fix the hook, and run `prejoin gate`, on a serving node with \
                   --allow-disruption; or apply a config without the hook";
        Some(Finding::error(message, fix))
    }

    pub fn unpinned(drop_in: &DropIn) -> Finding {
        let file = &drop_in.network_file;
        let message = if drop_in.only_reloads() {
            format!("networkd may not have read prejoin's change to {file}: its reload has not finished")
        } else {
            format!("networkd will set its own MTU again: prejoin's drop-in for {file} is missing or out of date")
        };
        let fix =
            "run `prejoin apply` or `prejoin revert`, which reload networkd; a serving node needs --allow-disruption";
        Finding::warning(message, fix)
    }

    fn why_no_config(&self) -> Readiness {
        let has_not_tuned = |gate: &&GateReport| {
            gate.result != GateResult::Passed && !gate.apply.as_ref().is_some_and(Applied::succeeded)
        };
        let Some(gate) = self.gate.map(|run| &run.report).filter(has_not_tuned) else {
            let message =
                "there is no active config: neither the gate nor `prejoin apply` has applied one in this boot";
            return Readiness::not(Reason::NoConfig, message);
        };
        let xdp = || gate.apply.iter().flat_map(|applied| &applied.xdp);
        let reason = match gate.result {
            _ if self.gate.is_some_and(|run| run.is_running) => {
                return Readiness::not(Reason::GateRunning, "the gate is running, and has not applied a config yet");
            }
            GateResult::InvalidConfig => Reason::InvalidConfig,
            _ if xdp().any(|xdp| xdp.proof.is_none()) => Reason::XdpRefused,
            _ if xdp().any(|xdp| xdp.checks.values().any(|result| result.is_failure())) => Reason::CheckFailed,
            _ => Reason::GateFailed,
        };
        let cause = gate.findings.iter().find(|finding| finding.is_error());
        let cause = cause.map(|finding| format!(": {}", finding.message)).unwrap_or_default();
        Readiness::not(reason, format!("the gate has not passed, and there is no active config{cause}"))
    }
}
