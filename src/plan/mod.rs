//! The planner: from a config and the observed links to steps. Pure, and sees every problem before the first write.

mod diff;
pub mod drivers;
mod drop_in;
mod observed;
mod problem;
mod refusal;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use self::diff::{Change, Step};
use self::drivers::XdpLimits;
pub use self::drop_in::{DropIn, NetworkFile};
pub use self::observed::{Card, Observed, Proof};
pub use self::problem::{CniAdvice, Problem};
pub use self::refusal::XdpRefusal;
use crate::config::{Config, Located, Role, Rule, XdpMode};
use crate::finding::{Explain, Finding, Mark, Severity, any_error};
use crate::link::{AttachMode, Link, Program};
use crate::setting::mtu::MTU;
use crate::setting::{Context, Kind, Target};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub links: Vec<LinkPlan>,
    pub drop_ins: Vec<DropIn>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug)]
pub struct LinkPlan {
    pub card: Card,
    pub required: bool,
    /// Every managed value, whether or not the card has it yet.
    pub targets: BTreeMap<Kind, Vec<Target>>,
    pub steps: Vec<Step>,
    /// Whether something that is required of it cannot be.
    pub is_refused: bool,
    pub xdp: Option<(XdpMode, XdpPlan)>,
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

pub fn plan(config: &Config, observed: &Observed) -> Plan {
    let mut planner = Planner { config, observed, findings: Vec::new() };
    for rule in &config.interfaces {
        planner.check_reach(rule);
    }
    let mut plan = plan_links(config, observed);
    let lowest_mtu = plan.links.iter().filter_map(|link| link.mtu_target()?.value.number()).min();
    plan.findings.splice(..0, planner.findings);
    plan.findings.extend(lowest_mtu.and_then(CniAdvice::for_mtu).map(|advice| advice.finding(Severity::Note)));
    plan.findings.sort_by_key(|finding| finding.severity);
    plan
}

/// Plans for the observed links, which need not be all that there are.
pub fn plan_links(config: &Config, observed: &Observed) -> Plan {
    let mut planner = Planner { config, observed, findings: Vec::new() };
    let governed =
        observed.cards.iter().filter_map(|card| Some((config.rule_for(&card.link, observed.primary)?, card)));
    let links: Vec<_> = governed.map(|(rule, card)| planner.plan_link(rule, card)).collect();
    let drop_ins = observed.network_files.iter().filter_map(|file| planner.plan_drop_in(file, &links)).collect();
    Plan { links, drop_ins, findings: planner.findings }
}

struct Planner<'a> {
    config: &'a Config,
    observed: &'a Observed,
    findings: Vec<Finding>,
}

impl Planner<'_> {
    fn report(&mut self, trouble: &impl Explain, severity: Severity, mark: Option<Mark>) {
        self.findings.push(trouble.finding(severity).at(&self.config.file, mark));
    }

    fn check_reach(&mut self, rule: &Located<Rule>) {
        let Observed { cards, primary, .. } = self.observed;
        let links = || cards.iter().map(|card| &card.link);
        let matched: Vec<_> = links().filter(|link| rule.selector.matches(link, *primary)).collect();
        let governs =
            |link: &&Link| self.config.rule_for(link, *primary).is_some_and(|first| std::ptr::eq(first, rule));
        let selector = rule.selector.to_string();
        if matched.is_empty() {
            // Secondary cards are attached after the join, and `role` cannot match until the primary is known.
            let role_is_open = rule.selector.role.is_some_and(|role| role == Role::Secondary || primary.is_none());
            if rule.is_required() && !role_is_open {
                self.report(&Problem::no_match(selector, links()), Severity::Error, rule.mark);
            }
        } else if !matched.iter().any(governs) {
            // Only a note: a general rule after a specific one is there for cards still to come.
            self.report(&Problem::Shadowed { selector }, Severity::Note, rule.mark);
        }
    }

    fn plan_drop_in(&mut self, file: &NetworkFile, links: &[LinkPlan]) -> Option<DropIn> {
        file.plan(links, &self.observed.cards).unwrap_or_else(|problem| {
            let is_required = links.iter().any(|link| link.required && file.links.contains(&link.card.link.id.index));
            self.report(&problem, Severity::of_failure(is_required), None);
            None
        })
    }

    fn plan_link(&mut self, rule: &Located<Rule>, card: &Card) -> LinkPlan {
        let link = &card.link;
        let severity = Severity::of_failure(rule.is_required());
        let limits = rule.xdp.and_then(|mode| XdpLimits::of(&link.driver, self.observed.platform, mode));
        let mut plan = LinkPlan {
            card: card.clone(),
            required: rule.is_required(),
            targets: BTreeMap::new(),
            steps: Vec::new(),
            is_refused: false,
            xdp: None,
        };
        let mut xdp_is_ruled_out = false;
        let earlier_findings = self.findings.len();

        for (&kind, readings) in &card.readings {
            let (mut targets, mut refusals) = (Vec::new(), Vec::new());
            for resolved in kind.resolve(rule, &Context { link, readings, xdp: limits }) {
                match resolved {
                    Ok(target) => targets.push(target),
                    Err(refusal) => refusals.push(refusal),
                }
            }
            match (Step::toward(card, kind, &targets), kind.hazard(link)) {
                (Some(_), Some(hazard)) => {
                    refusals.push(hazard);
                    targets.clear();
                }
                (step, _) => plan.steps.extend(step),
            }
            for refusal in &refusals {
                self.report(refusal, severity, kind.mark_in(rule).or(rule.mark));
                xdp_is_ruled_out |= refusal.rules_out_xdp();
            }
            plan.targets.insert(kind, targets);
        }

        plan.xdp = rule.xdp.map(|mode| {
            let xdp = match &link.program {
                Some(program) if program.mode == AttachMode::Driver => XdpPlan::InUse(program.clone()),
                Some(program) if program.mode == AttachMode::Generic => {
                    self.report(
                        &Problem::Occupied { link: link.name.clone(), program: program.clone() },
                        severity,
                        rule.mark,
                    );
                    XdpPlan::Impossible
                }
                _ if xdp_is_ruled_out => XdpPlan::Impossible,
                _ if self.observed.proofs.contains(&plan.proof_needed(mode)) => XdpPlan::Proved,
                _ => XdpPlan::Probe,
            };
            (mode, xdp)
        });
        plan.is_refused = any_error(&self.findings[earlier_findings..]);
        plan
    }
}

/// What these would do to traffic.
pub fn disruptions<'a>(changes: impl IntoIterator<Item = &'a Change>, drop_ins: &[DropIn]) -> Vec<String> {
    let restarts = changes.into_iter().filter(|change| change.restarts_queues);
    let reload = drop_ins.first().map(|_| "a reload of networkd".to_owned());
    restarts.map(|change| format!("a restart of the queues of {}", change.link)).chain(reload).collect()
}

pub fn disruption_by_probe(link: &Link) -> String {
    format!("a probe of {}", link.name)
}

impl Plan {
    pub fn disruptions(&self) -> Vec<String> {
        let mut all = disruptions(self.changes(), &self.drop_ins);
        all.extend(self.probes().map(|(link, _)| disruption_by_probe(&link.card.link)));
        all
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.links.iter().flat_map(|link| &link.steps).flat_map(|step| &step.changes)
    }

    pub fn probes(&self) -> impl Iterator<Item = (&LinkPlan, XdpMode)> {
        self.links.iter().filter_map(|link| match link.xdp {
            Some((mode, XdpPlan::Probe)) => Some((link, mode)),
            _ => None,
        })
    }
}

impl LinkPlan {
    pub fn is_in_sync(&self) -> bool {
        self.steps.is_empty() && !self.is_refused
    }

    /// The MTU that the link is to have, if prejoin manages it.
    pub fn mtu_target(&self) -> Option<&Target> {
        self.targets.get(&Kind::Mtu)?.iter().find(|target| target.setting == MTU)
    }

    /// The proof that would cover the card once its steps are done.
    fn proof_needed(&self, mode: XdpMode) -> Proof {
        let mut proof = Proof::of(&self.card, mode);
        proof.values.extend(self.steps.iter().filter(|step| step.kind.limits_xdp()).flat_map(Step::values));
        proof
    }
}
