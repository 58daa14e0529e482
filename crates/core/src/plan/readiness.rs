//! The one answer to whether a node is ready: only on present evidence for all that its config requires.

use super::{Active, GateRun, HookRuns, LinkPlan, Plan, hook_has_not_succeeded};
use crate::finding::{Finding, Severity};
use crate::model::{Change, Check, CheckResult, DropIn, GateResult, Key, Readiness, Reason};

/// All that the answer depends on.
#[derive(Clone, Copy, Debug)]
pub struct NodeFacts<'a> {
    pub active: Option<&'a Active>,
    /// What is left to do for the active config.
    pub plan: &'a Plan,
    pub gate: Option<&'a GateRun>,
    pub hook_runs: &'a HookRuns,
    pub audience: Audience,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    Anyone,
    /// It could never be told "ready" if it had to have run first. So hooks that are running or still due do not count.
    Hook,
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
            if let Some(finding) = self.unmet_check(plan) {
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
        for (reason, finding) in self.unmet_hooks() {
            if finding.is_error() {
                all.push(Readiness::not(reason, finding.message));
            }
        }
        match all.into_iter().min_by_key(|readiness| readiness.reason) {
            Some(first) => first,
            None if self.plan.links.is_empty() => Readiness::ready_without_rules(),
            None => Readiness::ready(),
        }
    }

    /// Whether all that is missing is hooks which are running or due.
    pub fn awaits_only_hooks(&self) -> bool {
        let without_them = Self {
            audience: Audience::Hook,
            ..*self
        };
        !self.readiness().ready && without_them.readiness().ready
    }

    /// The first of the rule's checks that stands as failed, or has no result although it should.
    pub fn unmet_check(&self, plan: &LinkPlan) -> Option<Finding> {
        let link = plan.link();
        let must_have_worked =
            if let Some(checked) = self.active.and_then(|active| active.checked.as_ref()) {
                checked.iter().any(|device| device.is(link))
            } else {
                // A record without that list leaves the gate's report: it had someone to ask on these.
                let mut probed = self
                    .gate
                    .iter()
                    .flat_map(|gate| &gate.report.apply)
                    .flat_map(|applied| &applied.xdp);
                probed.any(|xdp| {
                    xdp.link == link.name && xdp.traffic.asked.is_some() && !xdp.checks.is_empty()
                })
            };
        match plan.failed_check() {
            None if must_have_worked => plan.untried_check(),
            failed => failed,
        }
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

    /// Those that have failed, and the required ones that have not run as they should.
    pub fn unmet_hooks(&self) -> Vec<(Reason, Finding)> {
        let mut unmet = Vec::new();
        let Some(active) = self.active else {
            return unmet;
        };
        for name in active.hooks_without_success(self.gate) {
            if !self.gate.is_some_and(|gate| gate.will_run(name)) {
                unmet.push((
                    Reason::HookFailed,
                    hook_has_not_succeeded(name, Severity::Error),
                ));
            } else if self.audience == Audience::Anyone {
                let message = format!("the gate is running, and hook {name} has yet to succeed");
                unmet.push((
                    Reason::GateRunning,
                    Finding::error(message, "wait for the gate"),
                ));
            }
        }
        for link in self.plan.links.iter().map(LinkPlan::link) {
            let mut findings = self.hook_runs.failures(active, link);
            if self.audience == Audience::Anyone {
                findings.extend(self.hook_runs.still_due(active, link));
            }
            unmet.extend(
                findings
                    .into_iter()
                    .map(|finding| (Reason::HookFailed, finding)),
            );
        }
        unmet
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
        } else if xdp.flat_map(|xdp| &xdp.checks).any(is_unmet) {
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

/// A check that was not asked for is "not tried" too, but every other rests on `pass`.
fn is_unmet((check, result): (&Check, &CheckResult)) -> bool {
    result.is_failure() || *check == Check::Pass && *result == CheckResult::NotTried
}
