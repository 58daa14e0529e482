//! The planner: from a config and the observed links to steps. Pure, and sees every problem before the first write.

mod active;
pub mod cni;
#[cfg(test)]
mod cni_tests;
mod detach;
mod diff;
mod disruption;
mod drop_in;
mod gate_run;
mod link;
mod link_hooks;
mod observed;
pub mod possible_links;
mod proof;
mod readiness;
#[cfg(test)]
mod setting_tests;
#[cfg(test)]
mod tests;
mod xdp;

pub use self::active::{Active, Device, LinkHook, Refusal, SavedConfig};
pub use self::cni::CniAdvice;
pub use self::detach::Detach;
pub use self::diff::diff;
pub use self::disruption::{Disruption, disruptions};
pub use self::gate_run::{GateRun, hook_has_not_succeeded};
pub use self::link::LinkPlan;
pub use self::link_hooks::{DueHooks, HookRuns};
pub use self::observed::Observed;
pub use self::readiness::{Audience, NodeFacts};
pub use self::xdp::{XdpPlan, occupied};

use crate::config::{Config, Located, Role, Rule};
use crate::driver;
use crate::driver::Follower;
use crate::finding::{Finding, Severity, list};
use crate::model::{
    Change, DropIn, Key, LinkId, NetworkFile, ObjectProgram, PodNetwork, Readiness, Reason, Value,
    XdpMode,
};

#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub links: Vec<LinkPlan>,
    /// These come first, since a program narrows what its link takes.
    pub detaches: Vec<Detach>,
    pub drop_ins: Vec<DropIn>,
    /// To be loaded, whether or not a link wants them yet.
    pub programs: Vec<WantedProgram>,
    /// The names of the maps whose entries an update cannot keep.
    emptied_maps: Vec<String>,
    /// What the kernel is expected to change along with the steps.
    pub side_effects: Vec<Change>,
    pub findings: Vec<Finding>,
    /// The errors among the findings, as reasons for not being ready.
    errors: Vec<Readiness>,
}

#[derive(Clone, Debug)]
pub struct WantedProgram {
    /// Its position in the config.
    pub rule: usize,
    pub program: ObjectProgram,
    /// How much it matters if it cannot be loaded.
    pub severity: Severity,
}

pub fn plan(config: &Config, observed: &Observed) -> Plan {
    let mut plan = Plan::default();
    if let Some(finding) = check_instance_type(config) {
        plan.report(Reason::NoInterface, finding);
    }
    for rule in &config.interfaces {
        if config.applies(rule)
            && let Some(finding) = check_reach(rule, config, observed)
        {
            plan.report(Reason::NoInterface, finding.at(&config.file, rule.mark));
        }
    }
    plan.findings.extend(check_any_rule_applies(config));
    plan.add_links(config, observed);
    plan.add_programs(config, observed);
    plan.detaches = Detach::all_for(config, observed);
    plan.findings.sort_by_key(|finding| finding.severity);
    plan
}

/// For the daemon: one link among those that bear on it. It leaves out the probe, which would restart the queues
/// behind the CNI's back, and reloads that are only owed.
pub fn plan_for(index: u32, config: &Config, observed: &Observed) -> Plan {
    let mut plan = Plan::default();
    plan.add_links(config, observed);
    plan.links.retain(|link| link.link().id.index == index);
    for link in &mut plan.links {
        link.xdp = None;
    }
    plan.drop_ins
        .retain(|drop_in| drop_in.links.contains(&index) && !drop_in.only_reloads());
    plan
}

fn check_instance_type(config: &Config) -> Option<Finding> {
    let mut undecided = config
        .interfaces
        .iter()
        .filter(|rule| config.is_for_this_type(rule).is_none())
        .peekable();
    let mark = undecided.peek()?.mark;
    let finding = Finding::error(
        "cannot tell this instance's type: neither nodeadm's cache, the firmware nor IMDS gives it",
        "match without `instanceType`; until then, the interfaces that such a rule might apply to are left alone",
    );
    let severity = Severity::of_failure(undecided.any(|rule| rule.is_required()));
    Some(finding.graded(severity).at(&config.file, mark))
}

/// A misspelt type would otherwise leave the node untuned without a word.
fn check_any_rule_applies(config: &Config) -> Option<Finding> {
    let instance_type = config.instance_type.as_ref()?;
    let first = config.interfaces.first()?;
    if config.interfaces.iter().any(|rule| config.applies(rule)) {
        return None;
    }
    let finding = Finding::warning(
        format!(
            "no rule is for this instance's type, {instance_type}, so every interface is left alone"
        ),
        "if one should be, correct its `match.instanceType`; `prejoin lint` finds a misspelt type",
    );
    Some(finding.at(&config.file, first.mark))
}

fn check_reach(rule: &Located<Rule>, config: &Config, observed: &Observed) -> Option<Finding> {
    let selector = &rule.selector;
    let mut links: Vec<_> = observed
        .links
        .iter()
        .map(|observed| &observed.link)
        .collect();
    if links.iter().any(|link| {
        config
            .rule_for(link, observed.primary)
            .is_some_and(|first| std::ptr::eq(first, rule))
    }) {
        return None;
    }
    if links
        .iter()
        .any(|link| selector.matches(link, observed.primary))
    {
        // Only a note: a general rule after a specific one is there for interfaces still to come.
        let message = format!(
            "the rule for {selector} applies to nothing now: every interface that it matches has an earlier rule"
        );
        return Some(Finding::note(
            message,
            "if it is meant for these interfaces, move it up",
        ));
    }
    // Secondary interfaces are attached after the join, and `role` cannot match until the primary is known.
    let role_is_open = selector
        .role
        .is_some_and(|role| role == Role::Secondary || observed.primary.is_none());
    if role_is_open || !rule.is_required() {
        return None;
    }
    links.sort_by_key(|link| !link.hardware);
    let message = format!(
        "no interface matches {selector}; the interfaces here are {}",
        list(links)
    );
    let fix = "correct the `match`, or set `required: false` if such an interface may be absent";
    Some(Finding::error(message, fix))
}

impl Plan {
    pub fn of_owed_reloads(files: &[NetworkFile]) -> Self {
        Self {
            drop_ins: files
                .iter()
                .filter_map(|file| file.toward(file.pinned_mtu))
                .collect(),
            ..Self::default()
        }
    }

    pub fn add_links(&mut self, config: &Config, observed: &Observed) {
        let stack: Vec<_> = observed
            .links
            .iter()
            .filter(|other| driver::may_follow(&other.link))
            .collect();
        for each in &observed.links {
            let Some(mut link) = LinkPlan::of(config, observed, each, &stack) else {
                continue;
            };
            link.check_program(observed);
            for (reason, finding) in link.reasons() {
                self.report(reason, finding.clone().at(&config.file, finding.mark));
            }
            self.links.push(link);
        }
        for position in 0..self.links.len() {
            self.links[position].xdp = self.links[position].plan_xdp(&self.links, observed);
        }
        self.side_effects = self.mtus_of_followers();
        for file in &observed.network_files {
            match drop_in::plan(file, &self.links, &observed.links) {
                Ok(drop_in) => self.drop_ins.extend(drop_in),
                Err(finding) => self.report(
                    Reason::MtuNotPinned,
                    finding.graded(self.severity_for(&file.links)),
                ),
            }
        }
    }

    /// The MTUs that the kernel moves along with the steps, on links whose MTU no rule manages.
    fn mtus_of_followers(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for Follower { link, mtu, .. } in self.links.iter().flat_map(|plan| &plan.followers) {
            if *mtu != link.mtu && self.link(link.id).and_then(LinkPlan::mtu_target).is_none() {
                changes.push(Change::side_effect(
                    &link.name,
                    Key::Mtu,
                    Value::Number(link.mtu),
                    Value::Number(*mtu),
                ));
            }
        }
        changes
    }

    /// A rule's program is loaded even if the rule's interfaces are yet to come.
    fn add_programs(&mut self, config: &Config, observed: &Observed) {
        for (&position, found) in &observed.objects {
            let Some(rule) = config.interfaces.get(position) else {
                continue;
            };
            let severity = Severity::of_failure(rule.is_required());
            let refusal = match found {
                Ok(program) => {
                    self.programs.push(WantedProgram {
                        rule: position,
                        program: program.clone(),
                        severity,
                    });
                    self.name_clash(program)
                }
                Err(finding) => Some(finding.clone()),
            };
            if let Some(finding) = refusal {
                let mark = rule
                    .program
                    .as_ref()
                    .and_then(|program| program.mark)
                    .or(rule.mark);
                self.report(
                    Reason::ProgramMissing,
                    finding.graded(severity).at(&config.file, mark),
                );
            }
        }
    }

    fn name_clash(&self, program: &ObjectProgram) -> Option<Finding> {
        let mut programs = self.programs.iter().map(|wanted| &wanted.program);
        let other = programs.find(|other| {
            other.is_from_an_object()
                && program.is_from_an_object()
                && other.name == program.name
                && other.sha256 != program.sha256
        })?;
        let message = format!(
            "{} and {} both have a program named {}",
            other.source(),
            program.source(),
            other.name
        );
        Some(Finding::error(
            message,
            "rename one: its maps are pinned under the program's name",
        ))
    }

    pub fn report(&mut self, reason: Reason, finding: Finding) {
        if finding.is_error() {
            self.errors.push(Readiness::not(reason, &finding.message));
        }
        // The links of one rule share what is wrong with its object.
        if reason != Reason::ProgramMissing || !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub fn link(&self, id: LinkId) -> Option<&LinkPlan> {
        self.links.iter().find(|link| link.link().id == id)
    }

    pub fn links_among(&self, indexes: &[u32]) -> impl Iterator<Item = &LinkPlan> {
        self.links
            .iter()
            .filter(|link| indexes.contains(&link.link().id.index))
    }

    /// How much a failure matters that concerns all of these links.
    pub fn severity_for(&self, indexes: &[u32]) -> Severity {
        Severity::of_failure(self.links_among(indexes).any(LinkPlan::is_required))
    }

    pub fn disruptions(&self, network: &PodNetwork) -> Vec<Disruption> {
        let mut all = disruptions(self.changes(), &self.drop_ins, network.largest_pod_mtu());
        all.extend(
            self.probes()
                .map(|(link, _)| Disruption::Probe(link.link().name.clone())),
        );
        all.extend(
            self.emptied_maps
                .iter()
                .cloned()
                .map(Disruption::MapEmptied),
        );
        all
    }

    /// The labels of the programs that this one takes the place of on a link.
    pub fn replaced_by(&self, program: &ObjectProgram) -> Vec<&str> {
        let label = Value::Text(program.label());
        self.changes()
            .filter_map(|change| match (&change.setting, &change.from) {
                (Key::Program, Value::Text(old)) if change.to == label => Some(old.as_str()),
                _ => None,
            })
            .collect()
    }

    pub fn lose_entries(&mut self, new: &ObjectProgram, map: &str, cause: &str) {
        if !self.emptied_maps.iter().any(|emptied| emptied == map) {
            self.emptied_maps.push(map.to_owned());
            self.findings.push(Finding::warning(
                format!(
                    "the update of program {} loses entries of the map {map}: {cause}",
                    new.name
                ),
                "fill it again in `setup`, or keep the map as it was",
            ));
        }
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        let detaches = self.detaches.iter().flat_map(|detach| &detach.step.changes);
        detaches.chain(self.links.iter().flat_map(LinkPlan::changes))
    }

    pub fn probes(&self) -> impl Iterator<Item = (&LinkPlan, XdpMode)> {
        self.links.iter().filter_map(|link| match link.xdp {
            Some((mode, XdpPlan::Probe)) => Some((link, mode)),
            _ => None,
        })
    }
}
