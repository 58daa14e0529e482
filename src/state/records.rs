//! Every record: its file, its version and who may read it.

use std::time::Duration;

use prejoin_core::model::{
    AwsNode, Driver, GateReport, HookName, Mac, PluginState, PodNetwork, Publication, Readiness,
    Values,
};
use prejoin_core::plan::{Active, HookRuns, SavedConfig};
use serde::{Deserialize, Serialize};

use super::history::RepairHistory;
use super::originals::Originals;
use super::programs::{PinnedPrograms, UndoneUpdates};
use super::proofs::Proofs;
use super::store::{PRIVATE, PUBLIC, Record};
use crate::system::{is_running, since_boot};

macro_rules! records {
    ($($record:ty: $file:literal, $version:literal, $mode:ident $(, $fix:literal)?;)+) => {$(
        impl Record for $record {
            const FILE: &str = $file;
            const VERSION: u32 = $version;
            const MODE: u32 = $mode;
            $(const FIX_IF_DAMAGED: &str = $fix;)?
        }
    )+};
}

records! {
    Active: "active.json", 1, PUBLIC;
    HookTexts: "link-hooks.json", 1, PRIVATE;
    Originals: "originals.json", 1, PUBLIC,
        "reboot the node, which clears it; or remove the file, after which `prejoin revert` puts nothing back";
    Proofs: "proofs.json", 1, PUBLIC;
    WithoutFrags: "without-frags.json", 1, PUBLIC;
    PinnedPrograms: "programs.json", 1, PUBLIC,
        "reboot the node; or remove the file and /sys/fs/bpf/prejoin, which detaches the program and drops its maps, \
         and run `prejoin apply`";
    HookRuns: "link-hook-runs.json", 1, PUBLIC;
    GateReport: "gate.json", 1, PUBLIC, "run `prejoin gate`, or reboot the node";
    GateConfig: "gate-config.json", 1, PRIVATE;
    LinksReport: "links.json", 1, PUBLIC;
    RepairHistory: "daemon.json", 1, PUBLIC;
    PodNetwork: "pods.json", 1, PUBLIC;
    PluginRecord: "nri.json", 1, PUBLIC, "remove the file, and run `systemctl try-restart prejoin-nri`";
    ToPublish: "publish.json", 1, PUBLIC;
    UndoneUpdates: "undone-updates.json", 1, PUBLIC, "remove the file";
    DoneOnce: "once.json", 1, PUBLIC, "restore the file, or remove it to have every `once` hook run again";
}

/// The config in force with its `eachLink` hooks, whose text may have secrets.
#[derive(Serialize, Deserialize)]
pub struct HookTexts {
    pub config: SavedConfig,
    /// Only while a commit is under way, or after one that did not finish.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<SavedConfig>,
}

/// The drivers that have refused frags in this boot. Only an attach tells: AWS's driver claims frags in its
/// `xdp_features` even where it was built without them, as it is on Linux 6.18.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WithoutFrags {
    pub drivers: Vec<Driver>,
}

/// The config that the gate ran with, for the hooks that come later.
#[derive(Serialize, Deserialize)]
pub struct GateConfig {
    pub config: SavedConfig,
}

/// What hooks are told.
#[derive(Debug, Serialize, Deserialize)]
pub struct LinksReport {
    #[serde(flatten)]
    pub readiness: Readiness,
    pub links: Vec<ReportedLink>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ReportedLink {
    pub name: String,
    pub index: u32,
    pub mac: Option<Mac>,
    pub driver: Driver,
    pub primary: bool,
    /// Whether a rule governs it.
    pub managed: bool,
    pub up: bool,
    pub settings: Values,
}

/// What the NRI plugin has seen and done.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginRecord {
    pub pid: u32,
    pub is_connected: bool,
    pub aws_node: Option<AwsNode>,
    /// The MTU that it gave that container.
    pub told: Option<u32>,
}

/// What the Node is to show. The daemon writes it every few seconds, which is how others know that it is at work.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ToPublish {
    /// `None` takes away what the Node has of prejoin's.
    pub publication: Option<Publication>,
    /// Since boot.
    #[serde(default)]
    confirmed: Option<Duration>,
}

/// Keyed by instance, so that an image made from a node does not carry its markers to others.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DoneOnce {
    pub instance: String,
    pub hooks: Vec<HookName>,
}

impl ToPublish {
    pub const CONFIRMED_EVERY: Duration = Duration::from_secs(5);
    /// Longer than a restart or an upgrade of the daemon takes.
    pub const TRUSTED_FOR: Duration = Duration::from_secs(20);

    pub fn confirmed_now(publication: Option<Publication>) -> Self {
        Self {
            publication,
            confirmed: Some(since_boot()),
        }
    }

    pub fn was_ever_confirmed(&self) -> bool {
        self.confirmed.is_some()
    }

    pub fn is_confirmed_within(&self, time: Duration) -> bool {
        self.confirmed
            .is_some_and(|confirmed| since_boot() < confirmed + time)
    }
}

impl PluginRecord {
    pub fn state(&self) -> PluginState {
        if !is_running(self.pid, "nri") {
            PluginState::Stopped
        } else if self.is_connected {
            PluginState::Connected
        } else {
            PluginState::Disconnected
        }
    }
}
