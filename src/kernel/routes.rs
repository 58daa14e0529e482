//! Addresses, default routes, rules and neighbours, over rtnetlink.

use std::net::IpAddr;

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::address::AddressMessage;
use netlink_packet_route::neighbour::{NeighbourHeader, NeighbourMessage, NeighbourState};
use netlink_packet_route::route::{RouteHeader, RouteMessage, RouteProtocol, RouteType};
use netlink_packet_route::rule::{RuleHeader, RuleMessage};
use nix::libc;

use super::attribute::Attributes;
use super::error::{KernelError, ask};
use super::sockets::Kernel;

/// The sizes of `ifaddrmsg`, `rtmsg`, `fib_rule_hdr` and `ndmsg`.
const ADDRESS_HEADER: usize = 8;
const ROUTE_HEADER: usize = 12;
const RULE_HEADER: usize = 12;
const NEIGHBOUR_HEADER: usize = 12;
const FRA_SRC: u16 = 2;
const FRA_TABLE: u16 = 15;
const EVERY_LINK: u32 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DefaultRoute {
    pub index: u32,
    pub gateway: Option<IpAddr>,
    pub metric: u32,
    pub is_ipv4: bool,
    pub table: u32,
    /// Whether DHCP or a router gave it, and so will give it again.
    pub is_learnt: bool,
}

impl DefaultRoute {
    pub fn is_in_main_table(&self) -> bool {
        self.table == u32::from(RouteHeader::RT_TABLE_MAIN)
    }
}

impl Kernel {
    pub fn addresses(&self, index: u32) -> Result<Vec<IpAddr>, KernelError> {
        self.addresses_without(0, index)
    }

    /// Those in use that DHCP or a router gives, and will give again.
    pub fn leased_addresses(&self, index: u32) -> Result<Vec<IpAddr>, KernelError> {
        self.addresses_without(
            libc::IFA_F_PERMANENT | libc::IFA_F_TEMPORARY | libc::IFA_F_TENTATIVE,
            index,
        )
    }

    fn addresses_without(&self, flags: u32, index: u32) -> Result<Vec<IpAddr>, KernelError> {
        let mut of_link = AddressMessage::default();
        of_link.header.index = index;
        self.list(
            "addresses",
            &RouteNetlinkMessage::GetAddress(of_link),
            |payload| {
                let attributes = Attributes::after(ADDRESS_HEADER, payload);
                let is_wanted = attributes.number(libc::IFA_FLAGS).unwrap_or(0) & flags == 0;
                address(attributes, libc::IFA_LOCAL)
                    .or(address(attributes, libc::IFA_ADDRESS))
                    .filter(|_| is_wanted)
            },
        )
    }

    /// Of every table: a secondary interface has its default route in one of its own. A multipath route gives one for each hop.
    pub fn default_routes(&self) -> Result<Vec<DefaultRoute>, KernelError> {
        let routes = self.list(
            "routes",
            &RouteNetlinkMessage::GetRoute(RouteMessage::default()),
            default_routes_in,
        );
        Ok(routes?.concat())
    }

    /// The tables that a rule picks for packets from one address which is not this machine's. That is how the VPC CNI
    /// and Cilium send a pod's traffic through a secondary interface.
    pub fn tables_for_other_sources(&self) -> Result<Vec<u32>, KernelError> {
        let own = self.addresses(EVERY_LINK)?;
        let tables = self.list(
            "routing rules",
            &RouteNetlinkMessage::GetRule(RuleMessage::default()),
            |payload| {
                let attributes = Attributes::after(RULE_HEADER, payload);
                let source = address(attributes, FRA_SRC).filter(|source| !own.contains(source))?;
                let is_one_address = RuleHeader::parse(payload).ok()?.src_len
                    == if source.is_ipv4() { 32 } else { 128 };
                attributes.number(FRA_TABLE).filter(|_| is_one_address)
            },
        )?;
        Ok(tables
            .into_iter()
            .filter(|table| *table != u32::from(RouteHeader::RT_TABLE_MAIN))
            .collect())
    }

    /// Those that have answered before, or were entered by hand.
    pub fn neighbours(&self, index: u32) -> Result<Vec<IpAddr>, KernelError> {
        use NeighbourState::{Delay, Permanent, Probe, Reachable, Stale};
        self.list(
            "neighbours",
            &RouteNetlinkMessage::GetNeighbour(NeighbourMessage::default()),
            |payload| {
                let header = NeighbourHeader::parse(payload).ok()?;
                let is_known = header.ifindex == index
                    && matches!(header.state, Reachable | Stale | Delay | Probe | Permanent);
                address(Attributes::after(NEIGHBOUR_HEADER, payload), libc::NDA_DST)
                    .filter(|_| is_known)
            },
        )
    }

    fn list<T>(
        &self,
        what: &str,
        request: &RouteNetlinkMessage,
        pick: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, KernelError> {
        ask(format_args!("list the {what}"), || {
            self.route.dump(request, pick)
        })
    }
}

fn default_routes_in(payload: &[u8]) -> Option<Vec<DefaultRoute>> {
    let header = RouteHeader::parse(payload).ok()?;
    if header.destination_prefix_length != 0 || header.kind != RouteType::Unicast {
        return None;
    }
    let attributes = Attributes::after(ROUTE_HEADER, payload);
    let only_hop = attributes
        .number(libc::RTA_OIF)
        .map(|index| (index, attributes));
    let hops = only_hop
        .into_iter()
        .chain(hops(attributes.nested(libc::RTA_MULTIPATH)));
    let routes = hops.map(|(index, hop)| DefaultRoute {
        index,
        gateway: address(hop, libc::RTA_GATEWAY),
        metric: attributes.number(libc::RTA_PRIORITY).unwrap_or(0),
        is_ipv4: header.address_family == netlink_packet_route::AddressFamily::Inet,
        table: attributes
            .number(libc::RTA_TABLE)
            .unwrap_or(header.table.into()),
        is_learnt: matches!(header.protocol, RouteProtocol::Dhcp | RouteProtocol::Ra),
    });
    Some(routes.collect())
}

/// A `rtnexthop` starts with its length, as an attribute does. Its index comes next, and then its own attributes.
fn hops(multipath: Attributes<'_>) -> impl Iterator<Item = (u32, Attributes<'_>)> {
    multipath
        .iter()
        .filter_map(|(_, hop)| hop.split_first_chunk())
        .map(|(index, rest)| (u32::from_ne_bytes(*index), Attributes(rest)))
}

fn address(attributes: Attributes<'_>, kind: u16) -> Option<IpAddr> {
    let bytes = attributes.bytes(kind)?;
    <[u8; 4]>::try_from(bytes)
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(bytes).map(IpAddr::from))
        .ok()
}
