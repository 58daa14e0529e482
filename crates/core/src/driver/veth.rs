//! One end of a pair. `veth_xdp_set` weighs the other end's MTU and queues.

use super::rules::{DriverRules, GENERIC};
use super::xdp::{Cap, Obstacle, XdpLimits};
use crate::model::{Direction, Key, Kind, ObservedLink};

pub(super) const RULES: DriverRules = DriverRules {
    // The limit is the peer's, but the two ends of a pair want the same MTU.
    xdp_limits: |_, platform, usage| Some(XdpLimits::new(usage, Cap::one_page(platform), true)),
    xdp_obstacles,
    restarting: &[Kind::Queues, Kind::Rings],
    // Ten for each of 4096 queues.
    most_counters: Some(1 << 16),
    counts_xdp: |name| name.contains("xdp") || name.ends_with("_drops"),
    fix_for_lost_frames: "a veth's peer takes such frames only with GRO or an XDP program: run `ethtool -K PEER gro on`",
    has_peer: true,
    ..GENERIC
};

fn xdp_obstacles(observed: &ObservedLink, limits: XdpLimits) -> Vec<Obstacle> {
    let Some(peer) = &observed.peer else {
        return Vec::new();
    };
    let mut obstacles = Vec::new();
    if let Some(Cap { limit, .. }) = limits.mtu
        && peer.mtu > limit
    {
        obstacles.push(Obstacle::PeerMtu {
            peer: peer.name.clone(),
            present: peer.mtu,
            limit,
        });
    }
    if let Some(rx) = observed.number(&Key::Queues(Direction::Rx))
        && peer.tx_queues.is_none_or(|tx| rx < tx)
    {
        obstacles.push(Obstacle::PeerQueues {
            peer: peer.name.clone(),
            rx,
            peer_tx: peer.tx_queues,
        });
    }
    obstacles
}
