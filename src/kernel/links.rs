//! Links, over rtnetlink. They are addressed by index, which a rename does not change.

use std::collections::BTreeMap;

use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{
    LinkAttribute, LinkExtentMask, LinkFlags, LinkHeader, LinkLayerType, LinkMessage,
};
use nix::errno::Errno;
use nix::libc;
use prejoin_core::driver::{self, ena};
use prejoin_core::model::{
    AdminState, AttachMode, Driver, Key, Link, LinkId, Mac, Program, Value, Values,
};

use super::attribute::Attributes;
use super::error::{KernelError, ask, set, unless_gone};
use super::ioctl;
use super::sockets::Kernel;

const IFINFOMSG_SIZE: usize = 16;
const IFLA_XDP_DRV_PROG_ID: u16 = 5;
const IFLA_XDP_SKB_PROG_ID: u16 = 6;
const IFLA_XDP_HW_PROG_ID: u16 = 7;

impl Kernel {
    /// Holds only the wanted links in memory. `is_wanted` sees a hardware link before its driver is known.
    pub fn links_where(&self, is_wanted: &dyn Fn(&Link) -> bool) -> Result<Vec<Link>, KernelError> {
        let mut listed = ask("list the interfaces", || {
            self.route.dump(&get_link(0, None), |payload| {
                self.parse_link(payload).filter(is_wanted)
            })
        })?;
        listed.sort_by_key(|link| link.id.index);
        let mut links = Vec::new();
        for link in listed {
            links.extend(unless_gone(self.with_driver(link))?);
        }
        Ok(links)
    }

    pub fn links(&self) -> Result<Vec<Link>, KernelError> {
        self.links_where(&|_| true)
    }

    pub fn link(&self, index: u32) -> Result<Link, KernelError> {
        self.with_driver(self.link_without_driver(index)?)
    }

    pub fn is_gone(&self, index: u32) -> bool {
        unless_gone(self.link_without_driver(index)) == Ok(None)
    }

    pub fn link_without_driver(&self, index: u32) -> Result<Link, KernelError> {
        ask(format_args!("read interface {index}"), || {
            Ok(self
                .parse_link(&self.route.get(get_link(index, None))?)
                .ok_or(Errno::EBADMSG)?)
        })
    }

    pub fn set_link(
        &self,
        link: &Link,
        values: &Values,
        key: &Key,
        attribute: fn(u32) -> LinkAttribute,
    ) -> Result<(), KernelError> {
        let Some(value) = values.get(key).and_then(Value::number) else {
            return Ok(());
        };
        let request =
            RouteNetlinkMessage::SetLink(link_message(link.id.index, vec![attribute(value)]));
        set(format_args!("set {key} {value} on {}", link.name), || {
            self.route.change(request, 0)
        })
    }

    /// The other end of a pair, and whether that is in this namespace.
    pub fn other_end(&self, link: &Link) -> Option<(Link, bool)> {
        let read = ask(format_args!("read the peer of {}", link.name), || {
            let own = self.route.get(get_link(link.id.index, None))?;
            let index = attributes_of(&own)
                .number(libc::IFLA_LINK)
                .ok_or(Errno::ENODEV)?;
            let namespace = attributes_of(&own)
                .number(libc::IFLA_LINK_NETNSID)
                .map(u32::cast_signed);
            Ok((
                self.route.get(get_link(index, namespace))?,
                namespace.is_none(),
            ))
        });
        let (payload, is_here) = read.ok()?;
        Some((self.parse_link(&payload)?, is_here))
    }

    fn parse_link(&self, payload: &[u8]) -> Option<Link> {
        parse_link(payload, self.platform.namespace)
    }

    /// ENA's counters that are not per queue. The list changes with the queue count, but these come first.
    pub fn counters(&self, link: &Link) -> BTreeMap<String, u64> {
        let all = if driver::of(&link.driver).has_counters {
            self.statistics(link)
        } else {
            Vec::new()
        };
        all.into_iter()
            .take_while(|(name, _)| !name.starts_with("queue_"))
            .collect()
    }

    pub fn xdp_counters(&self, link: &Link) -> BTreeMap<String, u64> {
        self.statistics(link)
            .into_iter()
            .filter(|(name, _)| (driver::of(&link.driver).counts_xdp)(name))
            .collect()
    }

    /// Empty for a driver without them, and for a link that is in the middle of a rename.
    fn statistics(&self, link: &Link) -> Vec<(String, u64)> {
        ask(format_args!("read the counters of {}", link.name), || {
            Ok(ioctl::statistics(&self.route, link)?)
        })
        .unwrap_or_default()
    }

    /// Only the ioctl knows a hardware link's driver, and it goes by name, which udev may be changing right now.
    fn with_driver(&self, mut link: Link) -> Result<Link, KernelError> {
        if !link.hardware {
            return Ok(link);
        }
        loop {
            let driver = ask(format_args!("read the driver of {}", link.name), || {
                Ok(ioctl::driver(&self.route, &link.name)?)
            });
            let after = self.link_without_driver(link.id.index)?;
            if after.name == link.name {
                return match driver {
                    // ENODEV, for a link that is still there, is a device that is detached or suspended.
                    Err(error)
                        if matches!(error.cause.errno, Errno::EOPNOTSUPP | Errno::ENODEV) =>
                    {
                        Ok(after)
                    }
                    driver => Ok(self.with_history(Link {
                        driver: driver?,
                        ..after
                    })),
                };
            }
            link = after;
        }
    }

    /// A move between namespaces brings the `noop` qdisc back, but ENA counts its own starts.
    fn with_history(&self, mut link: Link) -> Link {
        if link.state == AdminState::NeverUp
            && self
                .counters(&link)
                .get(ena::STARTS)
                .is_some_and(|starts| *starts > 0)
        {
            link.state = AdminState::Down;
        }
        link
    }
}

pub fn attributes_of(payload: &[u8]) -> Attributes<'_> {
    Attributes::after(IFINFOMSG_SIZE, payload)
}

pub fn parse_link(payload: &[u8], namespace: u64) -> Option<Link> {
    let header = LinkHeader::parse(payload).ok()?;
    let attributes = attributes_of(payload);
    // Every virtual link but `lo` has a kind, and its kind is its driver's name.
    let mut kind = attributes
        .nested(libc::IFLA_LINKINFO)
        .text(libc::IFLA_INFO_KIND);
    if header.flags.contains(LinkFlags::Loopback) {
        kind = Some("loopback".to_owned());
    }
    let reaches_other_namespace = attributes.bytes(libc::IFLA_LINK_NETNSID).is_some();
    Some(Link {
        id: LinkId {
            namespace,
            index: header.index,
            permanent_mac: mac(attributes, libc::IFLA_PERM_ADDRESS),
        },
        name: attributes.text(libc::IFLA_IFNAME)?,
        mac: mac(attributes, libc::IFLA_ADDRESS),
        hardware: kind.is_none() && header.link_layer_type == LinkLayerType::Ether,
        driver: Driver {
            name: kind.unwrap_or_else(|| "unknown".to_owned()),
            version: String::new(),
        },
        mtu: attributes.number(libc::IFLA_MTU)?,
        min_mtu: attributes.number(libc::IFLA_MIN_MTU).unwrap_or(0),
        max_mtu: attributes.number(libc::IFLA_MAX_MTU).filter(|max| *max > 0),
        tx_queue_length: attributes.number(libc::IFLA_TXQLEN).unwrap_or(0),
        state: admin_state(header.flags, attributes),
        has_carrier: header
            .flags
            .contains(LinkFlags::Running | LinkFlags::LowerUp),
        carrier_changes: attributes.number(libc::IFLA_CARRIER_CHANGES).unwrap_or(0),
        program: program(attributes.nested(libc::IFLA_XDP)),
        lower: attributes
            .number(libc::IFLA_LINK)
            .filter(|_| !reaches_other_namespace),
        master: attributes.number(libc::IFLA_MASTER),
        reaches_other_namespace,
    })
}

fn mac(attributes: Attributes<'_>, kind: u16) -> Option<Mac> {
    attributes.bytes(kind)?.try_into().ok().map(Mac)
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
    .find_map(|(kind, mode)| {
        Some(Program {
            id: xdp.number(kind)?,
            name: None,
            mode,
        })
    })
}

pub fn link_message(index: u32, attributes: Vec<LinkAttribute>) -> LinkMessage {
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
