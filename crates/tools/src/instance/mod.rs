//! The planner, run on a model of an instance in place of a machine.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use prejoin_core::config::{Config, Located, Role, Rule};
use prejoin_core::driver::ena_model::{self, Knowledge, knowledge_of};
use prejoin_core::driver::{EnaRelease, InstanceType};
use prejoin_core::finding::{Explain, Finding, Severity, any_error, count, list};
use prejoin_core::model::{Change, Check, Key, Kind, Link, ObservedLink, Target, Why, XdpMode};
use prejoin_core::plan::possible_links::{MOST_NAMED, PRIMARY, possible_links};
use prejoin_core::plan::{CniAdvice, LinkPlan, Observed, Plan, XdpPlan};

/// Each rule that goes by the instance's type takes a plan of the whole config, where no type is known.
const MOST_TYPED: usize = 64;
const ASK_A_NODE: &str = "run `prejoin plan` on a node of this type";

#[derive(Clone, Copy, Debug)]
pub struct Instance {
    pub instance_type: InstanceType,
    pub ena: EnaRelease,
}

/// What a config does on one instance type.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InstancePlan {
    pub instance_type: &'static str,
    pub vcpus: u32,
    pub queues: u32,
    pub ena: String,
    /// The primary interface, and one more for each rule that does not govern it.
    pub links: Vec<ModelledLink>,
    /// Only where the value before is known too.
    pub changes: Vec<Change>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelledLink {
    pub name: String,
    /// The `match` of the rule that governs it.
    pub rule: String,
    pub wanted: Vec<Target>,
    pub xdp: Option<XdpMode>,
    /// False where the plan already rules XDP out.
    pub probe: bool,
    pub prove: Vec<Check>,
}

/// One rule, on one interface that it governs.
#[derive(Debug)]
pub struct RulePlan<'a> {
    pub rule: &'a Located<Rule>,
    pub plan: LinkPlan,
}

impl Instance {
    /// Each rule on the largest of the types that it is for. What it cannot do there, it can do on no instance that is
    /// launched with its usual queues.
    pub fn plan_leniently(config: &Config, ena: Option<EnaRelease>) -> Vec<RulePlan<'_>> {
        let ena = ena.unwrap_or_default();
        let mut plans = Self {
            instance_type: InstanceType::largest(),
            ena,
        }
        .plan_rules(config);
        plans.retain(|each| !each.rule.selector.goes_by_instance_type());
        for rule in config
            .interfaces
            .iter()
            .filter(|rule| rule.selector.goes_by_instance_type())
            .take(MOST_TYPED)
        {
            let types = InstanceType::all().filter(|each| is_for(rule, *each));
            let Some(instance_type) = InstanceType::largest_of(types) else {
                continue;
            };
            let on_that_type = Self { instance_type, ena }.plan_rules(config);
            plans.extend(
                on_that_type
                    .into_iter()
                    .filter(|each| std::ptr::eq(each.rule, rule)),
            );
        }
        plans
    }

    /// With what cannot be known, and what a newer driver would change.
    pub fn plan(self, config: &Config) -> InstancePlan {
        let InstanceType {
            name,
            cpus,
            queues,
            most_queues,
        } = self.instance_type;
        let plans = self.plan_rules(config);
        let mut findings: Vec<_> = plans
            .iter()
            .flat_map(|each| each.findings(config))
            .collect();
        if most_queues > queues && plans.iter().any(RulePlan::wants_more_queues) {
            let message =
                format!("a launch can ask for up to {most_queues} queues on each interface");
            findings.push(Finding::note(
                message,
                "set `EnaQueueCount` for the interface in the launch template",
            ));
        }
        let unmatched = self.unmatched(config, &plans);
        findings.extend(unplanned(config, self.instance_type, &plans, &unmatched));
        findings.extend(
            unmatched
                .into_iter()
                .map(|rule| matches_nothing(rule).at(&config.file, rule.mark)),
        );
        findings.extend(unknowns(&plans));
        findings.extend(self.with_newer_releases(config, &plans));
        if !any_error(&findings)
            && let Some(lowest_mtu) = plans.iter().filter_map(RulePlan::mtu).min()
            && let Some(advice) = CniAdvice::for_mtu(config, lowest_mtu)
        {
            findings.push(advice.finding(Severity::Note));
        }
        findings.sort_by_key(|finding| finding.severity);
        InstancePlan {
            instance_type: name,
            vcpus: cpus,
            queues,
            ena: self.ena.to_string(),
            links: plans.iter().map(RulePlan::outcome).collect(),
            changes: plans.iter().flat_map(RulePlan::changes).cloned().collect(),
            findings,
        }
    }

    /// Each rule that can govern an ENA interface, on the first such interface.
    pub fn plan_rules(self, config: &Config) -> Vec<RulePlan<'_>> {
        let mut plans = Vec::new();
        let rules: Vec<_> = config
            .interfaces
            .iter()
            .filter(|rule| is_for(rule, self.instance_type))
            .collect();
        for link in possible_links(config, &self.ena.link()) {
            if plans.len() == rules.len() {
                break;
            }
            if let Some(rule) = rules
                .iter()
                .find(|rule| rule.selector.matches(&link, Some(PRIMARY)))
                && !is_planned(rule, &plans)
            {
                plans.extend(self.plan_link(rule, &link));
            }
        }
        plans
    }

    /// The required rules that match no interface of the model. On a node, such a rule fails the gate.
    pub fn unmatched<'a>(
        self,
        config: &'a Config,
        plans: &[RulePlan<'_>],
    ) -> Vec<&'a Located<Rule>> {
        let mut rules: Vec<_> = config.interfaces.iter().take(MOST_NAMED).collect();
        // Secondary interfaces are attached after the join.
        rules.retain(|rule| rule.is_required() && rule.selector.role != Some(Role::Secondary));
        rules.retain(|rule| is_for(rule, self.instance_type) && !is_planned(rule, plans));
        let mut loopback = Link {
            name: "lo".to_owned(),
            hardware: false,
            ..self.ena.link()
        };
        loopback.driver.name.clear();
        for link in possible_links(config, &self.ena.link())
            .into_iter()
            .chain([loopback])
        {
            if rules.is_empty() {
                break;
            }
            rules.retain(|rule| !rule.selector.matches(&link, Some(PRIMARY)));
        }
        rules
    }

    fn plan_link<'a>(self, rule: &'a Located<Rule>, link: &Link) -> Option<RulePlan<'a>> {
        let mut plan = self.plan_alone(rule.clone(), link)?;
        // Only the object can rule out that its program takes frags.
        if leaves_the_mode_to_its_program(rule) && plan.is_xdp_impossible() {
            let mut with_frags = rule.clone();
            with_frags.value.xdp = Some(XdpMode::Frags);
            plan = self
                .plan_alone(with_frags, link)
                .filter(|plan| !plan.is_xdp_impossible())
                .unwrap_or(plan);
        }
        Some(RulePlan { rule, plan })
    }

    /// As if the config had no other rule, and the instance no other interface.
    fn plan_alone(self, rule: Located<Rule>, link: &Link) -> Option<LinkPlan> {
        // The planner passes over a kind that has not been read.
        let kinds = rule
            .managed_kinds()
            .filter(|kind| knowledge_of(*kind) != Knowledge::Nothing);
        let readings = kinds
            .map(|kind| (kind, ena_model::readings(self.instance_type, link, kind)))
            .collect();
        let observed = Observed {
            platform: ena_model::PLATFORM,
            primary: Some(PRIMARY),
            objects: [].into(),
            links: vec![ObservedLink {
                link: link.clone(),
                peer: None,
                readings,
            }],
            proofs: Vec::new(),
            without_frags: Vec::new(),
            network_files: Vec::new(),
        };
        let mut config = Config::default();
        config.instance_type = Some(self.instance_type.name.to_owned());
        config.interfaces.push(rule);
        let mut plan = Plan::default();
        plan.add_links(&config, &observed);
        plan.links.pop()
    }

    fn with_newer_releases(self, config: &Config, plans: &[RulePlan<'_>]) -> Vec<Finding> {
        let mut notes = Vec::new();
        let mut before: Vec<_> = plans.iter().map(RulePlan::mtu_and_queues).collect();
        for ena in self.ena.newer() {
            let mut differences = Vec::new();
            for (known, newer) in before
                .iter_mut()
                .zip(Self { ena, ..self }.plan_rules(config))
            {
                if *known != newer.mtu_and_queues() {
                    *known = newer.mtu_and_queues();
                    differences.push(newer.summary());
                }
            }
            if !differences.is_empty() {
                let message = format!(
                    "with AWS's ENA driver {ena} or later, {}",
                    differences.join("; ")
                );
                notes.push(Finding::note(
                    message,
                    "if the AMI has it (see `ethtool -i` on a node), pass it as --ena",
                ));
            }
        }
        notes
    }
}

impl RulePlan<'_> {
    pub fn findings(&self, config: &Config) -> impl Iterator<Item = Finding> {
        self.plan
            .findings
            .iter()
            .map(|finding| finding.clone().at(&config.file, finding.mark))
    }

    /// The MTU that the interface ends up with, if prejoin manages it.
    pub fn mtu(&self) -> Option<u32> {
        self.plan.target_number(&Key::Mtu)
    }

    fn relies_on_frags(&self) -> bool {
        matches!(self.plan.xdp, Some((XdpMode::Frags, XdpPlan::Probe))) && self.mtu().is_none()
    }

    fn changes(&self) -> impl Iterator<Item = &Change> {
        self.plan
            .changes()
            .filter(|change| knowledge_of(change.setting.kind()) == Knowledge::Whole)
    }

    fn wants_more_queues(&self) -> bool {
        self.rule.queues.is_some() && self.plan.has_finding_about(Kind::Queues)
    }

    fn outcome(&self) -> ModelledLink {
        ModelledLink {
            name: self.plan.link().name.clone(),
            rule: self.rule.selector.to_string(),
            wanted: self
                .plan
                .targets
                .values()
                .flatten()
                .filter(|target| is_known(target))
                .cloned()
                .collect(),
            xdp: self.plan.xdp.as_ref().map(|(mode, _)| *mode),
            probe: matches!(self.plan.xdp, Some((_, XdpPlan::Probe))),
            prove: self.plan.checks(),
        }
    }

    /// All that depends on the driver's release. `None` if the interface cannot take its rule.
    fn mtu_and_queues(&self) -> Option<[u32; 2]> {
        if self
            .plan
            .findings
            .iter()
            .any(|finding| finding.severity != Severity::Note)
        {
            return None;
        }
        Some(
            [Key::Mtu, Key::COMBINED_QUEUES]
                .map(|key| self.plan.number_after(&key).unwrap_or_default()),
        )
    }

    fn summary(&self) -> String {
        let name = &self.plan.link().name;
        match self.mtu_and_queues() {
            Some([mtu, queues]) => format!(
                "{name} takes its rule with MTU {mtu} and {}",
                count(queues, "queue")
            ),
            None => format!("{name} still cannot take its rule"),
        }
    }
}

/// Where only bounds are known, `max` and `half` would be of the model's bound, and not of the device's.
fn is_known(target: &Target) -> bool {
    target.why == Why::Configured
        || !matches!(knowledge_of(target.setting.kind()), Knowledge::Bounds(_))
}

fn is_planned(rule: &Located<Rule>, plans: &[RulePlan<'_>]) -> bool {
    plans.iter().any(|each| std::ptr::eq(each.rule, rule))
}

fn is_for(rule: &Rule, instance_type: InstanceType) -> bool {
    rule.selector.is_for(Some(instance_type.name)) == Some(true)
}

fn leaves_the_mode_to_its_program(rule: &Rule) -> bool {
    rule.program.is_some() && rule.xdp.is_none()
}

/// A warning, since a script may add an interface that the model lacks.
pub fn matches_nothing(rule: &Rule) -> Finding {
    let message = format!(
        "the rule for {} is required, and matches no interface that the instance starts with",
        rule.selector
    );
    let fix = "correct the `match`, or set `required: false`, unless the AMI or a script adds such an interface";
    Finding::warning(message, fix)
}

/// A note for each other rule that no interface of the model falls under.
fn unplanned(
    config: &Config,
    instance_type: InstanceType,
    plans: &[RulePlan<'_>],
    unmatched: &[&Located<Rule>],
) -> Vec<Finding> {
    let mut rules = config
        .interfaces
        .iter()
        .filter(|rule| is_for(rule, instance_type))
        .peekable();
    if rules.peek().is_none() && !config.interfaces.is_empty() {
        let fix = "if one should be, add the type to its `match.instanceType`";
        return vec![Finding::note(
            "no rule is for this instance type, so its interfaces are left alone",
            fix,
        )];
    }
    let mut notes = Vec::new();
    for rule in rules {
        if is_planned(rule, plans) || unmatched.iter().any(|other| std::ptr::eq(*other, rule)) {
            continue;
        }
        let message = format!(
            "the rule for {} governs no ENA interface, so it was not planned",
            rule.selector
        );
        let fix = "if it is meant for one, correct its `match` or move it up";
        notes.push(Finding::note(message, fix).at(&config.file, rule.mark));
    }
    notes
}

fn unknowns(plans: &[RulePlan<'_>]) -> Option<Finding> {
    let mut open = BTreeSet::new();
    for each in plans {
        for kind in each.rule.managed_kinds() {
            match knowledge_of(kind) {
                Knowledge::Whole | Knowledge::Targets => {}
                Knowledge::Bounds(what) => open.extend([what.to_owned()]),
                Knowledge::Nothing => {
                    open.extend([format!("what the interface takes for `{kind}`")])
                }
            }
        }
        if each
            .plan
            .targets
            .values()
            .flatten()
            .any(|target| target.why == Why::LocalCpus)
        {
            open.insert("which CPUs are `local` (the plan takes all of them)".to_owned());
        }
        let of_the_rule = [
            (each.rule.selector.name().is_some(), "the interfaces' names"),
            (
                leaves_the_mode_to_its_program(each.rule),
                "whether the program takes frags (`xdp` would say)",
            ),
            (
                each.relies_on_frags(),
                "whether the driver has frags (on Linux 6.18 it has none)",
            ),
            (
                !each.plan.checks().is_empty(),
                "whether the checks of `prove` work",
            ),
        ];
        open.extend(
            of_the_rule
                .into_iter()
                .filter(|(is_open, _)| *is_open)
                .map(|(_, what)| what.to_owned()),
        );
    }
    if open.is_empty() {
        return None;
    }
    Some(Finding::note(
        format!("this cannot be known offline: {}", list(open)),
        ASK_A_NODE,
    ))
}
