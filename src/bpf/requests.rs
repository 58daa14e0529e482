//! Counts the requests to a neighbour that leave through the network stack, whoever sends them.
//!
//! A reply does not say which request drew it. But a packet socket sees every frame that the stack sends, and none that
//! XDP sends, so the replies beyond this count are the probe's.

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc::{self, BPF_ABS, BPF_B, BPF_H, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET, sock_filter};
use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, bind, recv, socket};
use prejoin_core::model::Link;

use super::orders::SOLICITATION_SIZE;
use super::solicit::{Asker, broadcast};

/// The parts of a frame that make it a request from this interface to that neighbour: the source and the protocol, the
/// operation, and the target.
const OF_ARP: [Range<usize>; 3] = [6..14, 20..22, 38..42];
const OF_DISCOVERY: [Range<usize>; 3] = [6..14, 54..55, 62..78];
/// A flood must not keep the caller from its own deadline.
const MOST_AT_A_TIME: usize = 4096;

/// ARP and `ICMPv6`, so that a busy interface cannot crowd the requests out of the socket's buffer.
const FILTER: [sock_filter; 7] = [
    instruction(BPF_LD | BPF_H | BPF_ABS, 12, 0, 0),
    instruction(BPF_JMP | BPF_JEQ, libc::ETH_P_ARP as u32, 3, 0),
    instruction(BPF_JMP | BPF_JEQ, libc::ETH_P_IPV6 as u32, 0, 3),
    instruction(BPF_LD | BPF_B | BPF_ABS, 20, 0, 0),
    instruction(BPF_JMP | BPF_JEQ, libc::IPPROTO_ICMPV6 as u32, 0, 1),
    instruction(BPF_RET, u32::MAX, 0, 0),
    instruction(BPF_RET, 0, 0, 0),
];

pub struct Requests<'a> {
    socket: OwnedFd,
    asker: &'a Asker,
    count: u32,
}

impl<'a> Requests<'a> {
    pub fn like_those_of(asker: &'a Asker, link: &Link) -> Result<Self, Errno> {
        let socket = socket(
            AddressFamily::Packet,
            SockType::Raw,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        attach_filter(&socket)?;
        bind(
            socket.as_raw_fd(),
            &broadcast(link.id.index, libc::ETH_P_ALL)?,
        )?;
        Ok(Self {
            socket,
            asker,
            count: 0,
        })
    }

    pub fn so_far(&mut self) -> u32 {
        let parts = if self.asker.neighbour.is_ipv4() {
            OF_ARP
        } else {
            OF_DISCOVERY
        };
        let mut buffer = [0; SOLICITATION_SIZE];
        for _ in 0..MOST_AT_A_TIME {
            let Ok(length) = recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT)
            else {
                break;
            };
            let frame = &buffer[..length];
            if parts
                .iter()
                .all(|part| frame.get(part.clone()) == self.asker.frame.get(part.clone()))
            {
                self.count += 1;
            }
        }
        self.count
    }
}

/// A jump skips `if_true` or `if_false` instructions.
#[expect(clippy::cast_possible_truncation, reason = "an opcode has 8 bits")]
const fn instruction(code: u32, operand: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: if_true,
        jf: if_false,
        k: operand,
    }
}

#[expect(unsafe_code, reason = "nix has no option for a socket's filter")]
#[expect(clippy::cast_possible_truncation, reason = "the sizes are small")]
fn attach_filter(socket: &OwnedFd) -> Result<(), Errno> {
    let mut filter = FILTER;
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_mut_ptr(),
    };
    // SAFETY: the pointer is to a whole `sock_fprog`, whose instructions outlive the call. The kernel copies both.
    let result = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            (&raw const program).cast(),
            size_of_val(&program) as u32,
        )
    };
    Errno::result(result).map(drop)
}
