//! What is known of XDP on one link. Its JSON is part of the interface.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Driver, Kind, LinkId, ObservedLink, Peer, Program, Values, keywords};

keywords!(XdpMode, "native or frags" {
    /// A program that needs each packet in one buffer.
    Native = "native",
    /// A program loaded with `BPF_F_XDP_HAS_FRAGS`.
    Frags = "frags",
});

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
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    Probe,
    EarlierProbe,
    OtherProgram,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Traffic {
    /// The gateway or neighbour that was asked for a reply.
    pub asked: Option<IpAddr>,
    pub replied: bool,
    /// Only the queues that saw a packet.
    pub queues: Vec<QueueCount>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueCount {
    pub queue: u32,
    pub packets: u64,
    pub largest_frame: u64,
}

impl Conditions {
    pub fn of(observed: &ObservedLink, mode: XdpMode) -> Self {
        let ObservedLink { link, peer, .. } = observed;
        let values = Kind::LIMITING_XDP.into_iter().flat_map(|kind| observed.values(kind)).collect();
        Self { link: link.id, driver: link.driver.clone(), mode, values, peer: peer.clone() }
    }
}

impl Traffic {
    pub fn packets(&self) -> u64 {
        self.queues.iter().map(|queue| queue.packets).sum()
    }
}

impl XdpReport {
    pub fn unproved(link: &str, mode: XdpMode) -> Self {
        let traffic = Traffic::default();
        Self { link: link.to_owned(), mode, proof: None, attached: false, saw_traffic: false, traffic, program: None }
    }

    pub fn probed(self, traffic: Traffic) -> Self {
        Self { proof: Some(Evidence::Probe), attached: true, saw_traffic: traffic.packets() > 0, traffic, ..self }
    }

    pub fn proved_earlier(self) -> Self {
        Self { proof: Some(Evidence::EarlierProbe), ..self }
    }

    pub fn in_use(self, program: Program) -> Self {
        Self { proof: Some(Evidence::OtherProgram), program: Some(program), ..self }
    }
}
