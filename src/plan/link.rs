//! The plan for one link under one rule.

use std::collections::{BTreeMap, BTreeSet};

use super::drivers::XdpLimits;
use super::{Card, Problem, Proof, Step};
use crate::config::{Located, Rule, XdpMode};
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::link::{AttachMode, Platform, Program};
use crate::setting::mtu::MTU;
use crate::setting::{Context, Kind, Target, Weight};

#[derive(Clone, Debug)]
pub struct LinkPlan {
    pub card: Card,
    /// Every managed value, whether or not the card has it yet.
    pub targets: BTreeMap<Kind, Vec<Target>>,
    pub steps: Vec<Step>,
    pub xdp: Option<(XdpMode, XdpPlan)>,
    /// Each has its mark, but not yet its file.
    pub(super) findings: Vec<Finding>,
    rule: Located<Rule>,
    platform: Platform,
    left_alone: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum XdpPlan {
    Probe,
    /// The probe has attached under the same conditions.
    Proved,
    /// Someone's program runs in driver mode, which is proof enough.
    InUse(Program),
    /// A finding says why.
    Impossible,
}

impl LinkPlan {
    pub(super) fn new(rule: &Located<Rule>, card: Card, platform: Platform, proofs: &[Proof]) -> Self {
        let kinds: Vec<_> = card.readings.keys().copied().collect();
        let mut plan = Self {
            card,
            targets: BTreeMap::new(),
            steps: Vec::new(),
            xdp: None,
            findings: Vec::new(),
            rule: rule.clone(),
            platform,
            left_alone: BTreeSet::new(),
        };
        let weights: Vec<_> = kinds.into_iter().flat_map(|kind| plan.add(kind)).collect();
        plan.xdp = rule.xdp.map(|mode| (mode, plan.plan_xdp(mode, weights.contains(&Weight::RulesOutXdp), proofs)));
        plan
    }

    /// The same rule, for the kinds that a fresh `card` has readings of.
    pub fn again_for(&self, card: Card) -> Self {
        let mut plan = Self::new(&self.rule, card, self.platform, &[]);
        plan.leave_alone(self.left_alone.clone());
        plan
    }

    pub fn leave_alone(&mut self, settings: BTreeSet<String>) {
        self.targets.values_mut().for_each(|targets| targets.retain(|target| !settings.contains(&target.setting)));
        self.steps =
            self.targets.iter().filter_map(|(kind, targets)| Step::toward(&self.card, *kind, targets)).collect();
        self.left_alone = settings;
    }

    pub fn is_required(&self) -> bool {
        self.rule.is_required()
    }

    /// How much a failure on this link matters.
    pub fn severity(&self) -> Severity {
        Severity::of_failure(self.is_required())
    }

    /// Whether something that is required of the link cannot be.
    pub fn is_refused(&self) -> bool {
        any_error(&self.findings)
    }

    pub fn is_in_sync(&self) -> bool {
        self.steps.is_empty() && !self.is_refused()
    }

    pub fn manages(&self, setting: &str) -> bool {
        self.targets.values().flatten().any(|target| target.setting == setting)
    }

    pub fn kinds_that_follow_queues(&self) -> impl Iterator<Item = Kind> {
        self.targets.keys().copied().filter(|kind| kind.follows_queues())
    }

    /// The MTU that the link is to have, if prejoin manages it.
    pub fn mtu_target(&self) -> Option<&Target> {
        self.targets.get(&Kind::Mtu)?.iter().find(|target| target.setting == MTU)
    }

    /// Gives the weights of what the kind had to remark.
    fn add(&mut self, kind: Kind) -> Vec<Weight> {
        let link = &self.card.link;
        let xdp = self.rule.xdp.and_then(|mode| XdpLimits::of(&link.driver, self.platform, mode));
        let context = Context { link, readings: &self.card.readings[&kind], xdp, earlier: &self.targets };
        let (mut targets, mut remarks) = (Vec::new(), Vec::new());
        for resolved in kind.resolve(&self.rule, &context) {
            match resolved {
                Ok(target) => targets.push(target),
                Err(remark) => remarks.push(remark),
            }
        }
        match (Step::toward(&self.card, kind, &targets), kind.hazard(link)) {
            (Some(_), Some(hazard)) => {
                remarks.push(hazard);
                targets.clear();
            }
            (step, _) => self.steps.extend(step),
        }
        self.targets.insert(kind, targets);

        for remark in &remarks {
            let severity = match remark.weight() {
                Weight::RulesOutXdp | Weight::Refusal => self.severity(),
                Weight::Warning => Severity::Warning,
                Weight::Wait => Severity::Note,
            };
            self.findings
                .push(Finding { mark: kind.mark_in(&self.rule).or(self.rule.mark), ..remark.finding(severity) });
        }
        remarks.iter().map(|remark| remark.weight()).collect()
    }

    fn plan_xdp(&mut self, mode: XdpMode, is_ruled_out: bool, proofs: &[Proof]) -> XdpPlan {
        let link = &self.card.link;
        match &link.program {
            Some(program) if program.mode == AttachMode::Driver => XdpPlan::InUse(program.clone()),
            Some(program) if program.mode == AttachMode::Generic => {
                let occupied = Problem::Occupied { link: link.name.clone(), program: program.clone() };
                self.findings.push(Finding { mark: self.rule.mark, ..occupied.finding(self.severity()) });
                XdpPlan::Impossible
            }
            _ if is_ruled_out => XdpPlan::Impossible,
            _ if proofs.contains(&self.proof_needed(mode)) => XdpPlan::Proved,
            _ => XdpPlan::Probe,
        }
    }

    /// The proof that would cover the card once its steps are done.
    fn proof_needed(&self, mode: XdpMode) -> Proof {
        let mut proof = Proof::of(&self.card, mode);
        proof.values.extend(self.steps.iter().filter(|step| step.kind.limits_xdp()).flat_map(Step::values));
        proof
    }
}
