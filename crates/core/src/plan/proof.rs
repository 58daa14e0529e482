//! Whether a link's XDP is proved, and what it takes to prove it.

use super::{LinkPlan, Observed, XdpPlan, occupied};
use crate::driver;
use crate::finding::Finding;
use crate::model::{Check, CheckResult, CheckResults, Conditions, Direction, Key, Step, XdpMode};

impl LinkPlan {
    pub fn checks(&self) -> Vec<Check> {
        self.rule.checks()
    }

    /// Only a check that has worked is not made again. None can be made on a link that is down.
    pub fn has_checks_due(&self, results: &CheckResults) -> bool {
        self.link().is_up() && self.checks().iter().any(|check| results.get(check) != Some(&CheckResult::Works))
    }

    /// The first of the rule's checks that stands as failed.
    pub fn failed_check(&self) -> Option<Finding> {
        let (check, result) = self.check_results.iter().find(|(_, result)| result.is_failure())?;
        let message = format!("the {check} check on {} has the result {result}", self.link().name);
        let fix = "run `prejoin apply`, which makes the check again and gives the reason";
        Some(Finding::new(self.severity(), message, fix))
    }

    /// Decides on a probe by the conditions that all of `plans` lead to: a veth's depend on its peer.
    pub(super) fn plan_xdp(&self, plans: &[Self], all: &Observed) -> Option<(XdpMode, XdpPlan)> {
        let (mode, so_far) = self.xdp.clone()?;
        let mut conditions = Conditions::of(&self.observed, mode);
        conditions.values.extend(self.steps.iter().filter(|step| step.kind.limits_xdp()).flat_map(Step::values));
        if let Some(peer) = &mut conditions.peer
            && let Some(plan) = plans.iter().find(|plan| plan.link().name == peer.name)
        {
            let planned = |key| plan.target(&key).and_then(|target| target.value.number());
            peer.mtu = planned(Key::Mtu).unwrap_or(peer.mtu);
            peer.tx_queues = planned(Key::Queues(Direction::Tx)).or(peer.tx_queues);
        }
        let (proof, has_program) = (all.proof_of(&conditions), self.target(&Key::Program).is_some());
        let is_checked = !self.has_checks_due(proof.map_or(&CheckResults::new(), |proof| &proof.checks));
        let xdp = match self.link().native_program().filter(|_| !has_program) {
            Some(program) => XdpPlan::InUse(program.clone()),
            None if so_far == XdpPlan::Probe && is_checked && has_program => XdpPlan::ByProgram,
            None if so_far == XdpPlan::Probe && is_checked && proof.is_some() => XdpPlan::Proved,
            None => so_far,
        };
        Some((mode, xdp))
    }

    pub(super) fn check_program(&mut self, all: &Observed) {
        let proof = self.xdp.as_ref().and_then(|(mode, _)| all.proof_of(&Conditions::of(&self.observed, *mode)));
        self.is_proved = self.link().native_program().is_some() || proof.is_some();

        // A failure stands until the check is made again, whatever has changed since.
        let last = all.proofs.iter().rfind(|proof| proof.conditions.link == self.link().id);
        let failure = |check| last?.checks.get(&check).filter(|result| result.is_failure());
        let result = |check| {
            let found = proof.and_then(|proof| proof.checks.get(&check)).or_else(|| failure(check));
            found.copied().unwrap_or(CheckResult::NotTried)
        };
        let checks = self.checks();
        let with_pass = checks.first().map(|_| &Check::Pass).into_iter().chain(&checks);
        self.check_results = with_pass.map(|check| (*check, result(*check))).collect();
        for check in checks {
            if let Some(release) = driver::known_to_crash(&self.link().driver, check) {
                let message = format!(
                    "the {check} check is refused on {}: {release} can crash the kernel in it",
                    self.link().name
                );
                let fix = format!("{}, or take {check} out of `prove`", driver::FIX_FOR_A_CRASH);
                self.report(None, Finding::new(self.severity(), message, fix));
            }
        }
        if self.xdp.is_some()
            && let Some(finding) = occupied(self.link())
        {
            self.rule_out_xdp();
            self.report(None, finding.graded(self.severity()));
        }
    }
}
