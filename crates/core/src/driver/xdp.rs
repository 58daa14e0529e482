//! What drivers demand before they take an XDP program in driver mode.
//!
//! A driver that refuses names only its first reason, and leaves the numbers to the kernel log.

use crate::finding::{Explain, count};
use crate::model::{Key, ObservedLink, Platform, XdpUse};

/// `XDP_PACKET_HEADROOM`, `skb_shared_info` with 17 frags, and the Ethernet header.
pub(super) const BUFFER_OVERHEAD: u32 = 256 + 320 + 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XdpLimits {
    pub usage: XdpUse,
    pub mtu: Option<Cap>,
    /// Whether XDP takes a TX queue of its own for each queue in use.
    pub(super) doubles_queues: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    /// What prejoin picks.
    pub ceiling: u32,
    /// What the driver would still take.
    pub limit: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum Obstacle {
    #[error("its MTU is {present}, and the limit is {}", cap.limit)]
    Mtu { present: u32, cap: Cap },
    #[error("it uses {present} of {maximum} queues, and the limit is {limit}")]
    Queues {
        present: u32,
        maximum: u32,
        limit: u32,
    },
    #[error("it has one queue, and this release of its driver needs a second for XDP")]
    SingleQueue,
    #[error("its peer {peer} has MTU {present}, and the limit is {limit}")]
    PeerMtu {
        peer: String,
        present: u32,
        limit: u32,
    },
    /// Only a guess where the peer's queues are not known.
    #[error("it has {}, and its peer {peer} transmits on {}", count(rx, "RX queue"), peer_tx.map_or("more".to_owned(), |tx| tx.to_string()))]
    PeerQueues {
        peer: String,
        rx: u32,
        peer_tx: Option<u32>,
    },
}

impl XdpLimits {
    /// A driver without multi-buffer support still takes a frags program, under its usual limit.
    pub(super) fn new(usage: XdpUse, mtu: Cap, takes_frags: bool) -> Self {
        let mtu = if usage == XdpUse::Frags && takes_frags {
            None
        } else {
            Some(mtu)
        };
        Self {
            usage,
            mtu,
            doubles_queues: false,
        }
    }

    pub fn combined_queues(self, maximum: u32) -> Option<Cap> {
        let limit = maximum / 2;
        if self.doubles_queues {
            Some(Cap {
                ceiling: limit,
                limit,
            })
        } else {
            None
        }
    }
}

impl Cap {
    pub(super) fn one_page(platform: Platform) -> Self {
        let limit = platform.page_size - BUFFER_OVERHEAD;
        Self {
            ceiling: limit,
            limit,
        }
    }
}

pub(super) fn own_obstacles(observed: &ObservedLink, limits: XdpLimits) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    if let Some(cap) = limits.mtu
        && observed.link.mtu > cap.limit
    {
        obstacles.push(Obstacle::Mtu {
            present: observed.link.mtu,
            cap,
        });
    }
    if let Some(reading) = observed.reading(&Key::COMBINED_QUEUES)
        && let Some(present) = reading.value.number()
        && let Some(Cap { limit, .. }) = limits.combined_queues(reading.max())
    {
        if limit == 0 {
            obstacles.push(Obstacle::SingleQueue);
        } else if present > limit {
            obstacles.push(Obstacle::Queues {
                present,
                maximum: reading.max(),
                limit,
            });
        }
    }
    obstacles
}

impl Explain for Obstacle {
    fn fix(&self) -> String {
        match self {
            Self::Mtu { cap, .. } => format!("apply a rule with `mtu: {}`", cap.ceiling),
            Self::Queues { limit, .. } => format!("apply a rule with `queues: {{combined: {limit}}}`"),
            Self::SingleQueue => {
                "use an instance type with two or more queues or an AMI with ENA 2.17.2, or set `required: false`"
                    .into()
            }
            Self::PeerMtu { peer, limit, .. } => format!("lower the MTU of {peer} to {limit}"),
            Self::PeerQueues { peer, rx, .. } => {
                format!("give {peer} at most {}, or raise `queues.rx`", count(rx, "TX queue"))
            }
        }
    }
}
