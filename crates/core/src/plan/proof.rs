//! Whether a link's XDP is proved, and what it takes to prove it.

use super::{LinkPlan, Observed, XdpPlan, occupied};
use crate::driver;
use crate::finding::Finding;
use crate::model::{
    Check, CheckResult, CheckResults, Conditions, Direction, Key, Proof, Step, Value, XdpMode,
};

impl LinkPlan {
    pub fn checks(&self) -> Vec<Check> {
        self.rule.checks()
    }

    /// Only a check that has worked is not made again. None can be made on a link that is down.
    pub fn has_checks_due(&self, results: &CheckResults) -> bool {
        self.link().is_up()
            && self
                .checks()
                .iter()
                .any(|check| results.get(check) != Some(&CheckResult::Works))
    }

    /// The first of the rule's checks that stands as failed.
    pub fn failed_check(&self) -> Option<Finding> {
        let (check, result) = self
            .check_results
            .iter()
            .find(|(_, result)| result.is_failure())?;
        let message = format!(
            "the {check} check on {} has the result {result}",
            self.link().name
        );
        let fix = "run `prejoin apply`, which makes the check again and gives the reason";
        Some(Finding::new(self.severity(), message, fix))
    }

    pub fn untried_check(&self) -> Option<Finding> {
        let check = self.first_untried(&self.check_results)?;
        let message = format!(
            "the {check} check has not been made on {} as it is now",
            self.link().name
        );
        let fix = "run `prejoin apply`, which makes the check or says why it cannot";
        Some(Finding::new(self.severity(), message, fix))
    }

    pub fn first_untried(&self, results: &CheckResults) -> Option<Check> {
        let mut checks = self.checks().into_iter();
        checks.find(|check| matches!(results.get(check), None | Some(CheckResult::NotTried)))
    }

    /// Decides on a probe by the conditions that all of `plans` lead to: a veth's depend on its peer.
    pub(super) fn plan_xdp(&self, plans: &[Self], all: &Observed) -> Option<(XdpMode, XdpPlan)> {
        let (mode, so_far) = self.xdp.clone()?;
        let mut conditions = Conditions::of(&self.observed, mode);
        conditions.values.extend(
            self.steps
                .iter()
                .filter(|step| step.kind.limits_xdp())
                .flat_map(Step::values),
        );
        if let Some(peer) = &mut conditions.peer
            && let Some(plan) = plans.iter().find(|plan| plan.link().name == peer.name)
        {
            peer.mtu = plan.target_number(&Key::Mtu).unwrap_or(peer.mtu);
            peer.tx_queues = plan
                .target_number(&Key::Queues(Direction::Tx))
                .or(peer.tx_queues);
        }
        let proof = all.proof_of(&conditions);
        let has_program = self.target(&Key::Program).is_some();
        let own = self.observed.reading(&Key::Program);
        let is_taken_off =
            self.rule.program.is_none() && own.is_some_and(|own| own.value != Value::Absent);
        let is_checked =
            !self.has_checks_due(proof.map_or(&CheckResults::new(), |proof| &proof.checks));
        let needs_no_probe = so_far == XdpPlan::Probe && is_checked;
        let xdp = match self.link().native_program() {
            Some(program) if !has_program && !is_taken_off => XdpPlan::InUse(program.clone()),
            _ if needs_no_probe && has_program => XdpPlan::ByProgram,
            _ if needs_no_probe && proof.is_some() => XdpPlan::Proved,
            _ => so_far,
        };
        Some((mode, xdp))
    }

    pub(super) fn check_program(&mut self, all: &Observed) {
        let conditions = self
            .xdp
            .as_ref()
            .map(|(mode, _)| Conditions::of(&self.observed, *mode));
        let proof = conditions.as_ref().and_then(|now| all.proof_of(now));
        self.is_proved = self.link().native_program().is_some() || proof.is_some();
        let mut checks = self.checks();
        if !checks.is_empty() {
            checks.insert(0, Check::Pass);
        }
        for check in checks {
            let result = conditions
                .as_ref()
                .and_then(|now| result_of(check, now, all));
            self.check_results
                .insert(check, result.unwrap_or(CheckResult::NotTried));
            if let Some(release) = driver::known_to_crash(&self.link().driver, check) {
                let message = format!(
                    "the {check} check is refused on {}: {release} can crash the kernel in it",
                    self.link().name
                );
                let fix = format!(
                    "{}, or take {check} out of `prove`",
                    driver::FIX_FOR_A_CRASH
                );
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

/// A failure stands until the check is made again, whatever has changed since. A success lasts only while the link
/// stays as it was, or gets a lower MTU, as the CNI may give it.
fn result_of(check: Check, now: &Conditions, all: &Observed) -> Option<CheckResult> {
    let result_in = |proof: &Proof| proof.checks.get(&check).copied();
    if let Some(result) = all.proof_of(now).and_then(result_in) {
        return Some(result);
    }
    let last = all
        .proofs
        .iter()
        .rfind(|proof| proof.conditions.link == now.link);
    if let Some(failure) = last
        .and_then(result_in)
        .filter(|result| result.is_failure())
    {
        return Some(failure);
    }
    let covering = all
        .proofs
        .iter()
        .filter(|proof| proof.conditions.cover(now));
    covering
        .filter_map(result_in)
        .find(|result| *result == CheckResult::Works)
}
