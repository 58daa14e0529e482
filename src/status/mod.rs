//! The one report on a node: wanted against actual, from the planner's own diff. It needs neither root nor the daemon.

mod drift;
mod evidence;

use prejoin_core::deadline::Deadline;
use prejoin_core::driver::ena::Counter;
use prejoin_core::finding::{Explain, Finding, Severity, any_error};
use prejoin_core::model::{
    Link, LinkStatus, NodeReport, PodNetwork, Proof, Readiness, Reading, Reason, SettingStatus, Target, XdpStatus,
};
use prejoin_core::plan::{Active, LinkPlan, NodeFacts, Plan};
use prejoin_core::source::Loaded;

pub use self::drift::{Drift, Objection, Past, Situation};
pub use self::evidence::explain_this_node;
use crate::apply::{self, Host, NodeError, Primary, Proofs, instance, is_serving, tune, with_program_name};
use crate::hooks::each_link;
use crate::kernel::KernelError;
use crate::pods::Cni;
use crate::state::{Record, RepairHistory, Repairable, verdict};

impl Record for RepairHistory {
    const FILE: &str = "daemon.json";
}

/// What the one who asks already knows.
#[derive(Debug, Default)]
pub struct Known {
    /// They must include every hardware link, and every link that a rule governs.
    pub links: Vec<Link>,
    pub history: RepairHistory,
    pub is_serving: bool,
}

/// One that is damaged costs only its counts.
pub fn repair_history(host: &dyn Host) -> RepairHistory {
    host.store().load().ok().flatten().unwrap_or_default()
}

/// With `other`, the links are compared with that config. Readiness is always that of the config in force.
pub fn status(host: &dyn Host, other: Option<&Loaded>) -> Result<NodeReport, NodeError> {
    let known = Known { links: host.links()?, history: repair_history(host), is_serving: is_serving(host) };
    let other = other.map(|loaded @ Loaded { config, .. }| {
        let deadline = Deadline::after(config.timeout());
        let config = &instance::for_this_node(host, config, deadline);
        let primary = tune::primary_for(host, config, &Primary::default(), deadline);
        tune::plan(host, &known.links, config, apply::inspect_objects(host, config), &primary)
            .map(|plan| (loaded, plan))
    });
    let mut report = report(host, &known, other.transpose()?.as_ref());
    let active = host.store().load().ok().flatten();
    report.findings.extend(active.iter().flat_map(|active| apply::changed_objects(host, active)));
    Ok(report)
}

/// It cannot fail: what cannot be read is a reason for not being ready.
pub fn report(host: &dyn Host, known: &Known, other: Option<&(&Loaded, Plan)>) -> NodeReport {
    let (mut findings, mut unreadable) = (Vec::new(), None);
    let active = host.store().load::<Active>().map_err(|error| unreadable = Some(error.error())).unwrap_or_default();
    let plan = active.as_ref().map(|active| plan_for(host, &known.links, active)).transpose();
    let plan = plan.map_err(|error| unreadable = Some(error.error())).unwrap_or_default();
    // A `revert` can leave a reload owed, and no config.
    let (plan, cni) = plan.unwrap_or_else(|| (Plan::of_owed_reloads(&host.network_files(&[])), Cni::default()));
    let gate = verdict::last_gate(host).unwrap_or_else(|error| {
        // Only the gate's report says how the hooks went.
        match active.as_ref().map(|active| &active.required_hooks) {
            Some(hooks) if !hooks.is_empty() => unreadable = Some(error.error()),
            _ => findings.push(error.warning()),
        }
        None
    });
    let hook_runs = &each_link::runs(host);
    let facts = NodeFacts { active: active.as_ref(), plan: &plan, gate: gate.as_ref(), hook_runs };
    let readiness = unreadable
        .as_ref()
        .map_or_else(|| facts.readiness(), |error| Readiness::not(Reason::StateUnreadable, &error.message));

    let (source, config, shown) = match (other, &active) {
        (Some((loaded, plan)), _) => (Some(&loaded.source), Some(&loaded.config), plan),
        (None, Some(active)) => (Some(&active.source), Some(&active.config.0), &plan),
        (None, None) => (None, None, &plan),
    };
    findings.extend(shown.findings.iter().filter(|finding| finding.severity != Severity::Note).cloned());
    if other.is_none() {
        findings.extend(unreadable.or_else(|| source.is_none().then(|| without_a_config(&readiness))));
    }
    let situation = Situation::new(config, known.is_serving);
    let proofs = Proofs::load(host.store()).proofs;
    let mut reader = Reader { host, facts, known, proofs, situation, network: &cni.network, findings };
    let mut links: Vec<_> = shown.links.iter().map(|plan| reader.link(plan.link(), Some(plan))).collect();
    let unmanaged = known.links.iter().filter(|link| link.hardware && shown.link(link.id).is_none());
    links.extend(unmanaged.map(|link| reader.link(&with_program_name(host, link.clone()), None)));

    let mut findings = reader.findings;
    let differs = shown.changes().next().is_some() || !shown.drop_ins.is_empty();
    let in_sync = links.iter().all(|link| link.in_sync) && !differs && !any_error(&findings);
    findings.extend(shown.drop_ins.iter().map(NodeFacts::unpinned));
    findings.extend(facts.failed_hooks().filter(|_| other.is_none()));
    let cni_status = active.as_ref().and_then(|active| cni.status(host, active.config.0.cni()));
    findings.extend(cni_status.as_ref().and_then(|status| cni.plugin_trouble(status, known.is_serving)));
    let held = !known.is_serving && verdict::is_held(host);
    let release = "see `journalctl -u prejoin`; `prejoin release` lets the node join anyway";
    findings
        .extend(held.then(|| Finding::error("the gate failed, and holds the join: kubelet will not start", release)));
    findings.sort_by_key(|finding| finding.severity);
    let mut gate = gate.map(|run| run.report);
    if let Some(gate) = &mut gate {
        gate.verdict = verdict::in_effect(host, gate.verdict);
    }
    NodeReport {
        has_failed: differs || any_error(&findings),
        readiness,
        in_sync,
        source: source.cloned(),
        config_hash: active.as_ref().map(|active| active.fingerprint.clone()),
        publish: active
            .as_ref()
            .map(|active| active.config.0.publishes())
            .or(gate.as_ref().and_then(|gate| gate.publish.then_some(true))),
        serving: known.is_serving,
        held,
        daemon_running: host.is_running(known.history.pid, "daemon"),
        cni: cni_status,
        pod_network: cni.network,
        links,
        drop_ins: shown.drop_ins.clone(),
        gate,
        findings,
    }
}

fn plan_for(host: &dyn Host, links: &[Link], active: &Active) -> Result<(Plan, Cni), KernelError> {
    let config = &active.config.0;
    let unknown =
        Finding::error("the primary interface was not known when the config was applied", "run `prejoin apply`");
    let primary = tune::if_needed(config, || active.primary.ok_or(unknown.into()));
    let mut plan = tune::plan(host, links, config, apply::objects_in_force(host, active), &primary)?;
    let cni = Cni::read(host, active)?;
    cni.check(config.cni(), &mut plan);
    Ok((plan, cni))
}

fn without_a_config(Readiness { reason, message, .. }: &Readiness) -> Finding {
    if *reason == Some(Reason::NoConfig) {
        Finding::warning(message, "run `prejoin apply`, or name a config to compare with, with -c")
    } else {
        Finding::error(message, "see `journalctl -u prejoin`, fix the cause, and run `prejoin apply`")
    }
}

struct Reader<'a> {
    host: &'a dyn Host,
    facts: NodeFacts<'a>,
    known: &'a Known,
    proofs: Vec<Proof>,
    situation: Situation,
    network: &'a PodNetwork,
    findings: Vec<Finding>,
}

impl Reader<'_> {
    fn link(&mut self, link: &Link, plan: Option<&LinkPlan>) -> LinkStatus {
        let refusal = plan.and_then(|plan| self.facts.refusal(plan));
        let refused = refusal.is_some() || plan.is_some_and(LinkPlan::is_xdp_impossible);
        let failed_check = plan.and_then(LinkPlan::failed_check);
        let is_sound = !refused && failed_check.is_none();
        self.findings.extend(refusal.into_iter().chain(failed_check));
        let targets =
            plan.into_iter().flat_map(|plan| plan.targets.values().flatten().map(move |target| (plan, target)));
        let NodeFacts { active, hook_runs, .. } = self.facts;
        let hooks = active.into_iter().flat_map(|active| hook_runs.outcomes(active, link));
        LinkStatus {
            id: link.id,
            name: link.name.clone(),
            driver: link.driver.clone(),
            up: link.is_up(),
            managed: plan.is_some(),
            in_sync: is_sound && plan.is_none_or(|plan| plan.steps.is_empty() && !plan.is_refused()),
            settings: targets.map(|(plan, target)| self.setting(plan, target)).collect(),
            xdp: XdpStatus {
                wanted: plan.and_then(|plan| Some(plan.xdp.as_ref()?.0)),
                program: link.program.clone(),
                last_proof: self.proofs.iter().rfind(|proof| proof.conditions.link == link.id).cloned(),
                proved: link.native_program().is_some() || plan.is_some_and(|plan| plan.is_proved),
                refused,
                checks: plan.map(|plan| plan.check_results.clone()).unwrap_or_default(),
            },
            counters: self.host.counters(link).into_iter().filter(|(name, _)| Counter::named(name).is_some()).collect(),
            hooks: hooks.map(|(hook, has_succeeded)| (hook.name.clone(), has_succeeded)).collect(),
        }
    }

    fn setting(&mut self, plan: &LinkPlan, Target { setting, value, .. }: &Target) -> SettingStatus {
        let attempts =
            self.known.history.of_link(plan.link().id).and_then(|link| link.settings.get(&Repairable::from(setting)));
        let is_backing_off = attempts.is_some_and(|attempts| attempts.is_backing_off(self.host.since_boot()));
        let past = if is_backing_off { Past::Contested } else { Past::Tuned };
        let change = plan.changes().find(|change| change.setting == *setting);
        let situation = self.situation.among(self.network, plan.link());
        let drift =
            change.map(|change| Drift { change, objection: situation.objection_to(change, past), cni: situation.cni });
        let failure = attempts.and_then(|attempts| attempts.failure.clone()).filter(|_| drift.is_some());
        self.findings.extend(failure.clone().or(drift.as_ref().map(Explain::warning)));
        let reading = plan.observed.reading(setting);
        SettingStatus {
            setting: setting.clone(),
            wanted: value.clone(),
            actual: reading.map(|reading| reading.value.clone()),
            effective: reading.and_then(Reading::effective).cloned(),
            in_sync: drift.is_none(),
            contested: failure.is_none() && drift.is_some_and(|drift| drift.objection == Some(Objection::Contested)),
            repairs: attempts.map_or(0, |attempts| attempts.repairs),
        }
    }
}
