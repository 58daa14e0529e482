//! Whether an interface's gateway answers. The kernel does the asking, as for `ip neighbour replace … nud probe`,
//! so that the daemon needs no socket that reaches the network.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourHeader, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};

use super::solicit::{Asker, WAIT_PER_TRY};
use crate::linux::Kernel;
use crate::model::Link;

const TRIES_BEFORE: u32 = 5;
/// The kernel asks from its link-local address, which is tentative for up to two seconds after an interface comes up.
const TRIES_BEFORE_OVER_IPV6: u32 = 25;
/// An attach restarts the queues, and taking a good program off again is worse than a longer wait.
const TRIES_AFTER: u32 = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl Kernel {
    /// The interface's gateway, or else a neighbour.
    pub fn someone_to_ask(&self, link: &Link) -> Option<IpAddr> {
        let (index, routes) = (link.id.index, link.is_up().then(|| self.default_routes().unwrap_or_default())?);
        // IPv4 addresses sort first, and ARP needs no address of our own.
        let gateway = routes.iter().filter(|route| route.index == index).filter_map(|route| route.gateway).min();
        gateway.or_else(|| self.neighbours(index).ok()?.into_iter().min())
    }

    pub fn answering_gateway(&self, link: &Link) -> Option<IpAddr> {
        let tries = |gateway: &IpAddr| if gateway.is_ipv6() { TRIES_BEFORE_OVER_IPV6 } else { TRIES_BEFORE };
        self.someone_to_ask(link).filter(|gateway| self.answers(link, *gateway, tries(gateway)))
    }

    pub fn still_answers(&self, link: &Link, gateway: IpAddr) -> bool {
        self.answers(link, gateway, TRIES_AFTER)
    }

    fn answers(&self, link: &Link, gateway: IpAddr, tries: u32) -> bool {
        use NeighbourState::{Delay, Failed, Incomplete, Noarp, Permanent, Probe, Reachable, Stale};

        tracing::debug!("kernel: ask {gateway} for a reply on {}", link.name);
        let entry = |state, flags| entry(link, gateway, state, flags);
        let state = || {
            let found =
                self.route.get(RouteNetlinkMessage::GetNeighbour(entry(NeighbourState::None, NeighbourFlags::empty())));
            Some(NeighbourHeader::parse(&found.ok()?).ok()?.state)
        };
        let set = |state, flags| {
            self.route
                .change(RouteNetlinkMessage::NewNeighbour(entry(state, flags)), NLM_F_CREATE | NLM_F_REPLACE)
                .is_ok()
        };
        // The kernel never asks for an entry that was made by hand.
        if matches!(state(), Some(Permanent | Noarp)) {
            return Asker::new(self, link, gateway).and_then(|asker| asker.ask(tries)) == Ok(true);
        }
        (0..tries).any(|attempt| {
            // Each change of state sends a request at once, where the kernel's own retry would wait a second.
            let has_asked = match state() {
                Some(Reachable) if attempt > 0 => true,
                Some(Reachable | Stale | Delay | Probe) => {
                    [Stale, Probe].into_iter().all(|state| set(state, NeighbourFlags::empty()))
                }
                Some(Incomplete) => {
                    set(Failed, NeighbourFlags::empty()) && set(NeighbourState::None, NeighbourFlags::Use)
                }
                _ => set(NeighbourState::None, NeighbourFlags::Use),
            };
            let end = Instant::now() + WAIT_PER_TRY;
            while has_asked && Instant::now() < end {
                std::thread::sleep(POLL_INTERVAL);
                if state() == Some(Reachable) {
                    return true;
                }
            }
            false
        })
    }
}

fn entry(link: &Link, address: IpAddr, state: NeighbourState, flags: NeighbourFlags) -> NeighbourMessage {
    let (family, address) = match address {
        IpAddr::V4(address) => (AddressFamily::Inet, NeighbourAddress::Inet(address)),
        IpAddr::V6(address) => (AddressFamily::Inet6, NeighbourAddress::Inet6(address)),
    };
    let mut message = NeighbourMessage::default();
    message.header = NeighbourHeader { family, ifindex: link.id.index, state, flags, ..message.header };
    message.attributes = vec![NeighbourAttribute::Destination(address)];
    message
}
