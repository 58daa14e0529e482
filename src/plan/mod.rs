//! The planner: from a config and the observed links to steps. Pure, and sees every problem before the first write.

mod diff;
pub mod drivers;
mod drop_in;
mod link;
mod observed;
mod problem;
mod refusal;
#[cfg(test)]
mod tests;

pub use self::diff::{Change, Step};
pub use self::drivers::XdpLimits;
pub use self::drop_in::{DropIn, NetworkFile};
pub use self::link::{LinkPlan, XdpPlan};
pub use self::observed::{Card, Observed, Proof};
pub use self::problem::{CniAdvice, Problem};
pub use self::refusal::XdpRefusal;
use crate::config::{Config, Located, Role, Rule, XdpMode};
use crate::finding::{Explain, Finding, Severity};
use crate::link::Link;

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub links: Vec<LinkPlan>,
    pub drop_ins: Vec<DropIn>,
    pub findings: Vec<Finding>,
}

pub fn plan(config: &Config, observed: &Observed) -> Plan {
    let mut plan = plan_links(config, observed);
    plan.findings.splice(..0, config.interfaces.iter().filter_map(|rule| check_reach(rule, config, observed)));
    let lowest_mtu = plan.links.iter().filter_map(|link| link.mtu_target()?.value.number()).min();
    plan.findings.extend(lowest_mtu.and_then(CniAdvice::for_mtu).map(|advice| advice.finding(Severity::Note)));
    plan.findings.sort_by_key(|finding| finding.severity);
    plan
}

/// Plans for the observed links, which need not be all that there are.
pub fn plan_links(config: &Config, observed: &Observed) -> Plan {
    let mut plan = Plan::default();
    for card in &observed.cards {
        if let Some(rule) = config.rule_for(&card.link, observed.primary) {
            let link = LinkPlan::new(rule, card.clone(), observed.platform, &observed.proofs);
            plan.findings.extend(link.findings.iter().map(|finding| finding.clone().at(&config.file, finding.mark)));
            plan.links.push(link);
        }
    }
    for file in &observed.network_files {
        match file.plan(&plan.links, &observed.cards) {
            Ok(drop_in) => plan.drop_ins.extend(drop_in),
            Err(problem) => plan.findings.push(problem.finding(plan.severity_for(&file.links))),
        }
    }
    plan
}

fn check_reach(rule: &Located<Rule>, config: &Config, observed: &Observed) -> Option<Finding> {
    let links = || observed.cards.iter().map(|card| &card.link);
    let matched: Vec<_> = links().filter(|link| rule.selector.matches(link, observed.primary)).collect();
    let governs = |link: &&Link| config.rule_for(link, observed.primary).is_some_and(|first| std::ptr::eq(first, rule));
    // Secondary cards are attached after the join, and `role` cannot match until the primary is known.
    let role_is_open = rule.selector.role.is_some_and(|role| role == Role::Secondary || observed.primary.is_none());
    let selector = rule.selector.to_string();
    let finding = if matched.is_empty() {
        (rule.is_required() && !role_is_open).then(|| Problem::no_match(selector, links()).error())
    } else {
        // Only a note: a general rule after a specific one is there for cards still to come.
        (!matched.iter().any(governs)).then(|| Problem::Shadowed { selector }.finding(Severity::Note))
    };
    finding.map(|finding| finding.at(&config.file, rule.mark))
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
    pub fn links_among(&self, indexes: &[u32]) -> impl Iterator<Item = &LinkPlan> {
        self.links.iter().filter(|link| indexes.contains(&link.card.link.id.index))
    }

    /// How much a failure matters that concerns all of these links.
    pub fn severity_for(&self, indexes: &[u32]) -> Severity {
        Severity::of_failure(self.links_among(indexes).any(LinkPlan::is_required))
    }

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
