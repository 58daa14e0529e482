//! `plan` on a node: what `apply` would do.

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, Result, Severity};
use prejoin_core::model::{Change, Check, Driver, DropIn, Kind, Target, XdpMode};
use prejoin_core::plan::{CniAdvice, LinkPlan, Plan, XdpPlan};
use prejoin_core::source::Loaded;
use serde::Serialize;

use super::consent::{Consent, NotBegun};
use super::machine::Machine;
use super::observe::values_at_risk;
use super::pass::{Mode, Pass};
use super::primary::Primary;
use super::program::Purpose;
use super::tune::disruptions_of;
use super::wanted::Wanted;
use crate::pods::Cni;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    pub source: String,
    links: Vec<PlannedLink>,
    changes: Vec<Change>,
    drop_ins: Vec<DropIn>,
    side_effects: Vec<Change>,
    needs_disruption: bool,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub plan: Plan,
}

#[derive(Debug, Serialize)]
struct PlannedLink {
    name: String,
    driver: Driver,
    wanted: Vec<Target>,
    xdp: Option<XdpMode>,
    probe: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    prove: Vec<Check>,
}

pub fn preview(machine: &Machine, loaded: &Loaded) -> Result<Preview> {
    let Machine { kernel, state, .. } = machine;
    let wanted = Wanted::new(
        machine,
        loaded,
        &Primary::default(),
        Purpose::Look,
        Deadline::after(loaded.config.timeout()),
    );
    let mut plan = Pass::plan(
        machine,
        Mode::Manual,
        &wanted,
        &state.link_records(),
        &kernel.links()?,
    )?
    .plan;
    for link in plan
        .links
        .iter()
        .filter(|link| link.steps.iter().any(|step| step.kind == Kind::Queues))
    {
        plan.side_effects
            .extend(link.lost_with_queues(values_at_risk(machine, link.link())));
    }
    if let Some(mtu) = Cni::read(kernel, state, &wanted.to_active())?.wanted
        && let Some(advice) = CniAdvice::for_mtu(&wanted.config, mtu)
    {
        plan.findings.push(advice.finding(Severity::Note));
    }
    let mut findings = plan.findings.clone();
    let consent = Consent::new(false).check(state, &disruptions_of(machine, &wanted, &plan)?);
    if let Err(NotBegun::NeedsConsent(finding)) = &consent {
        findings.push(finding.clone().graded(Severity::Note));
    }
    findings.extend_from_slice(&loaded.warnings);
    Ok(Preview {
        source: wanted.source,
        links: plan.links.iter().map(planned).collect(),
        changes: plan.changes().cloned().collect(),
        drop_ins: plan.drop_ins.clone(),
        side_effects: plan.side_effects.clone(),
        needs_disruption: consent.is_err(),
        findings,
        plan,
    })
}

fn planned(plan: &LinkPlan) -> PlannedLink {
    PlannedLink {
        name: plan.link().name.clone(),
        driver: plan.link().driver.clone(),
        wanted: plan.targets.values().flatten().cloned().collect(),
        xdp: plan.xdp.as_ref().map(|(mode, _)| *mode),
        probe: matches!(plan.xdp, Some((_, XdpPlan::Probe))),
        prove: plan.checks(),
    }
}
