//! Private namespaces with throw-away links in them, for `demo`.

use std::fs;
use std::net::{Ipv4Addr, UdpSocket};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo,
};
use netlink_packet_route::neighbour::{
    NeighbourAddress, NeighbourAttribute, NeighbourMessage, NeighbourState,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{setsockopt, sockopt};
use prejoin_core::file::if_present;
use prejoin_core::model::Mac;

use crate::kernel::{Kernel, KernelError, OsError, ask, link_message};

const CREATE: u16 = NLM_F_CREATE | NLM_F_EXCL;

/// One end of a veth pair.
#[derive(Debug)]
pub struct End {
    pub name: &'static str,
    pub index: u32,
    pub mac: Mac,
    pub address: Ipv4Addr,
}

/// Moves this process into a network namespace of its own, with an empty `/run`. Both end when it does.
pub fn enter() -> Result<(), KernelError> {
    ask("make a private network namespace", isolate).map_err(|error| {
        match std::env::current_exe() {
            Ok(path) if !nix::unistd::geteuid().is_root() => {
                error.with_fix(format!("the demo needs root: sudo {} demo", path.display()))
            }
            _ => error,
        }
    })
}

fn isolate() -> Result<(), OsError> {
    const NONE: Option<&str> = None;
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    mount(
        Some("tmpfs"),
        "/run",
        Some("tmpfs"),
        MsFlags::empty(),
        Some("mode=755"),
    )?;
    // Both ends are local, and would take each other's ARP requests for spoofed.
    for (name, value) in [("accept_local", "1"), ("rp_filter", "0")] {
        fs::write(format!("/proc/sys/net/ipv4/conf/all/{name}"), value)?;
        fs::write(format!("/proc/sys/net/ipv4/conf/default/{name}"), value)?;
    }
    // Keeps IPv6's own chatter out of the counts. The kernel may have no IPv6 at all.
    if_present(fs::write(
        "/proc/sys/net/ipv6/conf/default/disable_ipv6",
        "1",
    ))?;
    Ok(())
}

/// Makes a pair that is up, on one /24, with each end the other's neighbour.
pub fn add_pair(
    kernel: &Kernel,
    ends: &[End; 2],
    mtu: u32,
    queues: u32,
) -> Result<(), KernelError> {
    let [mut first, second] = ends.each_ref().map(|end| {
        let attributes = vec![
            LinkAttribute::IfName(end.name.to_owned()),
            LinkAttribute::Address(end.mac.0.to_vec()),
            LinkAttribute::Mtu(mtu),
            LinkAttribute::NumRxQueues(queues),
            LinkAttribute::NumTxQueues(queues),
        ];
        link_message(end.index, attributes)
    });
    let veth = vec![
        LinkInfo::Kind(InfoKind::Veth),
        LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(second))),
    ];
    first.attributes.push(LinkAttribute::LinkInfo(veth));

    ask("make a pair of veth interfaces", || {
        kernel
            .route
            .change(RouteNetlinkMessage::NewLink(first), CREATE)?;
        for (end, other) in ends.iter().zip(ends.iter().rev()) {
            kernel.route.change(up(end), 0)?;
            kernel.route.change(address(end), CREATE)?;
            kernel.route.change(neighbour(end, other), CREATE)?;
        }
        Ok(())
    })
}

/// Sends full-sized frames out of `end`, each of another flow, so that they spread over the queues.
pub fn send_flows(end: &End, mtu: u32, flows: u32) -> Result<(), KernelError> {
    const IP_AND_UDP_HEADERS: u32 = 28;
    const DISCARD_PORT: u16 = 9;
    let payload = vec![0; (mtu - IP_AND_UDP_HEADERS) as usize];
    ask(format_args!("send packets from {}", end.name), || {
        for _ in 0..flows {
            let socket = UdpSocket::bind((end.address, 0))?;
            setsockopt(&socket, sockopt::BindToDevice, &end.name.into())?;
            socket.set_broadcast(true)?;
            socket.send_to(&payload, (Ipv4Addr::BROADCAST, DISCARD_PORT))?;
        }
        Ok(())
    })
}

fn up(end: &End) -> RouteNetlinkMessage {
    let mut message = link_message(end.index, Vec::new());
    message.header.flags = LinkFlags::Up;
    message.header.change_mask = LinkFlags::Up;
    RouteNetlinkMessage::SetLink(message)
}

fn address(end: &End) -> RouteNetlinkMessage {
    let mut message = AddressMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.prefix_len = 24;
    message.header.index = end.index;
    message.attributes = vec![AddressAttribute::Local(end.address.into())];
    RouteNetlinkMessage::NewAddress(message)
}

fn neighbour(end: &End, other: &End) -> RouteNetlinkMessage {
    let mut message = NeighbourMessage::default();
    message.header.family = AddressFamily::Inet;
    message.header.ifindex = end.index;
    message.header.state = NeighbourState::Permanent;
    message.attributes = vec![
        NeighbourAttribute::Destination(NeighbourAddress::Inet(other.address)),
        NeighbourAttribute::LinkLayerAddress(other.mac.0.to_vec()),
    ];
    RouteNetlinkMessage::NewNeighbour(message)
}
