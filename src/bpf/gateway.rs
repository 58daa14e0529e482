//! Whether an interface's gateway answers. The daemon has no socket that reaches the network, so for it the kernel does
//! the asking, as for `ip neighbour replace … nud probe`.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE, Parseable};
use netlink_packet_route::neighbour::NeighbourState::{
    self, Delay, Failed, Incomplete, Noarp, Permanent, Probe, Reachable, Stale,
};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourFlags, NeighbourHeader, NeighbourMessage,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use prejoin_core::model::Link;

use super::solicit::{Asker, WAIT_PER_TRY};
use crate::kernel::Kernel;

const TRIES: u32 = 5;
/// The kernel asks from its link-local address, which is tentative for up to two seconds after an interface comes up.
const TRIES_BEFORE_OVER_IPV6: u32 = 25;
/// An attach restarts the queues, and taking a good program off again is worse than a longer wait.
const TRIES_AFTER_A_RESTART: u32 = 20;
const POLL_INTERVAL: Duration = Duration::from_millis(2);

impl Kernel {
    /// The interface's gateway, or else a neighbour. IPv4 comes first, since ARP needs no address of our own.
    pub fn someone_to_ask(&self, link: &Link) -> Option<IpAddr> {
        self.one_for_each_family(link).into_iter().next()
    }

    pub fn answering_gateways(&self, link: &Link) -> Vec<IpAddr> {
        let mut gateways = self.one_for_each_family(link);
        gateways.retain(|gateway| {
            let tries = if gateway.is_ipv6() {
                TRIES_BEFORE_OVER_IPV6
            } else {
                TRIES
            };
            self.answers(link, *gateway, tries)
        });
        gateways
    }

    /// `link` is as it was before the attach. A swap restarts no queue, and the link may carry traffic meanwhile.
    pub fn still_answers(&self, link: &Link, gateway: IpAddr) -> bool {
        let tries = if link.native_program().is_some() {
            TRIES
        } else {
            TRIES_AFTER_A_RESTART
        };
        self.answers(link, gateway, tries)
    }

    fn one_for_each_family(&self, link: &Link) -> Vec<IpAddr> {
        if !link.is_up() {
            return Vec::new();
        }
        let index = link.id.index;
        let routes = self.default_routes().unwrap_or_default().into_iter();
        let mut found: Vec<_> = routes
            .filter(|route| route.index == index)
            .filter_map(|route| route.gateway)
            .collect();
        if found.is_empty() {
            found.extend(self.neighbours(index).into_iter().flatten().min());
        }
        found.sort();
        found.dedup_by_key(|address| address.is_ipv4());
        found
    }

    fn answers(&self, link: &Link, gateway: IpAddr, tries: u32) -> bool {
        self.ask_with_carrier(link, || self.ask_gateway(link, gateway, tries))
    }

    fn ask_gateway(&self, link: &Link, gateway: IpAddr, tries: u32) -> bool {
        tracing::debug!("kernel: ask {gateway} for a reply on {}", link.name);
        if let Ok(has_answered) = Asker::new(self, link, gateway).and_then(|asker| asker.ask(tries))
        {
            return has_answered;
        }
        let neighbour = Neighbour {
            kernel: self,
            index: link.id.index,
            address: gateway,
        };
        let before = neighbour.entry();
        // The kernel never asks for an entry that was made by hand.
        if matches!(neighbour.state(), Some(Permanent | Noarp)) {
            return false;
        }
        let has_answered = (0..tries).any(|attempt| {
            let is_reachable_by_now = attempt > 0 && neighbour.state() == Some(Reachable);
            is_reachable_by_now || neighbour.send_request() && neighbour.await_reply()
        });
        if let Some(before) = before {
            neighbour.restore_flags(before);
        }
        has_answered
    }
}

/// An entry of the kernel's neighbour table.
struct Neighbour<'a> {
    kernel: &'a Kernel,
    index: u32,
    address: IpAddr,
}

impl Neighbour<'_> {
    /// Each change of state sends a request at once, where the kernel's own retry would wait a second.
    fn send_request(&self) -> bool {
        let no_flags = NeighbourFlags::empty();
        match self.state() {
            Some(Reachable | Stale | Delay | Probe) => {
                self.set(Stale, no_flags) && self.set(Probe, no_flags)
            }
            Some(Incomplete) => {
                self.set(Failed, no_flags) && self.set(NeighbourState::None, NeighbourFlags::Use)
            }
            _ => self.set(NeighbourState::None, NeighbourFlags::Use),
        }
    }

    fn await_reply(&self) -> bool {
        let end = Instant::now() + WAIT_PER_TRY;
        while Instant::now() < end {
            std::thread::sleep(POLL_INTERVAL);
            if self.state() == Some(Reachable) {
                return true;
            }
        }
        false
    }

    fn state(&self) -> Option<NeighbourState> {
        Some(self.entry()?.header.state)
    }

    fn entry(&self) -> Option<NeighbourMessage> {
        let request = RouteNetlinkMessage::GetNeighbour(
            self.message(NeighbourState::None, NeighbourFlags::empty()),
        );
        NeighbourMessage::parse(&self.kernel.route.get(request).ok()?[..]).ok()
    }

    /// Each change of state clears `managed`, `extern_learn` and `router`, and an entry that keeps the first takes none.
    fn restore_flags(&self, mut before: NeighbourMessage) {
        let mut restored = self.message(
            self.state().unwrap_or(NeighbourState::None),
            before.header.flags,
        );
        before
            .attributes
            .retain(|attribute| matches!(attribute, NeighbourAttribute::ExtFlags(_)));
        if !before.header.flags.is_empty() || !before.attributes.is_empty() {
            restored.attributes.append(&mut before.attributes);
            let _ = self.kernel.route.change(
                RouteNetlinkMessage::NewNeighbour(restored),
                NLM_F_CREATE | NLM_F_REPLACE,
            );
        }
    }

    fn set(&self, state: NeighbourState, flags: NeighbourFlags) -> bool {
        let request = RouteNetlinkMessage::NewNeighbour(self.message(state, flags));
        self.kernel
            .route
            .change(request, NLM_F_CREATE | NLM_F_REPLACE)
            .is_ok()
    }

    fn message(&self, state: NeighbourState, flags: NeighbourFlags) -> NeighbourMessage {
        let (family, address) = match self.address {
            IpAddr::V4(address) => (AddressFamily::Inet, NeighbourAddress::Inet(address)),
            IpAddr::V6(address) => (AddressFamily::Inet6, NeighbourAddress::Inet6(address)),
        };
        let mut message = NeighbourMessage::default();
        message.header = NeighbourHeader {
            family,
            ifindex: self.index,
            state,
            flags,
            ..message.header
        };
        message.attributes = vec![NeighbourAttribute::Destination(address)];
        message
    }
}
