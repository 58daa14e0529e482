//! The main job, whole: gathers what the planner needs of this node, and holds the lock around `apply`.

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, Severity, any_error};
use prejoin_core::model::{
    Applied, Change, Check, Driver, DropIn, Kind, Link, LinkId, Objects, Reason, Target, XdpMode,
};
use prejoin_core::plan::{self, Active, CniAdvice, LinkPlan, Plan, XdpPlan};
use prejoin_core::source::Loaded;
use serde::Serialize;

use super::consent::Consent;
use super::error::NodeError;
use super::host::Host;
use super::observe::{observe, values_at_risk};
use super::primary::Primary;
use super::program::inspect_objects;
use super::refusal::WithoutFrags;
use super::restore::Restored;
use super::revert::Revert;
use super::{OnError, Terms, instance, run};
use crate::hooks::each_link;
use crate::kernel::KernelError;
use crate::pods::{self, Cni, cni};
use crate::state::Lock;

/// What `plan` shows.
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

/// The primary interface if the config needs it, or why it is not known.
pub type PrimaryId = Result<Option<LinkId>, Box<Finding>>;

pub fn preview(host: &dyn Host, loaded: &Loaded) -> Result<Preview, NodeError> {
    let deadline = Deadline::after(loaded.config.timeout());
    let config = &instance::for_this_node(host, &loaded.config, deadline);
    let objects = inspect_objects(host, config);
    let primary = primary_for(host, config, &Primary::default(), deadline);
    let mut plan = plan(host, &host.links()?, config, objects.clone(), &primary)?;
    for link in plan.links.iter().filter(|link| link.steps.iter().any(|step| step.kind == Kind::Queues)) {
        plan.side_effects.extend(link.lost_with_queues(values_at_risk(host, link.link())));
    }
    let cni = Cni::read(host, &Active::new(&loaded.source, config, primary.ok().flatten(), objects))?;
    let advice = cni.wanted.and_then(|mtu| CniAdvice::for_mtu(config, mtu));
    plan.findings.extend(advice.map(|advice| advice.finding(Severity::Note)));
    let disruptions = [plan.disruptions(&cni.network), each_link::disruptions(host, config)].concat();
    let consent = Consent::new(false).check(host, &disruptions).err().map(|error| error.finding.graded(Severity::Note));
    let link = |plan: &LinkPlan| PlannedLink {
        name: plan.link().name.clone(),
        driver: plan.link().driver.clone(),
        wanted: plan.targets.values().flatten().cloned().collect(),
        xdp: plan.xdp.as_ref().map(|(mode, _)| *mode),
        probe: matches!(plan.xdp, Some((_, XdpPlan::Probe))),
        prove: plan.checks(),
    };
    Ok(Preview {
        source: loaded.source.clone(),
        links: plan.links.iter().map(link).collect(),
        changes: plan.changes().cloned().collect(),
        drop_ins: plan.drop_ins.clone(),
        side_effects: plan.side_effects.clone(),
        needs_disruption: consent.is_some(),
        findings: plan.findings.iter().chain(&consent).chain(&loaded.warnings).cloned().collect(),
        plan,
    })
}

/// All or nothing. With `save`, a config that has worked is kept for later boots.
pub fn apply_by_hand(host: &dyn Host, loaded: &Loaded, consent: &Consent, save: bool) -> Result<Applied, NodeError> {
    let deadline = Deadline::after(loaded.config.timeout());
    let config = instance::for_this_node(host, &loaded.config, deadline);
    let mut applied = tune(host, &loaded.source, &config, &Primary::default(), OnError::Undo, consent, deadline)?;
    if save && applied.succeeded() {
        applied.findings.extend(loaded.save().err().map(|error| error.error()));
    }
    applied.findings.extend_from_slice(&loaded.warnings);
    Ok(applied)
}

/// An `Err` has changed nothing.
pub fn tune(
    host: &dyn Host,
    source: &str,
    config: &Config,
    primary: &Primary,
    on_error: OnError,
    consent: &Consent,
    deadline: Deadline,
) -> Result<Applied, NodeError> {
    // IMDS can be slow, so it is asked before the lock is taken.
    let primary = primary_for(host, config, primary, deadline);
    let lock = lock(host, deadline)?;
    let pass = Pass { host, lock: &lock, source, config, primary: &primary, on_error, consent, deadline };
    let without_frags = WithoutFrags::load(host.store());
    let mut applied = pass.run()?;
    // With what the refusal has shown, the planner now gives such a driver the MTU of one buffer.
    if WithoutFrags::load(host.store()) != without_frags {
        applied = applied.followed_by(pass.run()?);
    }
    if on_error == OnError::KeepWhatWorks || applied.succeeded() {
        applied.findings.extend(each_link::put_in_force(host, &lock, config).err().map(|error| error.error()));
        cni::start_or_stop_plugin(host);
    }
    Ok(applied)
}

/// One plan, and its `apply`.
struct Pass<'a> {
    host: &'a dyn Host,
    lock: &'a Lock,
    source: &'a str,
    config: &'a Config,
    primary: &'a PrimaryId,
    on_error: OnError,
    consent: &'a Consent,
    deadline: Deadline,
}

impl Pass<'_> {
    fn run(&self) -> Result<Applied, NodeError> {
        let Self { host, lock, source, config, primary, on_error, consent, deadline } = *self;
        let objects = inspect_objects(host, config);
        let plan = plan(host, &host.links()?, config, objects.clone(), primary)?;
        let primary = primary.clone().ok().flatten();
        if !consent.may_disturb(host) && (on_error == OnError::KeepWhatWorks || !any_error(&plan.findings)) {
            let network = pods::under_config(host, config, primary)?;
            consent.check(host, &[plan.disruptions(&network), each_link::disruptions(host, config)].concat())?;
        }
        let active = Some(Active::new(source, config, primary, objects));
        let terms =
            Terms { on_error, may_disturb: consent.may_disturb(host), reloads_networkd: true, active, deadline };
        Ok(each_link::excusing_restarts(host, lock, || run::apply(host, lock, &plan, terms)))
    }
}

/// Fails where [`revert`] would before it changes anything.
pub fn prepare_revert(host: &dyn Host, consent: &Consent) -> Result<Revert, NodeError> {
    host.check_privilege()?;
    let revert = Revert::prepare(host, &host.links()?).map_err(|finding| *finding)?;
    consent.check(host, &revert.disruptions).map(|()| revert)
}

pub fn revert(host: &dyn Host, consent: &Consent) -> Result<Restored, NodeError> {
    let lock = lock(host, Deadline::after(Config::default().timeout()))?;
    let restored = prepare_revert(host, consent)?.run(host, &lock)?;
    cni::start_or_stop_plugin(host);
    Ok(restored)
}

pub fn plan(
    host: &dyn Host,
    links: &[Link],
    config: &Config,
    objects: Objects,
    primary: &PrimaryId,
) -> Result<Plan, KernelError> {
    let mut plan = plan::plan(config, &observe(host, links, config, primary.clone().ok().flatten(), objects)?);
    if let Err(unknown) = primary {
        plan.report(Reason::NoInterface, *unknown.clone());
        plan.findings.rotate_right(1);
    }
    Ok(plan)
}

pub fn primary_for(host: &dyn Host, config: &Config, primary: &Primary, deadline: Deadline) -> PrimaryId {
    if_needed(config, || primary.get(host, deadline).map(|link| link.id).map_err(|unknown| unknown.clone().into()))
}

/// Only a config that goes by role needs it, and its being unknown matters as much as those rules do.
pub fn if_needed(config: &Config, primary: impl FnOnce() -> Result<LinkId, Box<Finding>>) -> PrimaryId {
    let by_role = || config.interfaces.iter().filter(|rule| rule.selector.role.is_some() && config.applies(rule));
    let Some(first) = by_role().next() else { return Ok(None) };
    let severity = Severity::of_failure(by_role().any(|rule| rule.is_required()));
    primary().map(Some).map_err(|unknown| unknown.graded(severity).at(&config.file, first.mark).into())
}

fn lock(host: &dyn Host, deadline: Deadline) -> Result<Lock, NodeError> {
    host.check_privilege()?;
    Ok(host.store().lock(deadline)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::FakeHost;
    use prejoin_core::testing::{OF_THE_AMI, ena};

    fn tune_without_frags(settings: &str, on_error: OnError) -> (Applied, u32) {
        let host = FakeHost { links: vec![ena(5, OF_THE_AMI, 4)].into(), ..FakeHost::default() };
        let config = Config::parse(&format!("interfaces: [{{match: {{driver: ena}}, {settings}}}]")).unwrap();
        let deadline = Deadline::after(config.timeout());
        let applied = tune(&host, "", &config, &Primary::default(), on_error, &Consent::new(false), deadline);
        (applied.unwrap(), host.state()[0].0)
    }

    #[test]
    fn a_driver_that_refuses_frags_gets_the_mtu_of_one_buffer_unless_the_rule_names_one() {
        for on_error in [OnError::Undo, OnError::KeepWhatWorks] {
            let (applied, mtu) = tune_without_frags("xdp: frags", on_error);
            assert!(applied.succeeded() && applied.xdp[0].proof.is_some() && mtu == 3498, "{applied:?}");
            assert!(applied.findings[0].message.contains("refuses frags, so its MTU is at most 3498"));

            let (applied, mtu) = tune_without_frags("xdp: frags, mtu: 9001", on_error);
            assert!(!applied.succeeded() && mtu == 9001, "{applied:?}");
            assert!(applied.findings[0].message.contains("its driver refuses frags on this kernel"));
        }
    }
}
