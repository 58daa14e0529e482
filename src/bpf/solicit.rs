//! Draws packets from a neighbour, by ARP (RFC 826) or by IPv6 neighbour discovery (RFC 4861, 4.3).
//!
//! A VPC's router answers both whatever the security groups say, which cannot be said of ping.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, LinkAddr, MsgFlags, SockFlag, SockProtocol, SockType, SockaddrIn6, SockaddrLike,
    bind, recv, sendto, setsockopt, socket, sockopt,
};
use prejoin_core::model::{Link, Mac};

use crate::kernel::Kernel;

pub const WAIT_PER_TRY: Duration = Duration::from_millis(100);

const ARP_FOR_ETHERNET_AND_IPV4: [u8; 6] = [0, 1, 8, 0, 6, 4];
const ARP_REQUEST: [u8; 2] = [0, 1];
const ARP_REPLY: [u8; 2] = [0, 2];
const SOLICITATION: [u8; 8] = [135, 0, 0, 0, 0, 0, 0, 0];
const ADVERTISEMENT: u8 = 136;
const SOURCE_ADDRESS_OPTION: [u8; 2] = [1, 1];
const ICMPV6: u8 = 58;
const HOP_LIMIT: u8 = 255;

/// Sees the replies that reach the network stack while it lives.
pub struct Asker {
    pub neighbour: IpAddr,
    /// The request as it is on the wire.
    pub frame: Vec<u8>,
    socket: OwnedFd,
    destination: Box<dyn SockaddrLike>,
    request: Vec<u8>,
}

impl Asker {
    pub fn new(kernel: &Kernel, link: &Link, neighbour: IpAddr) -> Result<Self, Errno> {
        let mac = link.mac.ok_or(Errno::EADDRNOTAVAIL)?;
        let own = kernel.addresses(link.id.index).unwrap_or_default();
        match neighbour {
            IpAddr::V4(target) => {
                let sender = own.iter().find_map(|address| {
                    if let IpAddr::V4(own) = address {
                        Some(*own)
                    } else {
                        None
                    }
                });
                Self::by_arp(link, mac, sender.unwrap_or(Ipv4Addr::UNSPECIFIED), target)
            }
            IpAddr::V6(target) => {
                let own = own.iter().filter_map(|address| {
                    if let IpAddr::V6(own) = address {
                        Some(*own)
                    } else {
                        None
                    }
                });
                let source = own.min_by_key(|own| {
                    own.is_unicast_link_local() != target.is_unicast_link_local()
                });
                Self::by_discovery(link, mac, source.ok_or(Errno::EADDRNOTAVAIL)?, target)
            }
        }
    }

    fn by_arp(
        link: &Link,
        Mac(mac): Mac,
        sender: Ipv4Addr,
        target: Ipv4Addr,
    ) -> Result<Self, Errno> {
        let broadcast = broadcast(link.id.index, libc::ETH_P_ARP)?;
        let socket = socket(
            AddressFamily::Packet,
            SockType::Datagram,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        bind(socket.as_raw_fd(), &broadcast)?;
        let request = [
            &ARP_FOR_ETHERNET_AND_IPV4[..],
            &ARP_REQUEST,
            &mac,
            &sender.octets(),
            &[0; 6],
            &target.octets(),
        ]
        .concat();
        let frame = [&[0xff; 6][..], &mac, &[0x08, 0x06], &request].concat();
        Ok(Self {
            neighbour: target.into(),
            frame,
            socket,
            destination: Box::new(broadcast),
            request,
        })
    }

    /// For a request that goes through the socket, the kernel picks the source and fills in the checksum.
    fn by_discovery(
        link: &Link,
        Mac(mac): Mac,
        source: Ipv6Addr,
        target: Ipv6Addr,
    ) -> Result<Self, Errno> {
        let socket = socket(
            AddressFamily::Inet6,
            SockType::Raw,
            SockFlag::SOCK_CLOEXEC,
            SockProtocol::IcmpV6,
        )?;
        setsockopt(&socket, sockopt::BindToDevice, &link.name.clone().into())?;
        setsockopt(&socket, sockopt::Ipv6MulticastHops, &HOP_LIMIT.into())?;
        let group = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0)
            | (target & Ipv6Addr::from_bits(0xff_ffff));
        let request = [
            &SOLICITATION[..],
            &target.octets(),
            &SOURCE_ADDRESS_OPTION,
            &mac,
        ]
        .concat();

        let addresses = [source.octets(), group.octets()].concat();
        let length = [0, 32];
        let checksum = checksum(&[&addresses[..], &length, &[0, ICMPV6], &request].concat());
        let ethernet = [
            &[0x33, 0x33][..],
            &group.octets()[12..],
            &mac,
            &[0x86, 0xdd],
        ]
        .concat();
        let ip = [
            &[0x60, 0, 0, 0][..],
            &length,
            &[ICMPV6, HOP_LIMIT],
            &addresses,
        ]
        .concat();
        let frame = [&ethernet[..], &ip, &request[..2], &checksum, &request[4..]].concat();
        let destination = Box::new(SockaddrIn6::from(SocketAddrV6::new(
            group,
            0,
            0,
            link.id.index,
        )));
        Ok(Self {
            neighbour: target.into(),
            frame,
            socket,
            destination,
            request,
        })
    }

    /// Whether the neighbour answered. The first tries may be lost, if the queues have only just restarted.
    pub fn ask(&self, tries: u32) -> Result<bool, Errno> {
        for _ in 0..tries {
            self.send()?;
            if self.is_answered_within(WAIT_PER_TRY)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn send(&self) -> Result<(), Errno> {
        match sendto(
            self.socket.as_raw_fd(),
            &self.request,
            self.destination.as_ref(),
            MsgFlags::MSG_DONTWAIT,
        ) {
            Ok(_) | Err(Errno::ENOBUFS | Errno::EAGAIN) => Ok(()),
            Err(errno) => Err(errno),
        }
    }

    pub fn is_answered_within(&self, time: Duration) -> Result<bool, Errno> {
        let end = Instant::now() + time;
        let mut packet = [0; 64];
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let timeout =
                PollTimeout::try_from(left + Duration::from_millis(1)).unwrap_or(PollTimeout::ZERO);
            if poll(
                &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)],
                timeout,
            ) == Ok(1)
            {
                let length = recv(self.socket.as_raw_fd(), &mut packet, MsgFlags::MSG_DONTWAIT)?;
                if self.is_answer(&packet[..length]) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    pub fn is_answer_in(&self, frame: &[u8]) -> bool {
        frame
            .get(self.frame.len() - self.request.len()..)
            .is_some_and(|packet| self.is_answer(packet))
    }

    fn is_answer(&self, packet: &[u8]) -> bool {
        match self.neighbour {
            IpAddr::V4(target) => {
                packet.get(6..8) == Some(&ARP_REPLY) && packet.get(14..18) == Some(&target.octets())
            }
            IpAddr::V6(target) => {
                packet.first() == Some(&ADVERTISEMENT)
                    && packet.get(8..24) == Some(&target.octets())
            }
        }
    }
}

/// RFC 1071, for an even number of bytes.
fn checksum(bytes: &[u8]) -> [u8; 2] {
    let mut sum = 0_u16;
    for word in bytes.as_chunks().0 {
        let (wrapped, carry) = sum.overflowing_add(u16::from_be_bytes(*word));
        sum = wrapped + u16::from(carry);
    }
    (!sum).to_be_bytes()
}

#[expect(unsafe_code, reason = "nix has no safe way to make a LinkAddr")]
#[expect(
    clippy::cast_possible_truncation,
    reason = "the constants and the size are small"
)]
pub fn broadcast(index: u32, protocol: i32) -> Result<LinkAddr, Errno> {
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (protocol.cast_unsigned() as u16).to_be(),
        sll_ifindex: index.cast_signed(),
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 6,
        sll_addr: [0xff; 8],
    };
    // SAFETY: the pointer is to a whole `sockaddr_ll`, which is copied.
    unsafe {
        LinkAddr::from_raw(
            (&raw const address).cast(),
            Some(size_of_val(&address) as u32),
        )
    }
    .ok_or(Errno::EINVAL)
}
