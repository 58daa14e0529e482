//! Virtual links whose MTU the kernel moves along with another link's, on `NETDEV_CHANGEMTU`.

use super::{DriverRules, GENERIC};
use crate::model::Link;

/// The security tag and the default integrity check value.
const MACSEC_OVERHEAD: u32 = 16 + 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coupling {
    /// It is lowered to fit its lower link, and never raised again.
    FitsLower {
        overhead: u32,
    },
    CopiesLower,
    /// It takes the least MTU of its ports, unless it was given one by hand.
    FollowsPorts,
    SetsPorts,
}

#[derive(Clone, Debug)]
pub struct Follower {
    pub link: Link,
    /// How many links lie between it and the one that is changed, plus one.
    pub depth: u32,
    /// What the kernel is expected to give it.
    pub mtu: u32,
}

pub(super) fn rules(kind: &str) -> DriverRules {
    let (coupling, borrows_mac) = match kind {
        "macvlan" | "macvtap" => (Coupling::FitsLower { overhead: 0 }, false),
        "vlan" => (Coupling::FitsLower { overhead: 0 }, true),
        "macsec" => (Coupling::FitsLower { overhead: MACSEC_OVERHEAD }, true),
        "ipvlan" | "ipvtap" => (Coupling::CopiesLower, true),
        "bridge" => (Coupling::FollowsPorts, true),
        "bond" | "team" => (Coupling::SetsPorts, true),
        _ => return GENERIC,
    };
    DriverRules { coupling: Some(coupling), borrows_mac, ..GENERIC }
}

/// Rules out nearly all of a node's thousands of links, before [`followers`] looks closer.
pub fn may_follow(link: &Link) -> bool {
    link.master.is_some() || super::of(&link.driver).coupling.is_some()
}

/// Those of `links` that may move when `changed` gets this MTU, each after the one that it follows.
pub fn followers(changed: &Link, mtu: u32, links: &[&Link]) -> Vec<Follower> {
    let mut found = vec![Follower { link: changed.clone(), depth: 0, mtu }];
    let mut next = 0;
    while let Some(leader) = found.get(next).cloned() {
        for &link in links {
            let mtu = mtu_after(&leader, link, links).filter(|_| found.iter().all(|known| known.link.id != link.id));
            found.extend(mtu.map(|mtu| Follower { link: link.clone(), depth: leader.depth + 1, mtu }));
        }
        next += 1;
    }
    found.split_off(1)
}

fn mtu_after(leader: &Follower, link: &Link, links: &[&Link]) -> Option<u32> {
    let (index, leaders_index) = (Some(link.id.index), Some(leader.link.id.index));
    let coupling = |link: &Link| super::of(&link.driver).coupling;
    match coupling(link) {
        Some(Coupling::FitsLower { overhead }) if link.lower == leaders_index => {
            Some(link.mtu.min(leader.mtu.saturating_sub(overhead)))
        }
        Some(Coupling::CopiesLower) if link.lower == leaders_index => Some(leader.mtu),
        Some(Coupling::FollowsPorts) if leader.link.master == index => {
            let others = links.iter().filter(|port| port.master == index && port.id != leader.link.id);
            Some(others.map(|port| port.mtu).fold(leader.mtu, u32::min))
        }
        _ => {
            (link.master == leaders_index && coupling(&leader.link) == Some(Coupling::SetsPorts)).then_some(leader.mtu)
        }
    }
}
