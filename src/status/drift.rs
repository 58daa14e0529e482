//! Which differences the daemon may repair.

use std::fmt;

use prejoin_core::config::{Config, Repair};
use prejoin_core::finding::Explain;
use prejoin_core::model::{Change, CniMode, Key, Link, PodNetwork};
use prejoin_core::plan::cni;

#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub repair: Repair,
    pub cni: CniMode,
    /// The link appeared moments ago, or has never been up, so nothing depends on it yet.
    pub is_new: bool,
    pub is_serving: bool,
    /// Whether the CNI has changed the MTU of another interface, and so gives pods its own.
    pub cni_disagrees: bool,
    /// See [`PodNetwork::floor_of`].
    pub mtu_floor: u32,
    /// What aws-node sets every interface to as it starts.
    pub eni_mtu: Option<u32>,
}

/// What is known of one setting's past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Past {
    /// It has not yet had its wanted value, so setting it is no repair.
    Untuned,
    Tuned,
    Contested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objection {
    RepairIsOff,
    WouldRestartQueues,
    /// Lowering the MTU behind the CNI's back would leave pods with a larger one than the interface's.
    BelongsToCni,
    /// Pods have this larger MTU, or are being given it.
    WouldCutOffPods(u32),
    Contested,
}

/// A setting that differs, and why the daemon leaves it so.
#[derive(Debug)]
pub struct Drift<'a> {
    pub change: &'a Change,
    pub objection: Option<Objection>,
    pub cni: CniMode,
}

impl Situation {
    pub fn new(config: Option<&Config>, is_serving: bool) -> Self {
        let repair = config.map_or(Repair::None, Config::repair);
        let cni = config.map_or(CniMode::Tell, Config::cni);
        Self {
            repair,
            cni,
            is_new: false,
            is_serving,
            cni_disagrees: false,
            mtu_floor: 0,
            eni_mtu: None,
        }
    }

    pub fn among(self, network: &PodNetwork, link: &Link) -> Self {
        let eni_mtu = network.cni_mtus().map(|mtus| mtus.eni_mtu);
        Self {
            mtu_floor: network.floor_of(link).unwrap_or(0),
            eni_mtu,
            ..self
        }
    }

    pub fn objection_to(self, change: &Change, past: Past) -> Option<Objection> {
        let is_first_tuning = self.is_new && past == Past::Untuned;
        if self.would_cut_off_pods(change) {
            Some(Objection::WouldCutOffPods(self.mtu_floor))
        } else if self.repair == Repair::None && !is_first_tuning {
            Some(Objection::RepairIsOff)
        } else if past == Past::Contested {
            Some(Objection::Contested)
        } else if (self.may_disturb() && !self.is_overruled(change, past))
            || self.raises_the_cnis_mtu(change)
        {
            None
        } else if change.setting == Key::Mtu {
            Some(Objection::BelongsToCni)
        } else if change.restarts_queues {
            Some(Objection::WouldRestartQueues)
        } else {
            None
        }
    }

    pub fn may_reload_networkd(self) -> bool {
        self.is_new || self.repair != Repair::None && self.may_disturb()
    }

    fn would_cut_off_pods(self, change: &Change) -> bool {
        mtus_of(change).is_some_and(|(from, to)| to < from && to < self.mtu_floor)
    }

    /// aws-node gives all interfaces one MTU, where the config may want a larger one for some. That harms no pod.
    fn raises_the_cnis_mtu(self, change: &Change) -> bool {
        mtus_of(change).is_some_and(|(from, to)| to > from && self.eni_mtu == Some(from))
    }

    /// The VPC CNI sets the primary's MTU at its start, and each later interface's just after attaching it.
    fn is_overruled(self, change: &Change, past: Past) -> bool {
        self.cni_disagrees
            && self.repair == Repair::Safe
            && change.setting == Key::Mtu
            && past == Past::Tuned
    }

    fn may_disturb(self) -> bool {
        self.is_new || !self.is_serving || self.repair == Repair::All
    }
}

/// Before and after, if it is a change of the MTU.
fn mtus_of(change: &Change) -> Option<(u32, u32)> {
    change
        .from
        .number()
        .zip(change.to.number())
        .filter(|_| change.setting == Key::Mtu)
}

impl fmt::Display for Drift<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Change {
            link,
            setting,
            from,
            to,
            ..
        } = self.change;
        write!(f, "{setting} on {link} is {from}, not {to}")?;
        f.write_str(match self.objection {
            None => "",
            Some(Objection::WouldCutOffPods(mtu)) => {
                return write!(f, ", and stays so, because the CNI has given pods MTU {mtu}");
            }
            Some(Objection::RepairIsOff) => ", and the config says `repair: none`",
            Some(Objection::WouldRestartQueues) => {
                ", and a repair would restart the queues of a serving node, which may have pods"
            }
            Some(Objection::BelongsToCni) => {
                "; most likely the CNI set it, and changing it back would leave pods with another MTU"
            }
            Some(Objection::Contested) => {
                ", and is contested: something keeps changing it, so repairs stopped after three in ten minutes"
            }
        })
    }
}

impl Explain for Drift<'_> {
    fn fix(&self) -> String {
        match (self.objection, mtus_of(self.change)) {
            (Some(Objection::BelongsToCni | Objection::WouldCutOffPods(_)), Some((_, mtu))) => {
                cni::remedy(self.cni, mtu)
            }
            (Some(Objection::Contested), _) => {
                "stop whatever keeps changing it, or leave it out of the config".to_owned()
            }
            (Some(Objection::WouldRestartQueues), _) => {
                "run `prejoin apply --allow-disruption`, or set `repair: all`".to_owned()
            }
            _ => "run `prejoin apply`".to_owned(),
        }
    }
}
