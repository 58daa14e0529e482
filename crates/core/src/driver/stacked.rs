//! Virtual links whose MTU the kernel moves along with another link's, on `NETDEV_CHANGEMTU`.

use crate::model::Link;

/// The security tag and the default integrity check value.
const MACSEC_OVERHEAD: u32 = 16 + 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Coupling {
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

fn coupling(link: &Link) -> Option<Coupling> {
    match link.driver.name.as_str() {
        "macvlan" | "macvtap" | "vlan" => Some(Coupling::FitsLower { overhead: 0 }),
        "macsec" => Some(Coupling::FitsLower {
            overhead: MACSEC_OVERHEAD,
        }),
        "ipvlan" | "ipvtap" => Some(Coupling::CopiesLower),
        "bridge" => Some(Coupling::FollowsPorts),
        "bond" | "team" => Some(Coupling::SetsPorts),
        _ => None,
    }
}

/// Whether it takes its address from another link.
pub(super) fn borrows_mac(link: &Link) -> bool {
    coupling(link).is_some() && !matches!(link.driver.name.as_str(), "macvlan" | "macvtap")
}

/// Rules out nearly all of a node's thousands of links, before [`followers`] looks closer.
pub fn may_follow(link: &Link) -> bool {
    link.master.is_some() || coupling(link).is_some()
}

/// Those of `links` that may move when `changed` gets this MTU, each after the one that it follows.
pub fn followers(changed: &Link, mtu: u32, links: &[&Link]) -> Vec<Follower> {
    let mut found = vec![Follower {
        link: changed.clone(),
        depth: 0,
        mtu,
    }];
    let mut next = 0;
    while let Some(leader) = found.get(next).cloned() {
        for &link in links {
            if let Some(mtu) = mtu_after(&leader, link, links)
                && found.iter().all(|known| known.link.id != link.id)
            {
                found.push(Follower {
                    link: link.clone(),
                    depth: leader.depth + 1,
                    mtu,
                });
            }
        }
        next += 1;
    }
    found.split_off(1)
}

fn mtu_after(leader: &Follower, link: &Link, links: &[&Link]) -> Option<u32> {
    let index = Some(link.id.index);
    let leaders_index = Some(leader.link.id.index);

    match coupling(link) {
        Some(Coupling::FitsLower { overhead }) if link.lower == leaders_index => {
            Some(link.mtu.min(leader.mtu.saturating_sub(overhead)))
        }
        Some(Coupling::CopiesLower) if link.lower == leaders_index => Some(leader.mtu),
        Some(Coupling::FollowsPorts) if leader.link.master == index => {
            let others = links
                .iter()
                .filter(|port| port.master == index && port.id != leader.link.id);
            Some(others.map(|port| port.mtu).fold(leader.mtu, u32::min))
        }
        _ if link.master == leaders_index
            && coupling(&leader.link) == Some(Coupling::SetsPorts) =>
        {
            Some(leader.mtu)
        }
        _ => None,
    }
}
