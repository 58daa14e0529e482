//! What is known of XDP on one link. Its JSON is part of the interface.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{
    Check, CheckResult, CheckResults, Driver, Key, Kind, LinkId, ObjectReport, Observation,
    ObservedLink, Peer, Program, Values, XdpMode,
};

/// All that decides whether a link takes a program. While a probe's conditions hold, it need not attach again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Conditions {
    pub link: LinkId,
    pub driver: Driver,
    pub mode: XdpMode,
    pub values: Values,
    pub peer: Option<Peer>,
}

/// A probe that attached.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proof {
    pub at: String,
    pub conditions: Conditions,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: CheckResults,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct XdpReport {
    pub link: String,
    pub mode: XdpMode,
    /// How it is known that the link takes such a program. `None` if it is not.
    pub proof: Option<Evidence>,
    /// Whether the probe attached in this run.
    pub attached: bool,
    pub saw_traffic: bool,
    #[serde(flatten)]
    pub traffic: Traffic,
    /// The other program that is attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
    /// Every check, if any was asked for.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub checks: CheckResults,
    /// Of the checks that this run set out to make.
    #[serde(skip)]
    pub observations: BTreeMap<Check, Observation>,
    /// Set where the operator's program was tried in place of the probe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectReport>,
    #[serde(flatten)]
    pub growth: Option<Growth>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Probe,
    EarlierProbe,
    OtherProgram,
    /// The rule's `program` is attached.
    Program,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// The gateway or neighbour that was asked for a reply.
    pub asked: Option<IpAddr>,
    pub replied: bool,
    /// Only the queues that saw a packet.
    pub queues: Vec<QueueCount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueCount {
    pub queue: u32,
    pub packets: u64,
    pub bytes: u64,
    pub largest_frame: u64,
    /// Those that an action on a port dropped or reflected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matched: Option<u64>,
    #[serde(flatten)]
    pub rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rate {
    pub packets_per_second: f64,
    pub bits_per_second: f64,
}

/// How much the driver's counters grew while traffic was counted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Growth {
    pub seconds: f64,
    /// Packets that EC2 queued or dropped, by allowance. Only ENA has these.
    pub allowances_exceeded: BTreeMap<String, u64>,
    /// What XDP did, where the program is not the probe.
    pub driver_counters: BTreeMap<String, u64>,
}

impl Conditions {
    pub fn of(observed: &ObservedLink, mode: XdpMode) -> Self {
        let ObservedLink { link, peer, .. } = observed;
        let values = Kind::LIMITING_XDP
            .into_iter()
            .flat_map(|kind| observed.values(kind))
            .collect();
        Self {
            link: link.id,
            driver: link.driver.clone(),
            mode,
            values,
            peer: peer.clone(),
        }
    }

    /// Whether `other` are the same, but for an MTU that is no larger.
    pub fn cover(&self, other: &Self) -> bool {
        let mut lowered = self.clone();
        if let (Some(own), Some(others)) = (
            lowered.values.get_mut(&Key::Mtu),
            other.values.get(&Key::Mtu),
        ) && others.number() < own.number()
        {
            *own = others.clone();
        }
        lowered == *other
    }
}

impl Traffic {
    pub fn packets(&self) -> u64 {
        self.queues.iter().map(|queue| queue.packets).sum()
    }

    /// Gives each queue its rate in the `seconds` since `earlier`.
    pub fn with_rates(mut self, earlier: &Self, seconds: f64) -> Self {
        for now in &mut self.queues {
            let then = earlier.queues.iter().find(|then| then.queue == now.queue);
            let (packets, bytes) = then.map_or((0, 0), |then| (then.packets, then.bytes));
            now.rate = Some(Rate {
                packets_per_second: rate(now.packets.saturating_sub(packets), seconds),
                bits_per_second: rate(8 * now.bytes.saturating_sub(bytes), seconds),
            });
        }
        self
    }
}

#[expect(
    clippy::cast_precision_loss,
    reason = "a rate needs no more than 15 digits"
)]
fn rate(count: u64, seconds: f64) -> f64 {
    (count as f64 / seconds * 10.0).round() / 10.0
}

impl XdpReport {
    pub fn unproved(link: &str, mode: XdpMode) -> Self {
        Self {
            link: link.to_owned(),
            mode,
            proof: None,
            attached: false,
            saw_traffic: false,
            traffic: Traffic::default(),
            program: None,
            checks: BTreeMap::new(),
            observations: BTreeMap::new(),
            object: None,
            growth: None,
        }
    }

    pub fn probed(self, traffic: Traffic) -> Self {
        Self {
            proof: Some(Evidence::Probe),
            attached: true,
            saw_traffic: traffic.packets() > 0,
            traffic,
            ..self
        }
    }

    pub fn proved_earlier(self) -> Self {
        Self {
            proof: Some(Evidence::EarlierProbe),
            ..self
        }
    }

    /// A check that is not among the results was not tried.
    pub fn with_results(mut self, results: &CheckResults) -> Self {
        self.checks = results.clone();
        if !results.is_empty() {
            for check in std::iter::once(Check::Pass).chain(Check::OPTIONAL) {
                self.checks.entry(check).or_insert(CheckResult::NotTried);
            }
        }
        self
    }

    pub fn checked(self, observations: BTreeMap<Check, Observation>) -> Self {
        let results = observations
            .iter()
            .map(|(check, seen)| (*check, seen.result()))
            .collect();
        Self {
            observations,
            ..self
        }
        .with_results(&results)
    }

    pub fn in_use(self, program: Program) -> Self {
        Self {
            proof: Some(Evidence::OtherProgram),
            program: Some(program),
            ..self
        }
    }
}
