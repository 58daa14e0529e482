//! Draws one packet from a neighbour, by ARP or by IPv6 neighbour discovery.
//!
//! A VPC's router answers both whatever the security groups say, which cannot be said of ping.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, LinkAddr, MsgFlags, SockFlag, SockProtocol, SockType, SockaddrIn6, SockaddrLike, bind, recv, sendto,
    setsockopt, socket, sockopt,
};

use super::KernelError;
use super::error::ask;
use crate::model::{Link, Mac};

/// The first tries may be lost: attaching has only just restarted the queues.
const TRIES: u32 = 5;
const WAIT_PER_TRY: Duration = Duration::from_millis(100);

/// Whether `neighbour` answered. `own` holds the link's addresses.
pub fn solicit(link: &Link, mac: Mac, own: &[IpAddr], neighbour: IpAddr) -> Result<bool, KernelError> {
    let answered = || match neighbour {
        IpAddr::V4(neighbour) => {
            let sender = own.iter().find_map(|address| match address {
                IpAddr::V4(address) => Some(*address),
                IpAddr::V6(_) => None,
            });
            arp(link, mac, sender.unwrap_or(Ipv4Addr::UNSPECIFIED), neighbour)
        }
        IpAddr::V6(neighbour) => discover(link, mac, neighbour),
    };
    ask(format_args!("ask {neighbour} for a reply on {}", link.name), || Ok(answered()?))
}

/// RFC 826.
fn arp(link: &Link, mac: Mac, sender: Ipv4Addr, target: Ipv4Addr) -> Result<bool, Errno> {
    const ETHERNET_AND_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];
    const REQUEST: [u8; 2] = [0, 1];
    const REPLY: [u8; 2] = [0, 2];
    let broadcast = arp_broadcast(link.id.index)?;
    let socket = socket(AddressFamily::Packet, SockType::Datagram, SockFlag::SOCK_CLOEXEC, None)?;
    bind(socket.as_raw_fd(), &broadcast)?;
    let request = [&ETHERNET_AND_IPV4[..], &REQUEST, &mac.0, &sender.octets(), &[0; 6], &target.octets()].concat();
    exchange(&socket, &broadcast, &request, |packet| {
        packet.get(6..8) == Some(&REPLY) && packet.get(14..18) == Some(&target.octets())
    })
}

/// RFC 4861, 4.3. The kernel fills in the checksum and the source.
fn discover(link: &Link, mac: Mac, target: Ipv6Addr) -> Result<bool, Errno> {
    const SOLICITATION: [u8; 8] = [135, 0, 0, 0, 0, 0, 0, 0];
    const ADVERTISEMENT: u8 = 136;
    const SOURCE_ADDRESS_OPTION: [u8; 2] = [1, 1];
    let socket = socket(AddressFamily::Inet6, SockType::Raw, SockFlag::SOCK_CLOEXEC, SockProtocol::IcmpV6)?;
    setsockopt(&socket, sockopt::BindToDevice, &link.name.clone().into())?;
    setsockopt(&socket, sockopt::Ipv6MulticastHops, &255)?;
    let solicited_node = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0) | (target & Ipv6Addr::from_bits(0xff_ffff));
    let destination = SockaddrIn6::from(SocketAddrV6::new(solicited_node, 0, 0, link.id.index));
    let request = [&SOLICITATION[..], &target.octets(), &SOURCE_ADDRESS_OPTION, &mac.0].concat();
    exchange(&socket, &destination, &request, |packet| {
        packet.first() == Some(&ADVERTISEMENT) && packet.get(8..24) == Some(&target.octets())
    })
}

fn exchange(
    socket: &OwnedFd,
    to: &dyn SockaddrLike,
    request: &[u8],
    is_answer: impl Fn(&[u8]) -> bool,
) -> Result<bool, Errno> {
    let mut packet = [0; 64];
    for _ in 0..TRIES {
        match sendto(socket.as_raw_fd(), request, to, MsgFlags::MSG_DONTWAIT) {
            Ok(_) | Err(Errno::ENOBUFS | Errno::EAGAIN) => {}
            Err(errno) => return Err(errno),
        }
        let end = Instant::now() + WAIT_PER_TRY;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let timeout = PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::ZERO);
            if poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1) {
                let length = recv(socket.as_raw_fd(), &mut packet, MsgFlags::MSG_DONTWAIT)?;
                if is_answer(&packet[..length]) {
                    return Ok(true);
                }
            }
        }
    }
    Ok(false)
}

#[expect(unsafe_code, reason = "nix has no safe way to make a LinkAddr")]
#[expect(clippy::cast_possible_truncation, reason = "the constants and the size are small")]
fn arp_broadcast(index: u32) -> Result<LinkAddr, Errno> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ARP as u16).to_be(),
        sll_ifindex: index.cast_signed(),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 6,
        sll_addr: [0xff; 8],
    };
    // SAFETY: the pointer is to a whole `sockaddr_ll`, which is copied.
    unsafe { LinkAddr::from_raw((&raw const address).cast(), Some(size_of_val(&address) as u32)) }.ok_or(Errno::EINVAL)
}
