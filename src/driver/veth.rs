//! One end of a pair. `veth_xdp_set` weighs the other end's MTU and queues.

use super::{Cap, DriverRules, GENERIC, Obstacle, XdpLimits};
use crate::model::{Direction, Key, ObservedLink};

pub(super) const RULES: DriverRules = DriverRules {
    // The limit is the peer's, but the two ends of a pair want the same MTU.
    xdp_limits: |_, platform, mode| Some(XdpLimits::new(mode, Cap::one_page(platform), true)),
    xdp_obstacles,
    has_peer: true,
    ..GENERIC
};

fn xdp_obstacles(observed: &ObservedLink, limits: XdpLimits) -> Vec<Obstacle> {
    let Some(peer) = &observed.peer else { return Vec::new() };
    let mtu = limits.mtu.filter(|cap| peer.mtu > cap.limit);
    let mtu = mtu.map(|cap| Obstacle::PeerMtu { peer: peer.name.clone(), present: peer.mtu, limit: cap.limit });
    let queues = observed.number(&Key::Queues(Direction::Rx)).filter(|rx| peer.tx_queues.is_none_or(|tx| *rx < tx));
    let queues = queues.map(|rx| Obstacle::PeerQueues { peer: peer.name.clone(), rx, peer_tx: peer.tx_queues });
    mtu.into_iter().chain(queues).collect()
}
