//! The one report on a node, from which `status`, the metrics, hooks and the Node all take their answer.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    CheckResults, CniStatus, CpuList, Driver, DropIn, GateReport, HookName, Key, LinkId,
    PodNetwork, Program, Proof, Value, XdpMode, keywords,
};
use crate::finding::Finding;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Readiness {
    pub ready: bool,
    pub reason: Option<Reason>,
    pub message: String,
}

keywords!(
    /// Why a node is not ready. Programs match on these words. Of several, the first is given.
    Reason, "a reason" {
        StateUnreadable = "StateUnreadable",
        InvalidConfig = "InvalidConfig",
        GateRunning = "GateRunning",
        GateFailed = "GateFailed",
        NoConfig = "NoConfig",
        NoInterface = "NoInterface",
        PodMtuTooLarge = "PodMtuTooLarge",
        CniMtuDiffers = "CniMtuDiffers",
        SettingRefused = "SettingRefused",
        ReloadOwed = "ReloadOwed",
        SettingDrifted = "SettingDrifted",
        MtuNotPinned = "MtuNotPinned",
        ProgramMissing = "ProgramMissing",
        XdpRefused = "XdpRefused",
        CheckFailed = "CheckFailed",
        HookFailed = "HookFailed",
        NotWatched = "NotWatched",
    }
);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_excessive_bools, reason = "each is a field of the JSON")]
pub struct NodeReport {
    #[serde(flatten)]
    pub readiness: Readiness,
    /// Whether all that is missing is hooks which are running or due.
    #[serde(skip)]
    pub awaits_only_hooks: bool,
    pub in_sync: bool,
    pub source: Option<String>,
    /// The fingerprint of the config in force.
    pub config_hash: Option<String>,
    /// The short hash of each program of the operator's that runs on an interface, joined by `_`.
    pub program_hash: Option<String>,
    /// What that config says of `publish`, or else the one that the gate could not put in force.
    pub publish: Option<bool>,
    pub serving: bool,
    /// Whether the gate keeps nodeadm-run from starting.
    pub held: bool,
    pub daemon_running: bool,
    /// Only where the config needs a lower MTU of the CNI, or aws-node has run.
    pub cni: Option<CniStatus>,
    /// `None` if it could not be read.
    #[serde(skip)]
    pub pod_network: Option<PodNetwork>,
    pub links: Vec<LinkStatus>,
    /// Those that are missing or out of date, or that networkd has yet to read.
    pub drop_ins: Vec<DropIn>,
    pub gate: Option<GateReport>,
    pub findings: Vec<Finding>,
    /// Whether there is an error, or anything differs. Every reason but `NoConfig` is one of the two.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LinkStatus {
    #[serde(skip)]
    pub id: LinkId,
    pub name: String,
    pub driver: Driver,
    pub up: bool,
    /// Whether a rule governs it.
    pub managed: bool,
    pub in_sync: bool,
    pub settings: Vec<SettingStatus>,
    pub xdp: XdpStatus,
    pub counters: BTreeMap<String, u64>,
    /// Whether each `eachLink` hook that has run for it succeeded the last time.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub hooks: BTreeMap<HookName, bool>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SettingStatus {
    pub setting: Key,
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
    pub last_proof: Option<Proof>,
    /// Whether a program or a proof covers the link as it is now.
    pub proved: bool,
    /// Whether a probe that was due did not attach, and no later `apply` or gate has proved XDP.
    pub refused: bool,
    /// Those that the rule names, under the conditions that the link has now.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: CheckResults,
}

impl Readiness {
    pub fn ready() -> Self {
        Self {
            ready: true,
            reason: None,
            message: "every required rule holds".to_owned(),
        }
    }

    pub fn ready_without_rules() -> Self {
        Self {
            message: "no rule governs any interface of this node".to_owned(),
            ..Self::ready()
        }
    }

    /// What others must go by while no daemon confirms its report.
    pub fn not_watched() -> Self {
        let message = "prejoin's daemon has not confirmed its report lately: it is stopped or hangs, or cannot write to /run";
        Self::not(Reason::NotWatched, message)
    }

    pub fn not(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            ready: false,
            reason: Some(reason),
            message: message.into(),
        }
    }
}
