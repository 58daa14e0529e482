//! `status`: wanted against actual, from the planner's own diff. It needs neither root nor the daemon.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::apply::{Applied, DatedProof, Proofs};
use crate::config::{Repair, XdpMode};
use crate::cpus::CpuList;
use crate::daemon::ledger::{Ledger, since_boot};
use crate::daemon::policy::{Drift, Objection, Past, Situation};
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::link::{Driver, Program};
use crate::node::gate::{GateReport, GateResult, verdict};
use crate::node::serving::is_serving;
use crate::node::{Active, Node, NodeError};
use crate::plan::{Card, DropIn, LinkPlan, Plan, Step, XdpPlan};
use crate::setting::{Reading, Target, Value};
use crate::userdata::Loaded;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub in_sync: bool,
    pub source: Option<String>,
    pub serving: bool,
    pub daemon_running: bool,
    pub links: Vec<LinkStatus>,
    /// Those that are missing or out of date.
    pub drop_ins: Vec<DropIn>,
    pub gate: Option<GateReport>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStatus {
    pub name: String,
    pub driver: Driver,
    pub up: bool,
    /// Whether a rule governs it.
    pub managed: bool,
    pub in_sync: bool,
    pub settings: Vec<SettingStatus>,
    pub xdp: XdpStatus,
    pub counters: BTreeMap<String, u64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingStatus {
    pub setting: String,
    pub wanted: Value,
    pub actual: Option<Value>,
    /// Where an interrupt is delivered now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effective: Option<CpuList>,
    pub in_sync: bool,
    pub contested: bool,
    pub repairs: u64,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct XdpStatus {
    pub wanted: Option<XdpMode>,
    pub program: Option<Program>,
    pub last_proof: Option<DatedProof>,
    /// Whether a program or a proof covers the card as it is now.
    pub proved: bool,
}

#[derive(Debug, thiserror::Error)]
enum Remark {
    #[error("there is no active config: neither the gate nor `prejoin apply` has put one in force in this boot")]
    NoActiveConfig,
    #[error("the gate has not passed, and has put no config in force")]
    Untuned,
    #[error("the gate failed, and holds the join")]
    Held,
    #[error("networkd has no drop-in of prejoin's with the wanted MTU for {0}, and will set its own again")]
    NotPinned(String),
}

struct Reader<'a> {
    node: &'a Node,
    ledger: Ledger,
    proofs: Vec<DatedProof>,
    situation: Situation,
    findings: Vec<Finding>,
}

/// Against `loaded` if it is given, and else against the active config.
pub fn status(node: &Node, loaded: Option<Loaded>) -> Result<Status, NodeError> {
    let (source, repair, plan) = match (loaded, node.store.load::<Active>()) {
        (Some(loaded), _) => (Some(loaded.source), loaded.config.repair(), node.plan(&loaded.config)?),
        (None, active) => match active? {
            Some(Active { source, config, primary }) => {
                (Some(source), config.0.repair(), node.plan_with(&config.0, &Ok(primary))?)
            }
            None => (None, Repair::None, Plan::default()),
        },
    };
    let mut reader = Reader {
        node,
        ledger: Ledger::load(&node.store),
        proofs: Proofs::load(&node.store).proofs,
        situation: Situation { repair, is_new: false, cni_disagrees: false, is_serving: is_serving(&node.store) },
        findings: plan.findings.iter().filter(|finding| finding.severity != Severity::Note).cloned().collect(),
    };
    let mut links: Vec<_> = plan.links.iter().map(|link| reader.link(&link.card, Some(link))).collect();
    let is_other_card =
        |link: &crate::link::Link| link.hardware && plan.links.iter().all(|planned| planned.card.link.id != link.id);
    for link in node.machine.kernel.links_where(is_other_card)? {
        links.extend(node.machine.as_host().read_card(link.id.index, []).ok().map(|card| reader.link(&card, None)));
    }

    let Reader { mut findings, ledger, situation, .. } = reader;
    let gate = node.store.load().unwrap_or_else(|error| {
        findings.push(error.warning());
        None
    });
    if source.is_none() {
        let is_untuned = gate.as_ref().is_some_and(has_not_tuned);
        findings.push(if is_untuned { Remark::Untuned.error() } else { Remark::NoActiveConfig.warning() });
    }
    let in_sync = links.iter().all(|link| link.in_sync) && plan.drop_ins.is_empty() && !any_error(&findings);
    findings.extend(plan.drop_ins.iter().map(|drop_in| Remark::NotPinned(drop_in.network_file.clone()).warning()));
    findings.extend(verdict::is_held(&node.store).then(|| Remark::Held.error()));
    findings.sort_by_key(|finding| finding.severity);
    let daemon_running = ledger.daemon_is_running();
    Ok(Status {
        in_sync,
        source,
        serving: situation.is_serving,
        daemon_running,
        links,
        drop_ins: plan.drop_ins,
        gate,
        findings,
    })
}

/// With no config to compare with, the cards would otherwise pass for being as wanted.
fn has_not_tuned(gate: &GateReport) -> bool {
    gate.result != GateResult::Passed && !gate.apply.as_ref().is_some_and(Applied::succeeded)
}

impl Reader<'_> {
    fn link(&mut self, card: &Card, plan: Option<&LinkPlan>) -> LinkStatus {
        let link = &card.link;
        let steps = plan.map_or(&[][..], |plan| &plan.steps);
        let targets = plan.into_iter().flat_map(|plan| plan.targets.values().flatten());
        let xdp = plan.and_then(|plan| plan.xdp.as_ref());
        let mut counters = self.node.machine.kernel.ena_statistics(link);
        counters.retain(|name, _| {
            name.contains("allowance") || name.contains("reset") || ["tx_timeout", "wd_expired"].contains(&&**name)
        });
        LinkStatus {
            name: link.name.clone(),
            driver: link.driver.clone(),
            up: link.is_up(),
            managed: plan.is_some(),
            in_sync: plan.is_none_or(LinkPlan::is_in_sync),
            settings: targets.map(|target| self.setting(card, target, steps)).collect(),
            xdp: XdpStatus {
                wanted: xdp.map(|(mode, _)| *mode),
                program: link.program.clone(),
                last_proof: self.proofs.iter().rfind(|proof| proof.conditions.link == link.id).cloned(),
                proved: link.native_program().is_some()
                    || matches!(xdp, Some((_, XdpPlan::Proved))) && steps.iter().all(|step| !step.kind.limits_xdp()),
            },
            counters,
        }
    }

    fn setting(&mut self, card: &Card, target: &Target, steps: &[Step]) -> SettingStatus {
        let history = self.ledger.history(card.link.id, &target.setting);
        let past = if history.is_some_and(|history| history.is_backing_off(since_boot())) {
            Past::Contested
        } else {
            Past::Tuned
        };
        let change = steps.iter().flat_map(|step| &step.changes).find(|change| change.setting == target.setting);
        let drift = change.map(|change| Drift { change, objection: self.situation.objection_to(change, past) });
        let failure = history.and_then(|history| history.failure.clone()).filter(|_| drift.is_some());
        self.findings.extend(failure.clone().or(drift.as_ref().map(Explain::warning)));
        SettingStatus {
            setting: target.setting.clone(),
            wanted: target.value.clone(),
            actual: card.reading(&target.setting).map(|reading| reading.value.clone()),
            effective: card.reading(&target.setting).and_then(Reading::effective).cloned(),
            in_sync: drift.is_none(),
            contested: failure.is_none() && drift.is_some_and(|drift| drift.objection == Some(Objection::Contested)),
            repairs: history.map_or(0, |history| history.repairs),
        }
    }
}

impl Explain for Remark {
    fn fix(&self) -> String {
        match self {
            Self::NoActiveConfig => "run `prejoin apply`, or name a config to compare with, with -c",
            Self::Untuned => "see `journalctl -u prejoin`, mend the cause, and run `prejoin apply`",
            Self::Held => "see `journalctl -u prejoin`; `prejoin release` lets the node join all the same",
            Self::NotPinned(_) => "run `prejoin apply`, which reloads networkd",
        }
        .to_owned()
    }
}
