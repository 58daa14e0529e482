//! Notifications of links and of ethtool settings. Each is only a prompt to read the link again.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use netlink_sys::protocols::{NETLINK_GENERIC, NETLINK_ROUTE};
use nix::errno::Errno;
use nix::libc;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::netlink::{Message, Netlink};
use super::{Fault, Kernel, KernelError, ethtool};
use crate::link::Link;

#[derive(Debug)]
pub struct Subscription {
    socket: Netlink,
    is_ethtool: bool,
}

#[derive(Debug)]
pub enum Event {
    /// The link is as the message has it, so a card's driver is not known.
    Changed {
        link: Box<Link>,
        has_arrived: bool,
    },
    Removed(u32),
    SettingChanged(u32),
    /// The socket overflowed, and anything may have happened.
    Overrun,
}

impl Kernel {
    pub fn subscribe_to_links() -> Result<Subscription, KernelError> {
        let socket =
            Netlink::subscribe(NETLINK_ROUTE, libc::RTNLGRP_LINK).map_err(|fault| fault.during("watch the links"))?;
        Ok(Subscription { socket, is_ethtool: false })
    }

    pub fn subscribe_to_ethtool(&self) -> Result<Subscription, KernelError> {
        let socket = Netlink::subscribe(NETLINK_GENERIC, self.ethtool_monitor_group()?);
        Ok(Subscription { socket: socket.map_err(|fault| fault.during("watch ethtool"))?, is_ethtool: true })
    }

    /// Shows `each` what one datagram holds, and says whether there was one.
    pub fn next_events(&self, subscription: &Subscription, each: &mut dyn FnMut(Event)) -> Result<bool, KernelError> {
        let parse = |message: Message<'_>| {
            if subscription.is_ethtool {
                ethtool::link_of(message.payload).map(Event::SettingChanged)
            } else {
                self.link_event(message)
            }
        };
        match subscription.socket.try_receive(|message| parse(message).into_iter().for_each(&mut *each)) {
            Ok(()) => Ok(true),
            Err(Errno::EAGAIN) => Ok(false),
            Err(Errno::ENOBUFS | Errno::EMSGSIZE) => {
                each(Event::Overrun);
                Ok(true)
            }
            Err(errno) => Err(Fault::from(errno).during("receive link events")),
        }
    }

    fn link_event(&self, message: Message<'_>) -> Option<Event> {
        // A bridge reports its ports with the same messages, under a family of its own.
        let link = self.parse_link(message.payload).filter(|_| message.payload.first() == Some(&0))?;
        // `ifi_change` is all ones when a link is registered, or moved into this namespace.
        let has_arrived = message.payload.get(12..16) == Some(&[0xff; 4]);
        Some(match message.kind {
            libc::RTM_DELLINK => Event::Removed(link.id.index),
            _ => Event::Changed { link: link.into(), has_arrived },
        })
    }
}

impl AsFd for Subscription {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Lets tokio wait until `source` can be read.
#[expect(unsafe_code, reason = "tokio has no safe way to register a descriptor")]
pub fn readiness(source: &impl AsFd) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and stays the same, for as long as it is owned.
    Ok(unsafe { AsyncFd::register_with_interest(source.as_fd().try_clone_to_owned()?, Interest::READABLE) }?)
}
