//! Puts numbers to a driver's refusal of XDP: the limit, the present value and the fix.
//!
//! Drivers name only the first fault, and leave the numbers to the kernel log.

use std::fmt;

use nix::errno::Errno;

use super::Card;
use super::drivers::XdpLimits;
use crate::config::XdpMode;
use crate::finding::{Explain, count};
use crate::kernel::Fault;
use crate::link::{Peer, Platform};
use crate::setting::queues::{COMBINED, EnaRule, RX};

#[derive(Debug)]
pub struct XdpRefusal {
    link: String,
    mode: XdpMode,
    mtu: u32,
    causes: Vec<Cause>,
    fault: Fault,
}

#[derive(Debug)]
enum Cause {
    Mtu { present: u32, limit: u32, ceiling: u32 },
    Queues { present: u32, maximum: u32, limit: u32 },
    SingleQueue,
    PeerMtu { peer: String, present: u32, limit: u32 },
    PeerQueues { peer: String, rx: u32, peer_tx: Option<u32> },
}

impl XdpRefusal {
    pub fn new(card: &Card, platform: Platform, mode: XdpMode, fault: Fault) -> Self {
        let limits = XdpLimits::of(&card.link.driver, platform, mode);
        let causes = match (limits, &card.peer) {
            (Some(limits), Some(peer)) => peer_causes(card, peer, limits, &fault),
            (Some(limits), None) => own_causes(card, limits),
            (None, _) => Vec::new(),
        };
        Self { link: card.link.name.clone(), mode, mtu: card.link.mtu, causes, fault }
    }
}

fn own_causes(card: &Card, limits: XdpLimits) -> Vec<Cause> {
    let present = card.link.mtu;
    let mtu = limits.mtu.filter(|cap| present > cap.limit);
    let mtu = mtu.map(|cap| Cause::Mtu { present, limit: cap.limit, ceiling: cap.ceiling });
    let queues = card.reading(COMBINED).and_then(|reading| {
        let (present, maximum) = (reading.value.number()?, reading.max());
        match limits.combined_queues(maximum)?.limit {
            0 => Some(Cause::SingleQueue),
            limit => (present > limit).then_some(Cause::Queues { present, maximum, limit }),
        }
    });
    mtu.into_iter().chain(queues).collect()
}

fn peer_causes(card: &Card, peer: &Peer, limits: XdpLimits, fault: &Fault) -> Vec<Cause> {
    let mtu = limits.mtu.filter(|cap| peer.mtu > cap.limit);
    let mtu = mtu.map(|cap| Cause::PeerMtu { peer: peer.name.clone(), present: peer.mtu, limit: cap.limit });
    let too_few = |rx: &u32| peer.tx_queues.map_or(fault.errno == Errno::ENOSPC, |tx| *rx < tx);
    let queues = card.number(RX).filter(too_few);
    let queues = queues.map(|rx| Cause::PeerQueues { peer: peer.name.clone(), rx, peer_tx: peer.tx_queues });
    mtu.into_iter().chain(queues).collect()
}

impl fmt::Display for XdpRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cannot run {} XDP", self.link, self.mode)?;
        if self.causes.is_empty() {
            return write!(f, " at MTU {}: {}", self.mtu, self.fault.errno.desc());
        }
        let causes: Vec<_> = self.causes.iter().map(Cause::to_string).collect();
        write!(f, ": {}", causes.join("; "))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mtu { present, limit, .. } => write!(f, "its MTU is {present}, and the limit is {limit}"),
            Self::Queues { present, maximum, limit } => {
                write!(f, "it uses {present} of {maximum} queues, and the limit is {limit}")
            }
            Self::SingleQueue => {
                f.write_str("it has one queue, and before release 2.17 its driver needs a second for XDP")
            }
            Self::PeerMtu { peer, present, limit } => {
                write!(f, "its peer {peer} has MTU {present}, and the limit is {limit}")
            }
            Self::PeerQueues { peer, rx, peer_tx } => {
                let peer_tx = peer_tx.map_or("more".to_owned(), |tx| tx.to_string());
                write!(f, "it has {}, and its peer {peer} transmits on {peer_tx}", count(rx, "RX queue"))
            }
        }
    }
}

impl Explain for XdpRefusal {
    fn fix(&self) -> String {
        let fix = |cause: &Cause| match cause {
            Cause::Mtu { ceiling, .. } => format!("apply a rule with `mtu: {ceiling}`"),
            Cause::Queues { limit, .. } => format!("apply a rule with `queues: {{combined: {limit}}}`"),
            Cause::SingleQueue => EnaRule::SingleQueue { link: self.link.clone() }.fix(),
            Cause::PeerMtu { peer, limit, .. } => format!("lower the MTU of {peer} to {limit}"),
            Cause::PeerQueues { peer, rx, .. } => {
                format!("give {peer} at most {}, or raise `queues.rx`", count(rx, "TX queue"))
            }
        };
        if !self.causes.is_empty() {
            return self.causes.iter().map(fix).collect::<Vec<_>>().join(", and ");
        }
        match self.fault.errno {
            Errno::EOPNOTSUPP => "use a card whose driver supports XDP, or leave `xdp` out of this link's rule",
            Errno::EBUSY | Errno::EEXIST => "another program attached at the same moment; run prejoin again",
            _ => "look in `dmesg` for the driver's limits, and give `mtu` and `queues` values within them",
        }
        .to_owned()
    }

    fn kernel_text(&self) -> Option<&str> {
        self.fault.text.as_deref()
    }
}
