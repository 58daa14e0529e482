//! A blocking netlink socket with extended acknowledgements.
//!
//! The kernel carries out a request inside `send`, so there is nothing to await. Reading replies in
//! place also keeps memory flat through a dump of thousands of pod links.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_ACK_TLVS, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer,
    NetlinkHeader, NetlinkMessage, NetlinkPayload, NetlinkSerializable,
};
use netlink_sys::{Socket, SocketAddr};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{setsockopt, sockopt};
use nix::sys::time::TimeVal;

use super::Fault;
use super::attribute::Attributes;

const REPLY_TIMEOUT: TimeVal = TimeVal::new(10, 0);
/// The kernel fills a dump's datagrams up to 32 KiB.
const BUFFER_SIZE: usize = 64 * 1024;
const EVENT_QUEUE_SIZE: usize = 1024 * 1024;
const HEADER_SIZE: usize = size_of::<libc::nlmsghdr>();
const NLMSGERR_ATTR_MSG: u16 = 1;
const DUMP_ATTEMPTS: usize = 4;

#[derive(Debug)]
pub struct Netlink {
    socket: Socket,
    sequence: Cell<u32>,
    buffer: RefCell<Vec<u8>>,
}

/// One message of a datagram.
#[derive(Clone, Copy, Debug)]
pub struct Message<'a> {
    pub kind: u16,
    flags: u16,
    sequence: u32,
    pub payload: &'a [u8],
}

impl Netlink {
    pub fn open(protocol: isize) -> Result<Self, Fault> {
        let mut socket = Socket::new(protocol)?;
        socket.bind_auto()?;
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        // Makes the kernel honour the filter in a dump request.
        socket.set_netlink_get_strict_chk(true)?;
        setsockopt(&socket, sockopt::ReceiveTimeout, &REPLY_TIMEOUT)?;
        Ok(Self { socket, sequence: Cell::new(0), buffer: RefCell::new(Vec::with_capacity(BUFFER_SIZE)) })
    }

    /// A socket that only listens to one multicast group.
    pub fn subscribe(protocol: isize, group: u32) -> Result<Self, Fault> {
        let netlink = Self::open(protocol)?;
        // A smaller queue, as in a user namespace, only means that a burst of pods costs a dump.
        let _ = setsockopt(&netlink.socket, sockopt::RcvBufForce, &EVENT_QUEUE_SIZE);
        netlink.socket.add_membership(group)?;
        Ok(netlink)
    }

    /// Shows `each` the messages of one datagram, without waiting for one.
    pub fn try_receive(&self, each: impl FnMut(Message<'_>)) -> Result<(), Errno> {
        let mut buffer = self.buffer.borrow_mut();
        messages(self.datagram(&mut buffer, libc::MSG_DONTWAIT)?).for_each(each);
        Ok(())
    }

    /// Unique to the socket's namespace until reboot. Zero before Linux 5.14.
    #[expect(unsafe_code, reason = "nix has no SO_NETNS_COOKIE")]
    pub fn namespace_cookie(&self) -> u64 {
        const SO_NETNS_COOKIE: libc::c_int = 71;
        let (mut cookie, mut length) = (0_u64, 8);
        // SAFETY: the kernel writes at most `length` bytes, which is the size of `cookie`.
        unsafe {
            libc::getsockopt(
                self.socket.as_raw_fd(),
                libc::SOL_SOCKET,
                SO_NETNS_COOKIE,
                (&raw mut cookie).cast(),
                &raw mut length,
            );
        }
        cookie
    }

    /// Asks for a change.
    pub fn change(&self, request: impl NetlinkSerializable, flags: u16) -> Result<(), Fault> {
        let sequence = self.send([request], NLM_F_ACK | flags)?;
        self.receive(sequence, |_| Continue(()))
    }

    /// Asks for two changes in one system call, which not even SIGKILL can split. Gives the first one's answer.
    pub fn change_both<M: NetlinkSerializable>(&self, first: M, second: M) -> Result<(), Fault> {
        let sequence = self.send([first, second], NLM_F_ACK)?;
        self.receive(sequence, |_| Continue(()))
    }

    /// Asks for one reply, and gives its payload.
    pub fn get(&self, request: impl NetlinkSerializable) -> Result<Vec<u8>, Fault> {
        let sequence = self.send([request], 0)?;
        let mut reply = None;
        self.receive(sequence, |message| {
            reply = Some(message.payload.to_vec());
            Break(())
        })?;
        reply.ok_or(Errno::ENOMSG.into())
    }

    /// Shows `each` the payload of every entry. A dump that changes under way can skip entries, and is
    /// repeated, so `each` may see one twice. Attempts are bounded, since pods may never stop coming.
    pub fn dump(&self, request: &(impl NetlinkSerializable + Clone), mut each: impl FnMut(&[u8])) -> Result<(), Fault> {
        for _ in 0..DUMP_ATTEMPTS {
            let sequence = self.send([request.clone()], NLM_F_DUMP)?;
            let mut was_disturbed = false;
            self.receive(sequence, |message| {
                was_disturbed |= message.flags & NLM_F_DUMP_INTR != 0;
                each(message.payload);
                Continue(())
            })?;
            if !was_disturbed {
                break;
            }
        }
        Ok(())
    }

    /// Gives the sequence number of the first request.
    fn send<M: NetlinkSerializable>(&self, requests: impl IntoIterator<Item = M>, flags: u16) -> Result<u32, Fault> {
        let first = self.sequence.get().wrapping_add(1);
        let mut datagram = Vec::new();
        for request in requests {
            self.sequence.update(|sequence| sequence.wrapping_add(1));
            let mut header = NetlinkHeader::default();
            header.flags = NLM_F_REQUEST | flags;
            header.sequence_number = self.sequence.get();
            let mut message = NetlinkMessage::new(header, NetlinkPayload::InnerMessage(request));
            message.finalize();
            let start = datagram.len();
            datagram.resize(start + message.buffer_len(), 0);
            message.serialize(&mut datagram[start..]);
        }
        self.socket.send(&datagram, 0)?;
        Ok(first)
    }

    /// Fills the buffer's spare room, so that only the pages which a reply needs are ever touched.
    fn datagram<'a>(&self, buffer: &'a mut Vec<u8>, flags: libc::c_int) -> Result<&'a [u8], Errno> {
        buffer.clear();
        let length = self.socket.recv(buffer, flags | libc::MSG_TRUNC).map_err(|error| Fault::from(error).errno)?;
        buffer.get(..length).ok_or(Errno::EMSGSIZE)
    }

    /// Reads the answer to `sequence` until it ends or `each` has had enough, passing over what is left of earlier answers.
    fn receive(&self, sequence: u32, mut each: impl FnMut(Message<'_>) -> ControlFlow<()>) -> Result<(), Fault> {
        let mut buffer = self.buffer.borrow_mut();
        loop {
            let datagram = match self.datagram(&mut buffer, 0) {
                Err(Errno::EINTR) => continue,
                Err(Errno::EAGAIN) => return Err(Errno::ETIMEDOUT.into()),
                datagram => datagram?,
            };
            for message in messages(datagram).filter(|message| message.sequence == sequence) {
                match message.kind {
                    NLMSG_ERROR => return message.verdict(size_of::<libc::nlmsgerr>()),
                    NLMSG_DONE => return message.verdict(size_of::<libc::c_int>()),
                    _ if each(message).is_break() => return Ok(()),
                    _ => {}
                }
            }
        }
    }
}

impl AsFd for Netlink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

fn messages(mut datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let header = NetlinkBuffer::new_checked(datagram).ok()?;
        let length = header.length() as usize;
        let message = Message {
            kind: header.message_type(),
            flags: header.flags(),
            sequence: header.sequence_number(),
            payload: datagram.get(HEADER_SIZE..length)?,
        };
        datagram = datagram.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

impl Message<'_> {
    /// Both kinds of last message start with a negated errno, and end with the extended acknowledgement.
    fn verdict(self, fixed_size: usize) -> Result<(), Fault> {
        let code = self.payload.first_chunk().map_or(-libc::EBADMSG, |code| i32::from_ne_bytes(*code));
        if code >= 0 {
            return Ok(());
        }
        let has_text = self.flags & NLM_F_ACK_TLVS != 0;
        let text = Attributes::after(fixed_size, self.payload).text(NLMSGERR_ATTR_MSG).filter(|_| has_text);
        Err(Fault { errno: Errno::from_raw(-code), text })
    }
}
