//! The plan for one link under one rule.

use std::collections::{BTreeMap, BTreeSet};

use super::{Observed, XdpPlan, diff, xdp};
use crate::config::setting::{Impact, SettingContext, SettingIssue, below_ipv6};
use crate::config::{Config, Located, Rule};
use crate::driver::{self, Follower, XdpLimits};
use crate::finding::{Finding, Severity, any_error};
use crate::model::{
    Change, CheckResults, Inspection, Key, Kind, Link, ObservedLink, Reason, Step, Target, Value,
    Values, XdpMode,
};

#[derive(Clone, Debug)]
pub struct LinkPlan {
    pub observed: ObservedLink,
    /// Every managed value, whether or not the link has it yet.
    pub targets: BTreeMap<Kind, Vec<Target>>,
    pub steps: Vec<Step>,
    /// The links that its MTU step may move too.
    pub followers: Vec<Follower>,
    pub xdp: Option<(XdpMode, XdpPlan)>,
    /// Whether a program or a proof covers the link as it is now.
    pub is_proved: bool,
    /// Of the rule's checks, for the link as it is now.
    pub check_results: CheckResults,
    /// It is not the primary, and its rule does not single it out. So it may be one that the CNI has yet to set up, or
    /// never gives an address, and a check that has no one to ask on it is not required.
    pub may_be_the_cnis: bool,
    /// Each has its mark, but not yet its file.
    pub findings: Vec<Finding>,
    pub(super) rule: Located<Rule>,
    object: Option<Inspection>,
    /// For each of `findings`, the kind of setting that it is about, if it is about one.
    subjects: Vec<Option<Kind>>,
    limits: Option<XdpLimits>,
    left_alone: BTreeSet<Key>,
}

impl LinkPlan {
    /// `None` if no rule governs the link. `stack` has the links that may follow another's MTU.
    pub(super) fn of(
        config: &Config,
        all: &Observed,
        observed: &ObservedLink,
        stack: &[&ObservedLink],
    ) -> Option<Self> {
        let link = &observed.link;
        let rule = config.rule_for(link, all.primary)?;
        let position = config
            .interfaces
            .iter()
            .position(|each| std::ptr::eq(each, rule))?;
        let object = all.objects.get(&position);
        let usage = rule
            .xdp_mode(object)
            .map(|mode| xdp::usage(rule, mode, all.without_frags.contains(&link.driver)));
        let limits = usage.and_then(|usage| XdpLimits::of(&link.driver, all.platform, usage));
        let mut plan = Self::new(rule, object.cloned(), observed.clone(), limits, stack);
        let is_secondary = all
            .primary
            .is_some_and(|primary| !primary.is_same_device(link.id));
        plan.may_be_the_cnis = is_secondary && !rule.selector.names_one_interface();
        if let Some(finding) = limits.and_then(|limits| xdp::fallback(link, limits)) {
            plan.report(None, finding);
        }
        Some(plan)
    }

    fn new(
        rule: &Located<Rule>,
        object: Option<Inspection>,
        observed: ObservedLink,
        limits: Option<XdpLimits>,
        stack: &[&ObservedLink],
    ) -> Self {
        let kinds: Vec<_> = observed.readings.keys().copied().collect();
        let mut plan = Self {
            observed,
            targets: BTreeMap::new(),
            steps: Vec::new(),
            followers: Vec::new(),
            xdp: rule
                .xdp_mode(object.as_ref())
                .map(|mode| (mode, XdpPlan::Probe)),
            is_proved: false,
            may_be_the_cnis: false,
            findings: Vec::new(),
            rule: rule.clone(),
            object,
            subjects: Vec::new(),
            check_results: CheckResults::new(),
            limits,
            left_alone: BTreeSet::new(),
        };
        for kind in kinds {
            plan.add(kind, stack);
        }
        plan
    }

    /// The same rule, for the kinds that a fresh reading has.
    pub fn again_for(&self, observed: ObservedLink) -> Self {
        let mut plan = Self::new(&self.rule, self.object.clone(), observed, self.limits, &[]);
        plan.leave_alone(self.left_alone.clone());
        plan
    }

    pub fn leave_alone(&mut self, keys: BTreeSet<Key>) {
        for targets in self.targets.values_mut() {
            targets.retain(|target| !keys.contains(&target.setting));
        }
        self.steps = self
            .targets
            .iter()
            .filter_map(|(kind, targets)| self.step_toward(*kind, targets))
            .collect();
        self.left_alone = keys;
    }

    pub fn link(&self) -> &Link {
        &self.observed.link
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

    pub fn is_xdp_impossible(&self) -> bool {
        matches!(self.xdp, Some((_, XdpPlan::Impossible)))
    }

    pub fn has_finding_about(&self, kind: Kind) -> bool {
        self.subjects.contains(&Some(kind))
    }

    /// Each finding, with the reason for not being ready that it would be.
    pub(super) fn reasons(&self) -> impl Iterator<Item = (Reason, &Finding)> {
        let reasons = self.subjects.iter().map(|subject| match subject {
            Some(Kind::Program) => Reason::ProgramMissing,
            _ if self.is_xdp_impossible() => Reason::XdpRefused,
            _ => Reason::SettingRefused,
        });
        reasons.zip(&self.findings)
    }

    /// A finding with no mark of its own gets the rule's.
    pub(super) fn report(&mut self, subject: Option<Kind>, mut finding: Finding) {
        finding.mark = finding.mark.or(self.rule.mark);
        self.findings.push(finding);
        self.subjects.push(subject);
    }

    pub(super) fn rule_out_xdp(&mut self) {
        if let Some((_, xdp)) = &mut self.xdp {
            *xdp = XdpPlan::Impossible;
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.steps.iter().flat_map(|step| &step.changes)
    }

    pub fn target(&self, key: &Key) -> Option<&Target> {
        self.targets
            .get(&key.kind())?
            .iter()
            .find(|target| target.setting == *key)
    }

    pub fn target_number(&self, key: &Key) -> Option<u32> {
        self.target(key)?.value.number()
    }

    /// What the link has once the plan is carried out, whether or not prejoin manages it.
    pub fn number_after(&self, key: &Key) -> Option<u32> {
        self.target_number(key).or(self.observed.number(key))
    }

    /// The MTU that the link is to have, if prejoin manages it.
    pub fn mtu_target(&self) -> Option<&Target> {
        self.target(&Key::Mtu)
    }

    /// Those of `values` that go with the queues which the plan removes. An interrupt is no loss.
    pub fn lost_with_queues(&self, values: Values) -> impl Iterator<Item = Change> {
        let lost = values
            .into_iter()
            .filter(|(key, _)| key.kind() != Kind::Irq && self.removes_queue_of(key));
        lost.map(|(key, value)| Change::side_effect(&self.link().name, key, value, Value::Absent))
    }

    fn removes_queue_of(&self, key: &Key) -> bool {
        let Some((direction, queue)) = key.queue() else {
            return false;
        };
        let counts = [Key::COMBINED_QUEUES, Key::Queues(direction)];
        queue
            >= counts
                .iter()
                .filter_map(|count| self.number_after(count))
                .sum()
    }

    fn add(&mut self, kind: Kind, stack: &[&ObservedLink]) {
        let context = SettingContext {
            link: self.link(),
            readings: &self.observed.readings[&kind],
            xdp: self.limits,
            object: if self.is_xdp_impossible() {
                None
            } else {
                self.object.as_ref()
            },
            earlier: &self.targets,
        };
        let (resolved, mark) = self.rule.resolve(kind, &context);
        let mut targets = Vec::new();
        let mut issues = Vec::new();
        for outcome in resolved {
            match outcome {
                Ok(target) => targets.push(target),
                Err(issue) => issues.push(issue),
            }
        }
        if let Some(step) = self.step_toward(kind, &targets) {
            match self.foresee(&step, stack) {
                Ok(()) => self.steps.push(step),
                Err(issue) => {
                    issues.push(issue);
                    targets.clear();
                }
            }
        }
        self.targets.insert(kind, targets);

        for SettingIssue { impact, finding } in issues {
            let severity = match impact {
                Impact::RulesOutXdp | Impact::Refusal => self.severity(),
                Impact::Warning => Severity::Warning,
                Impact::Wait => Severity::Note,
            };
            self.report(
                Some(kind),
                Finding {
                    severity,
                    mark,
                    ..finding
                },
            );
            if impact == Impact::RulesOutXdp {
                self.rule_out_xdp();
            }
        }
    }

    /// Finds the links that a step takes along, and refuses it if it would harm this link or one of those.
    fn foresee(&mut self, step: &Step, stack: &[&ObservedLink]) -> Result<(), SettingIssue> {
        let link = &self.observed.link;
        if let Some(hazard) = (driver::of(&link.driver).hazard)(link, step.kind) {
            return Err(SettingIssue {
                impact: Impact::RulesOutXdp,
                finding: hazard,
            });
        }
        let Some(mtu) = step.values().get(&Key::Mtu).and_then(Value::number) else {
            return Ok(());
        };
        let links: Vec<_> = stack.iter().map(|other| &other.link).collect();
        let followers = driver::followers(link, mtu, &links);
        for Follower { link, mtu, .. } in &followers {
            if let Some(observed) = stack.iter().find(|other| other.link.id == link.id)
                && let Some(reading) = observed.reading(&Key::Mtu)
                && let Some(issue) = below_ipv6(&link.name, reading, *mtu)
            {
                return Err(issue);
            }
        }
        self.followers = followers;
        Ok(())
    }

    fn step_toward(&self, kind: Kind, targets: &[Target]) -> Option<Step> {
        diff(self.link(), kind, &self.observed.values(kind), targets)
    }
}
