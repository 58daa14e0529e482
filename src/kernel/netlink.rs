//! A blocking netlink socket with extended acknowledgements.
//!
//! The kernel carries out a request inside `send`, so there is nothing to await. Reading replies in
//! place also keeps memory flat through a dump of thousands of pod links.

use std::cell::{Cell, RefCell};
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_ACK_TLVS, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST, NLMSG_ALIGNTO,
    NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NetlinkSerializable,
};
use netlink_sys::{Socket, SocketAddr};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{setsockopt, sockopt};
use nix::sys::time::TimeVal;

use super::attribute::Attributes;
use super::error::OsError;

const REPLY_TIMEOUT: TimeVal = TimeVal::new(10, 0);
/// The kernel fills a dump's datagrams up to 32 KiB.
const BUFFER_SIZE: usize = 64 * 1024;
const EVENT_QUEUE_SIZE: usize = 1024 * 1024;
const HEADER_SIZE: usize = size_of::<libc::nlmsghdr>();
const NLMSGERR_ATTR_MSG: u16 = 1;
const DUMP_ATTEMPTS: u32 = 16;
const PAUSE_AFTER_A_CHANGE: Duration = Duration::from_millis(5);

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
    pub fn open(protocol: isize) -> Result<Self, OsError> {
        let mut socket = Socket::new(protocol)?;
        socket.bind_auto()?;
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_ext_ack(true)?;
        socket.set_cap_ack(true)?;
        // Makes the kernel honour the filter in a dump request.
        socket.set_netlink_get_strict_chk(true)?;
        setsockopt(&socket, sockopt::ReceiveTimeout, &REPLY_TIMEOUT)?;
        Ok(Self {
            socket,
            sequence: Cell::new(0),
            buffer: RefCell::new(Vec::with_capacity(BUFFER_SIZE)),
        })
    }

    /// A socket that only listens to one multicast group.
    pub fn subscribe(protocol: isize, group: u32) -> Result<Self, OsError> {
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

    /// Asks for a change.
    pub fn change(&self, request: impl NetlinkSerializable, flags: u16) -> Result<(), OsError> {
        self.receive(self.send([request], NLM_F_ACK | flags)?, |_| Continue(()))
            .map(drop)
    }

    /// Asks for two changes in one system call, which not even SIGKILL can split. Gives the first one's answer.
    pub fn change_both<M: NetlinkSerializable>(&self, first: M, second: M) -> Result<(), OsError> {
        self.receive(self.send([first, second], NLM_F_ACK)?, |_| Continue(()))
            .map(drop)
    }

    /// Asks for one reply, and gives its payload.
    pub fn get(&self, request: impl NetlinkSerializable) -> Result<Vec<u8>, OsError> {
        let mut reply = None;
        self.receive(self.send([request], 0)?, |payload| {
            reply = Some(payload.to_vec());
            Break(())
        })?;
        reply.ok_or(Errno::ENOMSG.into())
    }

    /// Gives what `pick` takes from each entry. A dump that changes under way can skip entries, so it is repeated,
    /// and fails if it stays so: pods may never stop coming.
    pub fn dump<T>(
        &self,
        request: &(impl NetlinkSerializable + Clone),
        pick: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<Vec<T>, OsError> {
        for attempt in 1..=DUMP_ATTEMPTS {
            let mut entries = Vec::new();
            let flags = self.receive(self.send([request.clone()], NLM_F_DUMP)?, |payload| {
                entries.extend(pick(payload));
                Continue(())
            })?;
            if flags & NLM_F_DUMP_INTR == 0 {
                return Ok(entries);
            }
            tracing::debug!("kernel: the list changed under way, in attempt {attempt}");
            std::thread::sleep(PAUSE_AFTER_A_CHANGE * attempt);
        }
        Err(Errno::EAGAIN.into())
    }

    /// Gives the sequence number of the first request.
    fn send<M: NetlinkSerializable>(
        &self,
        requests: impl IntoIterator<Item = M>,
        flags: u16,
    ) -> Result<u32, OsError> {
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

    fn datagram<'a>(&self, buffer: &'a mut Vec<u8>, flags: libc::c_int) -> Result<&'a [u8], Errno> {
        buffer.clear();
        let length = self
            .socket
            .recv(buffer, flags | libc::MSG_TRUNC)
            .map_err(|error| OsError::from(error).errno)?;
        buffer.get(..length).ok_or(Errno::EMSGSIZE)
    }

    /// Reads the answer to `sequence` until it ends or `each` has had enough, passing over what is left of earlier
    /// answers. Gives the flags of all its messages together, the last included.
    fn receive(
        &self,
        sequence: u32,
        mut each: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<u16, OsError> {
        let mut buffer = self.buffer.borrow_mut();
        let mut flags = 0;
        loop {
            let datagram = match self.datagram(&mut buffer, 0) {
                Err(Errno::EINTR) => continue,
                Err(Errno::EAGAIN) => return Err(Errno::ETIMEDOUT.into()),
                datagram => datagram?,
            };
            for message in messages(datagram).filter(|message| message.sequence == sequence) {
                flags |= message.flags;
                match message.kind {
                    NLMSG_ERROR => {
                        return message.verdict(size_of::<libc::nlmsgerr>()).map(|()| flags);
                    }
                    NLMSG_DONE => return message.verdict(size_of::<libc::c_int>()).map(|()| flags),
                    _ if each(message.payload).is_break() => return Ok(flags),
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
        datagram = datagram
            .get(length.next_multiple_of(NLMSG_ALIGNTO.into())..)
            .unwrap_or_default();
        Some(message)
    })
}

impl Message<'_> {
    /// Both kinds of last message start with a negated errno, and end with the extended acknowledgement.
    fn verdict(self, fixed_size: usize) -> Result<(), OsError> {
        let code = self
            .payload
            .first_chunk()
            .map_or(-libc::EBADMSG, |code| i32::from_ne_bytes(*code));
        if code >= 0 {
            return Ok(());
        }
        let has_text = self.flags & NLM_F_ACK_TLVS != 0;
        let text = Attributes::after(fixed_size, self.payload)
            .text(NLMSGERR_ATTR_MSG)
            .filter(|_| has_text);
        Err(OsError {
            errno: Errno::from_raw(-code),
            text,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::{FromRawFd, IntoRawFd};
    use std::os::unix::net::UnixDatagram;

    use netlink_packet_route::RouteNetlinkMessage;

    use super::*;

    /// A socket pair stands in for the kernel. It answers each dump with one entry, which is the attempt's number, and
    /// marks only the last message of an attempt that was interrupted.
    #[expect(
        unsafe_code,
        reason = "netlink-sys adopts a descriptor in no other way"
    )]
    fn dump(interrupted_attempts: u32) -> Result<Vec<u8>, OsError> {
        let (ours, kernel) = UnixDatagram::pair().unwrap();
        // SAFETY: the descriptor has just been given up by its owner.
        let socket = unsafe { Socket::from_raw_fd(ours.into_raw_fd()) };
        std::thread::spawn(move || {
            for attempt in 1..=DUMP_ATTEMPTS {
                let message = |kind: u16, flags: u16, payload: u32| {
                    let kind_and_flags = u32::from(kind) | u32::from(flags) << 16;
                    [20, kind_and_flags, attempt, 0, payload]
                        .map(u32::to_le_bytes)
                        .concat()
                };
                let flags = if attempt <= interrupted_attempts {
                    NLM_F_DUMP_INTR
                } else {
                    0
                };
                kernel.recv(&mut [0; 64]).unwrap();
                kernel
                    .send(
                        &[
                            message(libc::RTM_NEWLINK, 0, attempt),
                            message(NLMSG_DONE, flags, 0),
                        ]
                        .concat(),
                    )
                    .unwrap();
                if flags == 0 {
                    break;
                }
            }
        });
        let netlink = Netlink {
            socket,
            sequence: Cell::new(0),
            buffer: Vec::with_capacity(BUFFER_SIZE).into(),
        };
        netlink.dump(
            &RouteNetlinkMessage::GetLink(super::super::links::link_message(0, Vec::new())),
            |entry| Some(entry[0]),
        )
    }

    #[test]
    fn an_interrupted_dump_is_thrown_away_and_one_that_stays_so_fails() {
        assert_eq!(dump(2), Ok(vec![3]));
        assert_eq!(dump(DUMP_ATTEMPTS), Err(Errno::EAGAIN.into()));
    }
}
