//! Runs the planner on a prejoin config, for the instance types that its nodes will have.

use std::collections::BTreeMap;

use super::findings::Findings;
use super::rules::{CNI_MTU, INSTANCE_TYPE_UNKNOWN, PREJOIN_INSTANCE_TYPE, PREJOIN_XDP_MTU};
use crate::instance::{Instance, RulePlan, matches_nothing};
use prejoin_core::config::{Config, Rule};
use prejoin_core::driver::{EnaRelease, InstanceType};
use prejoin_core::finding::{Explain, Finding, Mark, Severity, list, nearest};
use prejoin_core::model::Check;
use prejoin_core::plan::CniAdvice;
use prejoin_core::plan::possible_links::MOST_NAMED;
use prejoin_core::text::SourceText;

const WITHOUT_TYPES: &str =
    "prejoin refuses the rule on the node, unless it only lacks queues that the launch asks for";
const MISSPELT: &str =
    "if it is misspelt, the rule is passed over on the nodes that it is meant for";
const NOT_REQUIRED: &str = "the node goes without that setting";
const UNMATCHED: &str = "without such an interface the node is not ready, and `onFailure` applies";

/// What is known of the nodes that get the user data being checked.
#[derive(Debug, Default)]
pub struct Nodes {
    /// From the command line. They go before any that a manifest names.
    pub given: Vec<InstanceType>,
    pub named: NamedTypes,
    pub ena: Option<EnaRelease>,
    /// In their AMI.
    pub have_prejoin: bool,
}

/// The instance types in a manifest.
#[derive(Debug, Default)]
pub struct NamedTypes {
    pub names: Vec<String>,
    /// A launch template's `EnaQueueCount`.
    pub queues: Option<u32>,
}

impl NamedTypes {
    /// Leaves out what is no name, such as eksctl's `mixed`, a template's variable or a parameter's name.
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            names: names
                .into_iter()
                .filter(|name| is_type_name(name))
                .map(str::to_owned)
                .collect(),
            queues: None,
        }
    }
}

fn is_type_name(name: &str) -> bool {
    name.contains('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c))
}

impl Nodes {
    /// Reports the names that are not known.
    fn types(&self, source: &SourceText, findings: &mut Findings) -> Vec<InstanceType> {
        let mut types = self.given.clone();
        for name in self.named.names.iter().filter(|_| self.given.is_empty()) {
            match name.parse() {
                Ok(found) => types.push(found),
                Err(_) if findings.is_full(&INSTANCE_TYPE_UNKNOWN) => {}
                Err(error) => findings.add_error(&INSTANCE_TYPE_UNKNOWN, source.whole(), &error),
            }
        }
        if let Some(queues) = self.named.queues {
            for each in &mut types {
                *each = each.with_queues(queues);
            }
        }
        types.sort_unstable();
        types.dedup();
        types
    }
}

/// One finding of the planner, and the types that it holds on.
struct Refusal<'a> {
    finding: &'a Finding,
    too_large_mtu: Option<u32>,
    types: Vec<InstanceType>,
}

pub fn check(config: &Config, source: &SourceText, nodes: &Nodes, findings: &mut Findings) {
    check_type_names(config, source, findings);
    let mut types: Vec<_> = nodes
        .types(source, findings)
        .into_iter()
        .map(Some)
        .collect();
    if types.is_empty() {
        types.push(None);
    }
    let mut plans = Vec::new();
    let mut unmatched = BTreeMap::new();
    for known in types {
        let instance = Instance {
            instance_type: known.unwrap_or_else(InstanceType::largest),
            ena: nodes.ena.unwrap_or_default(),
        };
        let rules = if known.is_some() {
            instance.plan_rules(config)
        } else {
            Instance::plan_leniently(config, nodes.ena)
        };
        for rule in instance.unmatched(config, &rules) {
            // With no type, the config may be for a machine with other drivers.
            if known.is_some() || misspells_ena(rule) {
                unmatched.insert(rule.mark, rule);
            }
        }
        plans.extend(rules.into_iter().map(|plan| (known, plan)));
    }
    for (mark, rule) in unmatched {
        let Finding {
            severity,
            message,
            fix,
            ..
        } = matches_nothing(rule);
        findings
            .add(&PREJOIN_INSTANCE_TYPE, source.at(mark), message, fix)
            .regrade(severity, UNMATCHED);
    }
    for refusal in refusals(&plans) {
        refusal.report(source, findings);
    }
    if let Some((mtu, mark, is_given)) = plans.iter().filter_map(|(_, plan)| placed_mtu(plan)).min()
        && let Some(advice) = CniAdvice::for_mtu(config, mtu)
    {
        let shown = if is_given { &mtu.to_string() } else { "xdp" };
        findings.add_error(&CNI_MTU, source.at(mark).showing(shown), &advice);
    }
}

/// A warning, since the type may be newer than prejoin's table.
fn check_type_names(config: &Config, source: &SourceText, findings: &mut Findings) {
    let rules = config.interfaces.iter();
    let named = rules.flat_map(|rule| {
        rule.selector
            .instance_types()
            .map(|pattern| (pattern, rule.mark))
    });
    for (pattern, mark) in named.take(MOST_NAMED) {
        if !InstanceType::all().any(|known| pattern.matches(known.name))
            && let Err(unknown) = pattern.as_str().parse::<InstanceType>()
        {
            let added = findings.add(
                &PREJOIN_INSTANCE_TYPE,
                source.at(mark),
                unknown.to_string(),
                unknown.fix(),
            );
            added.into_warning(MISSPELT);
        }
    }
}

/// The MTU that a rule leads to, its place, and whether the rule gives it as a number.
fn placed_mtu(plan: &RulePlan<'_>) -> Option<(u32, Option<Mark>, bool)> {
    let given = plan.rule.mtu.as_ref().filter(|mtu| mtu.bytes().is_some());
    Some((
        plan.mtu()?,
        given.map_or(plan.rule.mark, |mtu| mtu.mark),
        given.is_some(),
    ))
}

/// Each is said once, for all the types.
fn refusals<'a>(
    plans: &'a [(Option<InstanceType>, RulePlan<'_>)],
) -> impl Iterator<Item = Refusal<'a>> {
    let mut refusals = BTreeMap::new();
    for (known, each) in plans {
        for finding in each
            .plan
            .findings
            .iter()
            .filter(|finding| finding.severity != Severity::Note)
        {
            let too_large_mtu = refused_mtu(each, finding);
            // A name does not say that the interface is ENA, unless the nodes are known to be on EC2.
            if too_large_mtu.is_some() || known.is_some() || each.rule.selector.name().is_none() {
                let first = Refusal {
                    finding,
                    too_large_mtu,
                    types: Vec::new(),
                };
                refusals
                    .entry((finding.mark, &finding.message))
                    .or_insert(first)
                    .types
                    .extend(known);
            }
        }
    }
    refusals.into_values()
}

impl Refusal<'_> {
    fn report(self, source: &SourceText, findings: &mut Findings) {
        let Finding {
            severity,
            message,
            fix,
            mark,
            ..
        } = self.finding;
        let site = source.at(*mark);
        let severity = if self.types.is_empty() {
            Severity::Warning
        } else {
            *severity
        };
        if let Some(mtu) = self.too_large_mtu {
            let message = format!("ENA cannot run native XDP at MTU {mtu}");
            let fix = format!(
                "{fix}; or use `xdp: frags`, with AWS's ENA driver 2.14 or later and a kernel before 6.18"
            );
            findings
                .add(
                    &PREJOIN_XDP_MTU,
                    site.showing(&mtu.to_string()),
                    message,
                    fix,
                )
                .regrade(severity, PREJOIN_XDP_MTU.effect);
        } else if self.types.is_empty() {
            let message =
                format!("even on the largest instance types that the rule is for: {message}");
            findings
                .add(&PREJOIN_INSTANCE_TYPE, site, message, fix)
                .into_warning(WITHOUT_TYPES);
        } else {
            let added = findings.add(
                &PREJOIN_INSTANCE_TYPE,
                site,
                format!("on {}: {message}", list(self.types)),
                fix,
            );
            if severity != Severity::Error {
                added.into_warning(NOT_REQUIRED);
            }
        }
    }
}

/// What the CNI must be told whatever the instance type and the driver's release.
pub fn cni_advice(config: &Config) -> Option<Finding> {
    let lowest = Instance::plan_leniently(config, None)
        .iter()
        .filter_map(RulePlan::mtu)
        .min()?;
    CniAdvice::for_mtu(config, lowest).map(|advice| advice.finding(Severity::Note))
}

fn misspells_ena(rule: &Rule) -> bool {
    rule.selector
        .driver_name()
        .is_some_and(|driver| nearest(driver, ["ena"]).is_some())
}

/// The rule's own MTU, if `finding` is that it rules out XDP, and frags would be a way out.
fn refused_mtu(each: &RulePlan<'_>, finding: &Finding) -> Option<u32> {
    if each.rule.checks().contains(&Check::ZeroCopy) {
        return None;
    }
    each.rule
        .mtu
        .as_ref()
        .filter(|mtu| mtu.mark == finding.mark && each.plan.is_xdp_impossible())?
        .bytes()
}
