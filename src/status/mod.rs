//! The one report on a node: wanted against actual, from the planner's own diff. It needs neither root nor the daemon.

mod cni;
mod drift;
mod links;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, Severity, add_new, any_error};
use prejoin_core::model::{CniStatus, GateReport, Link, NodeReport, PodNetwork, Readiness, Reason};
use prejoin_core::plan::{Active, Audience, Detach, GateRun, HookRuns, NodeFacts, Plan};
use prejoin_core::source::Loaded;

use self::cni::{check_cni, cni_status, plugin_trouble};
pub use self::drift::{Drift, Objection, Past, Situation};
use self::links::LinkReader;
use crate::apply::{
    Host, Machine, Mode, Pass, Primary, Purpose, Wanted, changed_objects, is_serving,
};
use crate::pods::Cni;
use crate::state::{LinkRecords, RepairHistory, State};
use crate::system::is_running;

/// The records that a report rests on, beside those of the links.
struct Records {
    active: Option<Active>,
    gate: Option<GateRun>,
    history: RepairHistory,
    hook_runs: HookRuns,
    of_links: LinkRecords,
    /// With any of these the node is not ready.
    unreadable: Vec<Finding>,
}

/// What is left to do for the active config.
#[derive(Default)]
struct InForce {
    plan: Plan,
    cni: Cni,
    cni_status: Option<CniStatus>,
}

/// With `other`, the links are compared with that config. Readiness is always that of the config in force.
pub fn status(machine: &Machine, other: Option<&Loaded>, audience: Audience) -> Result<NodeReport> {
    let links = machine.kernel.links()?;
    let records = Records::read(&machine.state);
    let changed = records
        .active
        .as_ref()
        .map(changed_objects)
        .unwrap_or_default();
    let other = other.map(|loaded| {
        Wanted::new(
            machine,
            loaded,
            &Primary::default(),
            Purpose::Look,
            Deadline::after(loaded.config.timeout()),
        )
    });
    let mut compared = None;
    if let Some(wanted) = &other {
        compared = Some(Pass::plan(machine, Mode::Manual, wanted, &records.of_links, &links)?.plan);
    }
    let mut report = report(
        machine,
        &links,
        is_serving(&machine.state),
        audience,
        records,
        other.as_ref().zip(compared.as_ref()),
    );
    report.findings.extend(changed);
    Ok(report)
}

/// `links` must include every hardware link, and every link that a rule governs. It cannot fail: what cannot be read
/// is a reason for not being ready.
pub fn report_on(
    machine: &Machine,
    links: &[Link],
    is_serving: bool,
    audience: Audience,
) -> NodeReport {
    report(
        machine,
        links,
        is_serving,
        audience,
        Records::read(&machine.state),
        None,
    )
}

fn report(
    machine: &Machine,
    links: &[Link],
    serving: bool,
    audience: Audience,
    mut records: Records,
    other: Option<(&Wanted, &Plan)>,
) -> NodeReport {
    let in_force = records
        .active
        .as_ref()
        .map(|active| Wanted::in_force(active, &records.of_links));
    let planned = match records.active.as_ref().zip(in_force.as_ref()) {
        Some((active, wanted)) => plan_in_force(machine, links, active, wanted, &records.of_links),
        // A `revert` can leave a reload owed, and no config.
        None => Ok(InForce {
            plan: Plan::of_owed_reloads(&machine.network_files(&[])),
            ..InForce::default()
        }),
    };
    let has_read_pods = planned.is_ok();
    let InForce {
        plan,
        cni,
        cni_status,
    } = or_empty(planned, &mut records.unreadable);
    let Records {
        active,
        gate,
        history,
        hook_runs,
        of_links,
        unreadable,
    } = &records;
    let facts = NodeFacts {
        active: active.as_ref(),
        plan: &plan,
        gate: gate.as_ref(),
        hook_runs,
        audience,
    };
    let readiness = match unreadable.first() {
        Some(error) => Readiness::not(Reason::StateUnreadable, &error.message),
        None => facts.readiness(),
    };

    let (wanted, shown) = other.map_or((in_force.as_ref(), &plan), |(wanted, plan)| {
        (Some(wanted), plan)
    });
    let mut findings = shown.findings.clone();
    findings.retain(|finding| finding.severity != Severity::Note);
    if other.is_none() {
        add_new(&mut findings, unreadable.iter().cloned());
        if active.is_none() && unreadable.is_empty() {
            findings.push(without_a_config(&readiness));
        }
    }
    let reader = LinkReader {
        kernel: &machine.kernel,
        facts,
        history,
        proofs: of_links.known_proofs(),
        situation: Situation::new(wanted.map(|wanted| &wanted.config), serving),
        network: &cni.network,
    };
    let program_hash = of_links
        .programs
        .as_ref()
        .ok()
        .and_then(|pinned| pinned.hash_of_those_on(links));
    let links = reader.read_all(links, shown, &mut findings);
    let differs = shown.changes().next().is_some() || !shown.drop_ins.is_empty();
    let in_sync = links.iter().all(|link| link.in_sync) && !differs && !any_error(&findings);

    findings.extend(shown.detaches.iter().map(Detach::left_over));
    findings.extend(shown.drop_ins.iter().map(NodeFacts::unpinned));
    if other.is_none() {
        findings.extend(facts.unmet_hooks().into_iter().map(|(_, finding)| finding));
    }
    findings.extend(
        cni_status
            .as_ref()
            .and_then(|status| plugin_trouble(&cni, status, serving)),
    );
    let held = !serving && machine.state.is_held();
    if held {
        findings.push(join_is_held());
    }
    findings.sort_by_key(|finding| finding.severity);
    NodeReport {
        has_failed: differs || any_error(&findings),
        readiness,
        awaits_only_hooks: unreadable.is_empty() && facts.awaits_only_hooks(),
        in_sync,
        source: wanted.map(|wanted| wanted.source.clone()),
        config_hash: active.as_ref().map(|active| active.fingerprint.clone()),
        program_hash,
        publish: records.publish(),
        serving,
        held,
        daemon_running: is_running(history.pid, "daemon"),
        cni: cni_status,
        pod_network: has_read_pods.then_some(cni.network),
        links,
        drop_ins: shown.drop_ins.clone(),
        gate: gate.as_ref().map(|GateRun { report, .. }| GateReport {
            verdict: machine.state.verdict_in_effect(report.verdict),
            ..report.clone()
        }),
        findings,
    }
}

impl Records {
    fn read(state: &State) -> Self {
        let mut unreadable = Vec::new();
        let active = or_empty(state.find(), &mut unreadable);
        let gate = or_empty(state.last_gate(), &mut unreadable);
        let history = or_empty(state.read(), &mut unreadable);
        unreadable.extend(state.find::<PodNetwork>().err());
        let of_links = state.link_records();
        unreadable.extend(of_links.errors());
        Self {
            active,
            gate,
            history,
            hook_runs: of_links.hook_runs.clone().unwrap_or_default(),
            of_links,
            unreadable,
        }
    }

    /// What the active config says of it, or else the one that the gate could not put in force.
    fn publish(&self) -> Option<bool> {
        match (&self.active, &self.gate) {
            (Some(active), _) => Some(active.config.0.publishes()),
            (None, Some(gate)) if gate.report.publish => Some(true),
            _ => None,
        }
    }
}

fn or_empty<T: Default>(read: Result<T>, unreadable: &mut Vec<Finding>) -> T {
    match read {
        Ok(record) => record,
        Err(error) => {
            unreadable.push(error);
            T::default()
        }
    }
}

fn plan_in_force(
    machine: &Machine,
    links: &[Link],
    active: &Active,
    wanted: &Wanted,
    records: &LinkRecords,
) -> Result<InForce> {
    let mode = wanted.config.cni();
    let mut plan = Pass::plan(machine, Mode::Manual, wanted, records, links)?.plan;
    let cni = Cni::read(&machine.kernel, &machine.state, active)?;
    check_cni(&cni, mode, &mut plan);
    Ok(InForce {
        cni_status: cni_status(&cni, mode, machine.state.read()?),
        plan,
        cni,
    })
}

fn without_a_config(
    Readiness {
        reason, message, ..
    }: &Readiness,
) -> Finding {
    if *reason == Some(Reason::NoConfig) {
        Finding::warning(
            message,
            "run `prejoin apply`, or name a config to compare with, with -c",
        )
    } else {
        Finding::error(
            message,
            "see `journalctl -u prejoin`, fix the cause, and run `prejoin apply`",
        )
    }
}

fn join_is_held() -> Finding {
    Finding::error(
        "the gate failed, and holds the join: kubelet will not start",
        "see `journalctl -u prejoin`; `prejoin release` lets the node join anyway",
    )
}
