//! Runs the planner on a prejoin config, for the instance types that its nodes will have.

use std::collections::BTreeMap;

use super::findings::Findings;
use super::nodes::{MAY_BE_RULED_OUT, MOST_LISTED, Nodes, Types, summed_up};
use super::requirements::Admitted;
use super::rules::{CNI_MTU, PREJOIN_INSTANCE_TYPE, PREJOIN_XDP_MTU};
use crate::instance::{Instance, RulePlan, matches_nothing};
use prejoin_core::config::{Config, Rule};
use prejoin_core::driver::InstanceType;
use prejoin_core::finding::{Explain, Finding, Mark, Severity, nearest};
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

/// One finding of the planner, and the types that it holds on.
struct Refusal<'a> {
    finding: &'a Finding,
    too_large_mtu: Option<u32>,
    types: Types,
}

/// Types that get the same plan, since they differ in nothing that the config can see.
fn alike(config: &Config, types: &Types) -> Vec<Types> {
    let selectors = config.interfaces.iter().map(|rule| &rule.selector);
    let by_type: Vec<_> = selectors
        .filter(|selector| selector.goes_by_instance_type())
        .collect();
    let mut groups = BTreeMap::<_, Types>::new();
    for (each, admitted) in types {
        let rules: Vec<_> = by_type
            .iter()
            .map(|selector| selector.is_for(Some(each.name)))
            .collect();
        let shape = (each.cpus, each.queues, each.most_queues, rules);
        groups.entry(shape).or_default().insert(*each, *admitted);
    }
    groups.into_values().collect()
}

pub fn check(config: &Config, source: &SourceText, nodes: &Nodes, findings: &mut Findings) {
    if config.interfaces.is_empty() {
        return;
    }
    check_type_names(config, source, findings);
    let types = nodes.types();
    nodes.report_unchecked(&types, source.whole(), findings);
    let mut groups = alike(config, &types);
    if groups.is_empty() {
        groups.push(Types::new());
    }
    let mut plans = Vec::new();
    let mut unmatched = BTreeMap::new();
    for group in &groups {
        let known = group.keys().next().copied();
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
        plans.extend(rules.into_iter().map(|plan| (group, plan)));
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
    for refusal in refusals(&plans, types.len() > MOST_LISTED) {
        refusal.report(types.len(), source, findings);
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

/// Each is said once, for all the types. Among many types, one that differs only in its numbers is not said again.
fn refusals<'a>(
    plans: &'a [(&Types, RulePlan<'_>)],
    are_many: bool,
) -> impl Iterator<Item = Refusal<'a>> {
    let mut refusals = BTreeMap::new();
    for (types, each) in plans {
        for finding in &each.plan.findings {
            let too_large_mtu = refused_mtu(each, finding);
            // A name does not say that the interface is ENA, unless the nodes are known to be on EC2.
            let is_ena =
                too_large_mtu.is_some() || !types.is_empty() || each.rule.selector.name().is_none();
            if finding.severity == Severity::Note || !is_ena {
                continue;
            }
            let wording = finding
                .message
                .replace(|c: char| are_many && c.is_ascii_digit(), "");
            let refusal = refusals.entry((finding.mark, wording)).or_insert(Refusal {
                finding,
                too_large_mtu,
                types: Types::new(),
            });
            // The message is to be that of the type that is named.
            if types.keys().next() < refusal.types.keys().next() {
                refusal.finding = finding;
            }
            refusal.types.extend(*types);
        }
    }
    refusals.into_values()
}

impl Refusal<'_> {
    /// `count` is of all the types that were checked.
    fn report(self, count: usize, source: &SourceText, findings: &mut Findings) {
        let Finding {
            severity,
            message,
            fix,
            mark,
            ..
        } = self.finding;
        let site = source.at(*mark);
        let is_sure = self
            .types
            .values()
            .any(|admitted| *admitted == Admitted::Yes)
            || count > 0 && self.types.len() == count;
        let severity = if is_sure {
            *severity
        } else {
            Severity::Warning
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
            let types = summed_up(&self.types.keys().map(|each| each.name).collect(), count);
            let added = findings.add(
                &PREJOIN_INSTANCE_TYPE,
                site,
                format!("on {types}: {message}"),
                fix,
            );
            if !is_sure {
                added.into_warning(MAY_BE_RULED_OUT);
            } else if severity != Severity::Error {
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
