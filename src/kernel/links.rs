//! Links, over rtnetlink. They are addressed by index, which a rename does not change.

use std::collections::BTreeMap;

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{LinkAttribute, LinkExtentMask, LinkFlags, LinkHeader, LinkLayerType, LinkMessage};
use nix::errno::Errno;
use nix::libc;

use super::attribute::Attributes;
use super::{Fault, Kernel, KernelError, ioctl};
use crate::link::{AdminState, AttachMode, Driver, Link, LinkId, Mac, Peer, Program};
use crate::setting::{Kind, queues};

const HEADER_SIZE: usize = 16;
const IFLA_XDP_DRV_PROG_ID: u16 = 5;
const IFLA_XDP_SKB_PROG_ID: u16 = 6;
const IFLA_XDP_HW_PROG_ID: u16 = 7;

impl Kernel {
    pub fn links(&self) -> Result<Vec<Link>, KernelError> {
        self.links_where(|_| true)
    }

    /// Holds only the wanted links in memory. `is_wanted` sees a card before its driver is known.
    pub fn links_where(&self, is_wanted: impl Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError> {
        let mut links = BTreeMap::new();
        let collect = |payload: &[u8]| {
            links.extend(self.parse_link(payload).filter(&is_wanted).map(|link| (link.id.index, link)))
        };
        self.route.dump(&get_link(0, None), collect).map_err(|fault| fault.during("list the links"))?;
        let identified = links.into_values().map(|link| self.with_driver(link));
        identified.filter(|link| !link.as_ref().is_err_and(KernelError::link_is_gone)).collect()
    }

    pub fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.with_driver(self.link_without_driver(index)?)
    }

    pub fn set_mtu(&self, link: &Link, mtu: u32) -> Result<(), KernelError> {
        self.set_link(link.id.index, vec![LinkAttribute::Mtu(mtu)])
            .map_err(|fault| fault.during(format!("set mtu {mtu} on {}", link.name)))
    }

    pub fn set_tx_queue_length(&self, link: &Link, packets: u32) -> Result<(), KernelError> {
        self.set_link(link.id.index, vec![LinkAttribute::TxQueueLen(packets)])
            .map_err(|fault| fault.during(format!("set txQueueLength {packets} on {}", link.name)))
    }

    /// The other end of a veth, wherever it is.
    pub fn peer(&self, link: &Link) -> Option<Peer> {
        let own = (link.driver.name == "veth").then(|| self.route.get(get_link(link.id.index, None)))?.ok()?;
        let own = Attributes::after(HEADER_SIZE, &own);
        let namespace = own.number(libc::IFLA_LINK_NETNSID).map(u32::cast_signed);
        let peer = self.parse_link(&self.route.get(get_link(own.number(libc::IFLA_LINK)?, namespace)).ok()?)?;
        if namespace.is_some() {
            return Some(Peer {
                name: format!("{} (in another namespace)", peer.name),
                mtu: peer.mtu,
                tx_queues: None,
            });
        }
        let tx_queues =
            Kind::Queues.read(self, &peer).ok().and_then(|readings| readings.get(queues::TX)?.value.number());
        Some(Peer { name: peer.name, mtu: peer.mtu, tx_queues })
    }

    fn set_link(&self, index: u32, attributes: Vec<LinkAttribute>) -> Result<(), Fault> {
        self.route.change(RouteNetlinkMessage::SetLink(link_message(index, attributes)), 0)
    }

    pub fn link_without_driver(&self, index: u32) -> Result<Link, KernelError> {
        let reply = self.route.get(get_link(index, None));
        let link = reply.and_then(|payload| self.parse_link(&payload).ok_or(Errno::EBADMSG.into()));
        link.map_err(|fault| fault.during(format!("read link {index}")))
    }

    /// Only the ioctl knows a card's driver, and it goes by name, which udev may be changing right now.
    fn with_driver(&self, mut link: Link) -> Result<Link, KernelError> {
        if !link.hardware {
            return Ok(link);
        }
        loop {
            let driver = ioctl::driver(&self.route, &link.name);
            let after = self.link_without_driver(link.id.index)?;
            if after.name == link.name {
                return match driver {
                    Ok(driver) => Ok(self.with_enas_history(Link { driver, ..after })),
                    // ENODEV, for a link that is still there, is a card that is detached or suspended.
                    Err(Errno::EOPNOTSUPP | Errno::ENODEV) => Ok(after),
                    Err(errno) => Err(Fault::from(errno).during(format!("read the driver of {}", link.name))),
                };
            }
            link = after;
        }
    }

    /// A move between namespaces brings the `noop` qdisc back, but ENA counts its own starts.
    fn with_enas_history(&self, mut link: Link) -> Link {
        if link.is_ena()
            && link.state == AdminState::NeverUp
            && self.ena_statistics(&link).get("interface_up").is_some_and(|ups| *ups > 0)
        {
            link.state = AdminState::Down;
        }
        link
    }

    /// Empty for any other card, and for one that is in the middle of a rename.
    pub fn ena_statistics(&self, link: &Link) -> BTreeMap<String, u64> {
        link.is_ena().then(|| ioctl::ena_statistics(&self.route, &link.name).ok()).flatten().unwrap_or_default()
    }

    pub(super) fn parse_link(&self, payload: &[u8]) -> Option<Link> {
        let header = LinkHeader::parse(payload).ok()?;
        let attributes = Attributes::after(HEADER_SIZE, payload);
        let mac = |kind| attributes.bytes(kind)?.try_into().ok().map(Mac);
        // Every virtual link but `lo` has a kind, and its kind is its driver's name.
        let is_loopback = header.flags.contains(LinkFlags::Loopback);
        let kind = attributes.nested(libc::IFLA_LINKINFO).text(libc::IFLA_INFO_KIND);
        let kind = kind.or_else(|| is_loopback.then(|| "loopback".to_owned()));
        Some(Link {
            id: LinkId {
                namespace: self.platform.namespace,
                index: header.index,
                permanent_mac: mac(libc::IFLA_PERM_ADDRESS),
            },
            name: attributes.text(libc::IFLA_IFNAME)?,
            mac: mac(libc::IFLA_ADDRESS),
            hardware: kind.is_none() && header.link_layer_type == LinkLayerType::Ether,
            driver: Driver { name: kind.unwrap_or_else(|| "unknown".to_owned()), version: String::new() },
            mtu: attributes.number(libc::IFLA_MTU)?,
            min_mtu: attributes.number(libc::IFLA_MIN_MTU).unwrap_or(0),
            max_mtu: attributes.number(libc::IFLA_MAX_MTU).filter(|max| *max > 0),
            tx_queue_length: attributes.number(libc::IFLA_TXQLEN).unwrap_or(0),
            state: admin_state(header.flags, attributes),
            carrier_changes: attributes.number(libc::IFLA_CARRIER_CHANGES).unwrap_or(0),
            program: program(attributes.nested(libc::IFLA_XDP)),
        })
    }
}

/// `dev_activate` replaces the `noop` qdisc when a link first comes up, and going down does not put it back.
/// Carrier counts would not do: ENA raises its carrier on a link that is down.
fn admin_state(flags: LinkFlags, attributes: Attributes<'_>) -> AdminState {
    if flags.contains(LinkFlags::Up) {
        AdminState::Up
    } else if attributes.bytes(libc::IFLA_QDISC) == Some(b"noop\0") {
        AdminState::NeverUp
    } else {
        AdminState::Down
    }
}

fn program(xdp: Attributes<'_>) -> Option<Program> {
    [
        (IFLA_XDP_DRV_PROG_ID, AttachMode::Driver),
        (IFLA_XDP_SKB_PROG_ID, AttachMode::Generic),
        (IFLA_XDP_HW_PROG_ID, AttachMode::Offload),
    ]
    .into_iter()
    .find_map(|(kind, mode)| Some(Program { id: xdp.number(kind)?, name: None, mode }))
}

pub(super) fn link_message(index: u32, attributes: Vec<LinkAttribute>) -> LinkMessage {
    let mut message = LinkMessage::default();
    message.header.index = index;
    message.attributes = attributes;
    message
}

fn get_link(index: u32, namespace: Option<i32>) -> RouteNetlinkMessage {
    let mut attributes = vec![LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats])];
    attributes.extend(namespace.map(LinkAttribute::IfNetnsId));
    RouteNetlinkMessage::GetLink(link_message(index, attributes))
}
