//! The planner: from a config and the observed links to steps. Pure, and sees every problem before the first write.

mod active;
pub mod cni;
#[cfg(test)]
mod cni_tests;
mod diff;
mod disruption;
mod drop_in;
mod link;
mod link_hooks;
pub mod possible_links;
mod program;
mod readiness;
#[cfg(test)]
mod setting_tests;
#[cfg(test)]
mod tests;
mod xdp;

use std::collections::BTreeSet;

pub use self::active::{Active, Refusal, SavedConfig};
pub use self::cni::CniAdvice;
pub use self::diff::diff;
pub use self::disruption::{Disruption, disruptions};
pub use self::link::LinkPlan;
pub use self::link_hooks::{DueHooks, HookRuns, LinkHook};
pub use self::program::WantedProgram;
pub use self::readiness::{GateRun, NodeFacts};
pub use self::xdp::{XdpPlan, occupied};
use crate::config::{Config, Located, Role, Rule};
use crate::driver::{self, XdpLimits};
use crate::finding::{Finding, Severity, list};
use crate::model::{
    Change, Conditions, Driver, DropIn, Key, Link, LinkId, NetworkFile, Objects, ObservedLink, Platform, PodNetwork,
    Proof, Readiness, Reason, Value, XdpMode,
};

#[derive(Clone, Debug)]
pub struct Observed {
    pub platform: Platform,
    /// Looked up only for a config that uses roles.
    pub primary: Option<LinkId>,
    pub objects: Objects,
    pub links: Vec<ObservedLink>,
    pub proofs: Vec<Proof>,
    /// The drivers that have refused frags in this boot, though their release should take them.
    pub without_frags: Vec<Driver>,
    pub network_files: Vec<NetworkFile>,
}

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub links: Vec<LinkPlan>,
    pub drop_ins: Vec<DropIn>,
    /// To be loaded, whether or not a link wants them yet.
    pub programs: Vec<WantedProgram>,
    /// What the kernel is expected to change along with the steps.
    pub side_effects: Vec<Change>,
    pub findings: Vec<Finding>,
    /// The errors among the findings, as reasons for not being ready.
    errors: Vec<Readiness>,
}

pub fn plan(config: &Config, observed: &Observed) -> Plan {
    let mut plan = Plan::default();
    let own_rules = config.interfaces.iter().filter(|rule| config.applies(rule));
    let unreached = own_rules.filter_map(|rule| check_reach(rule, config, observed));
    for finding in check_instance_type(config).into_iter().chain(unreached) {
        plan.report(Reason::NoInterface, finding);
    }
    plan.add_links(config, observed);
    plan.add_programs(config, observed);
    plan.findings.sort_by_key(|finding| finding.severity);
    plan
}

/// For the daemon: one link among those that bear on it. It leaves out the probe, which would restart the queues
/// behind the CNI's back, and reloads that are only owed.
pub fn plan_for(index: u32, config: &Config, observed: &Observed) -> Plan {
    let mut plan = Plan::default();
    plan.add_links(config, observed);
    plan.links.retain(|link| link.link().id.index == index);
    plan.links.iter_mut().for_each(|link| link.xdp = None);
    plan.drop_ins.retain(|drop_in| drop_in.links.contains(&index) && !drop_in.only_reloads());
    plan
}

fn check_instance_type(config: &Config) -> Option<Finding> {
    let undecided = || config.interfaces.iter().filter(|rule| config.is_for_this_type(rule).is_none());
    let finding = Finding::error(
        "cannot tell this instance's type: neither nodeadm's cache, the firmware nor IMDS gives it",
        "match without `instanceType`; until then, the interfaces that such a rule might apply to are left alone",
    );
    let severity = Severity::of_failure(undecided().any(|rule| rule.is_required()));
    Some(finding.graded(severity).at(&config.file, undecided().next()?.mark))
}

fn check_reach(rule: &Located<Rule>, config: &Config, observed: &Observed) -> Option<Finding> {
    let mut links: Vec<_> = observed.links.iter().map(|observed| &observed.link).collect();
    let matched: Vec<_> = links.iter().copied().filter(|link| rule.selector.matches(link, observed.primary)).collect();
    let governs = |link: &&Link| config.rule_for(link, observed.primary).is_some_and(|first| std::ptr::eq(first, rule));
    // Secondary interfaces are attached after the join, and `role` cannot match until the primary is known.
    let role_is_open = rule.selector.role.is_some_and(|role| role == Role::Secondary || observed.primary.is_none());
    let selector = &rule.selector;
    let finding = if matched.is_empty() {
        links.sort_by_key(|link| !link.hardware);
        let message = format!("no interface matches {selector}; the interfaces here are {}", list(links));
        let fix = "correct the `match`, or set `required: false` if such an interface may be absent";
        (rule.is_required() && !role_is_open).then(|| Finding::error(message, fix))
    } else {
        // Only a note: a general rule after a specific one is there for interfaces still to come.
        let message = format!(
            "the rule for {selector} applies to nothing now: every interface that it matches has an earlier rule"
        );
        (!matched.iter().any(governs))
            .then(|| Finding::note(message, "if it is meant for these interfaces, move it up"))
    };
    finding.map(|finding| finding.at(&config.file, rule.mark))
}

impl Observed {
    pub fn proof_of(&self, conditions: &Conditions) -> Option<&Proof> {
        self.proofs.iter().find(|proof| proof.conditions == *conditions)
    }

    /// `None` if no rule governs the link. `stack` has the links that may follow another's MTU.
    fn plan_link(&self, config: &Config, observed: &ObservedLink, stack: &[&ObservedLink]) -> Option<LinkPlan> {
        let link = &observed.link;
        let rule = config.rule_for(link, self.primary)?;
        let position = config.interfaces.iter().position(|each| std::ptr::eq(each, rule))?;
        let object = self.objects.get(&position);
        let usage = rule.xdp_mode(object).map(|mode| xdp::usage(rule, mode, self.without_frags.contains(&link.driver)));
        let limits = usage.and_then(|usage| XdpLimits::of(&link.driver, self.platform, usage));
        let mut plan = LinkPlan::new(rule, object.cloned(), observed.clone(), limits, stack);
        if let Some(finding) = limits.and_then(|limits| xdp::fallback(link, limits)) {
            plan.report(None, finding);
        }
        Some(plan)
    }
}

impl Plan {
    pub fn of_owed_reloads(files: &[NetworkFile]) -> Self {
        Self { drop_ins: files.iter().filter_map(|file| file.toward(file.pinned_mtu)).collect(), ..Self::default() }
    }

    pub fn add_links(&mut self, config: &Config, observed: &Observed) {
        let stack: Vec<_> = observed.links.iter().filter(|other| driver::may_follow(&other.link)).collect();
        for each in &observed.links {
            let Some(mut link) = observed.plan_link(config, each, &stack) else { continue };
            link.check_program(observed);
            for (reason, finding) in link.reasons() {
                self.report(reason, finding.clone().at(&config.file, finding.mark));
            }
            self.links.push(link);
        }
        for position in 0..self.links.len() {
            self.links[position].xdp = self.links[position].plan_xdp(&self.links, observed);
        }
        let with_own_mtu = self.links.iter().filter(|plan| plan.mtu_target().is_some());
        let with_own_mtu: BTreeSet<_> = with_own_mtu.map(|plan| plan.link().id).collect();
        let has_own_mtu = |link: &Link| with_own_mtu.contains(&link.id);
        let followers = self.links.iter().flat_map(|link| &link.followers);
        self.side_effects = followers
            .filter(|follower| follower.mtu != follower.link.mtu && !has_own_mtu(&follower.link))
            .map(|follower| {
                let (from, to) = (Value::Number(follower.link.mtu), Value::Number(follower.mtu));
                Change::side_effect(&follower.link.name, Key::Mtu, from, to)
            })
            .collect();
        for file in &observed.network_files {
            match drop_in::plan(file, &self.links, &observed.links) {
                Ok(drop_in) => self.drop_ins.extend(drop_in),
                Err(finding) => self.report(Reason::MtuNotPinned, finding.graded(self.severity_for(&file.links))),
            }
        }
    }

    pub fn report(&mut self, reason: Reason, finding: Finding) {
        self.errors.extend(finding.is_error().then(|| Readiness::not(reason, &finding.message)));
        // The links of one rule share what is wrong with its object.
        if reason != Reason::ProgramMissing || !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn link(&self, id: LinkId) -> Option<&LinkPlan> {
        self.links.iter().find(|link| link.link().id == id)
    }

    pub fn links_among(&self, indexes: &[u32]) -> impl Iterator<Item = &LinkPlan> {
        self.links.iter().filter(|link| indexes.contains(&link.link().id.index))
    }

    /// How much a failure matters that concerns all of these links.
    pub fn severity_for(&self, indexes: &[u32]) -> Severity {
        Severity::of_failure(self.links_among(indexes).any(LinkPlan::is_required))
    }

    pub fn disruptions(&self, network: &PodNetwork) -> Vec<Disruption> {
        let mut all = disruptions(self.changes(), &self.drop_ins, network.largest_pod_mtu());
        all.extend(self.probes().map(|(link, _)| Disruption::Probe(link.link().name.clone())));
        all
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.links.iter().flat_map(LinkPlan::changes)
    }

    pub fn probes(&self) -> impl Iterator<Item = (&LinkPlan, XdpMode)> {
        self.links.iter().filter_map(|link| match link.xdp {
            Some((mode, XdpPlan::Probe)) => Some((link, mode)),
            _ => None,
        })
    }
}
