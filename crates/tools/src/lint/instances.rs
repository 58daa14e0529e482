//! Runs the planner on a prejoin config, for the instance types that its nodes will have.

use std::collections::BTreeMap;

use super::findings::Findings;
use super::rules::{CNI_MTU, INSTANCE_TYPE_UNKNOWN, PREJOIN_INSTANCE_TYPE, PREJOIN_XDP_MTU};
use crate::instance::{Instance, RulePlan, matches_nothing};
use prejoin_core::config::{Config, Rule};
use prejoin_core::driver::{EnaRelease, InstanceType, UnknownInstanceType};
use prejoin_core::finding::{Explain, Finding, Severity, list, nearest};
use prejoin_core::model::Check;
use prejoin_core::plan::CniAdvice;
use prejoin_core::text::SourceText;

const WITHOUT_TYPES: &str =
    "prejoin refuses the rule on the node, unless it only lacks queues that the launch asks for";
const NOT_REQUIRED: &str = "the node goes without that setting";
const UNMATCHED: &str = "without such an interface the node is not ready, and `onFailure` applies";

/// What is known of the nodes that get the user data being checked.
#[derive(Debug, Default)]
pub struct Nodes {
    /// From the command line. They go before any that a manifest names.
    pub given: Vec<InstanceType>,
    pub named: NamedTypes,
    pub ena: Option<EnaRelease>,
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
        let is_type =
            |name: &&str| name.contains('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        Self { names: names.into_iter().filter(is_type).map(str::to_owned).collect(), queues: None }
    }
}

impl Nodes {
    fn types(&self) -> (Vec<InstanceType>, Vec<UnknownInstanceType>) {
        let (mut types, mut unknown) = (self.given.clone(), Vec::new());
        for name in self.named.names.iter().filter(|_| self.given.is_empty()) {
            match name.parse::<InstanceType>() {
                Ok(found) => types.push(found),
                Err(error) => unknown.push(error),
            }
        }
        if let Some(queues) = self.named.queues {
            types.iter_mut().for_each(|each| *each = each.with_queues(queues));
        }
        types.sort_unstable();
        types.dedup();
        (types, unknown)
    }
}

pub fn check(config: &Config, source: &SourceText, findings: &mut Findings) {
    let ((types, unknown), ena) = (findings.nodes.types(), findings.nodes.ena);
    for error in unknown {
        if !findings.is_full(&INSTANCE_TYPE_UNKNOWN) {
            findings.add_error(&INSTANCE_TYPE_UNKNOWN, source.whole(), &error);
        }
    }
    let on_type = |instance_type| Instance { instance_type, ena: ena.unwrap_or_default() }.plan_rules(config);
    let plans: Vec<_> = match &types[..] {
        [] => vec![(None, Instance::plan_leniently(config, ena))],
        _ => types.iter().map(|&instance_type| (Some(instance_type), on_type(instance_type))).collect(),
    };

    let mut unmatched = BTreeMap::new();
    for (given, plans) in &plans {
        let instance_type = given.unwrap_or_else(InstanceType::largest);
        let rules = Instance { instance_type, ena: ena.unwrap_or_default() }.unmatched(config, plans).into_iter();
        // With no type, the config may be for a machine with other drivers.
        unmatched.extend(rules.filter(|rule| given.is_some() || misspells_ena(rule)).map(|rule| (rule.mark, rule)));
    }
    for (mark, rule) in unmatched {
        let Finding { severity, message, fix, .. } = matches_nothing(rule);
        findings.add(&PREJOIN_INSTANCE_TYPE, source.at(mark), message, fix).regrade(severity, UNMATCHED);
    }

    let (mut refusals, mut lowest) = (BTreeMap::new(), None);
    for (instance_type, plans) in plans {
        for each in plans {
            for finding in each.plan.findings.iter().filter(|finding| finding.severity != Severity::Note) {
                let too_large = refused_mtu(&each, finding);
                // A name does not say that the interface is ENA, unless the nodes are known to be on EC2.
                if too_large.is_some() || !types.is_empty() || each.rule.selector.name().is_none() {
                    let key = (finding.mark, finding.message.clone());
                    let (.., on) = refusals.entry(key).or_insert_with(|| (finding.clone(), too_large, Vec::new()));
                    on.extend(instance_type);
                }
            }
            let given = each.rule.mtu.as_ref().filter(|mtu| mtu.bytes().is_some());
            let here = each.mtu().map(|mtu| (mtu, given.map_or(each.rule.mark, |mtu| mtu.mark), given.is_some()));
            lowest = lowest.into_iter().chain(here).min();
        }
    }

    for (Finding { severity, message, fix, mark, .. }, too_large, on) in refusals.into_values() {
        let site = source.at(mark);
        let (severity, effect) = match severity {
            _ if types.is_empty() => (Severity::Warning, WITHOUT_TYPES),
            Severity::Error => (severity, PREJOIN_INSTANCE_TYPE.effect),
            _ => (severity, NOT_REQUIRED),
        };
        if let Some(mtu) = too_large {
            let message = format!("ENA cannot run native XDP at MTU {mtu}");
            let fix =
                format!("{fix}; or use `xdp: frags`, with AWS's ENA driver 2.14 or later and a kernel before 6.18");
            let shown = mtu.to_string();
            findings
                .add(&PREJOIN_XDP_MTU, site.showing(&shown), message, fix)
                .regrade(severity, PREJOIN_XDP_MTU.effect);
        } else {
            let on = if types.is_empty() {
                "even on the largest instance types that the rule is for".to_owned()
            } else {
                format!("on {}", list(on))
            };
            findings.add(&PREJOIN_INSTANCE_TYPE, site, format!("{on}: {message}"), fix).regrade(severity, effect);
        }
    }
    if let Some((mtu, mark, is_given)) = lowest
        && let Some(advice) = CniAdvice::for_mtu(config, mtu)
    {
        let shown = if is_given { mtu.to_string() } else { "xdp".to_owned() };
        findings.add_error(&CNI_MTU, source.at(mark).showing(&shown), &advice);
    }
}

/// What the CNI must be told whatever the instance type and the driver's release.
pub fn cni_advice(config: &Config) -> Option<Finding> {
    let lowest = Instance::plan_leniently(config, None).iter().filter_map(RulePlan::mtu).min()?;
    CniAdvice::for_mtu(config, lowest).map(|advice| advice.finding(Severity::Note))
}

fn misspells_ena(rule: &Rule) -> bool {
    let selector = serde_json::to_value(&rule.selector).unwrap_or_default();
    selector["driver"].as_str().is_some_and(|driver| nearest(driver, ["ena"]).is_some())
}

/// The rule's own MTU, if `finding` is that it rules out XDP, and frags would be a way out.
fn refused_mtu(each: &RulePlan<'_>, finding: &Finding) -> Option<u32> {
    if each.rule.checks().contains(&Check::ZeroCopy) {
        return None;
    }
    each.rule.mtu.as_ref().filter(|mtu| mtu.mark == finding.mark && each.plan.is_xdp_impossible())?.bytes()
}
