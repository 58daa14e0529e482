//! All that wakes the daemon from outside: links, ethtool's settings, files and signals.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use netlink_packet_route::AddressFamily;
use netlink_packet_route::link::{LinkFlags, LinkHeader};
use netlink_sys::protocols::{NETLINK_GENERIC, NETLINK_ROUTE};
use nix::errno::Errno;
use nix::libc;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use prejoin_core::model::LinkEvent;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::kernel::{
    Kernel, KernelError, Message, Netlink, OsError, ask, attributes_of, ethtool, parse_link,
};
use crate::state::State;
use crate::system::LINK_STATES;

/// A storm of events must not keep repairs waiting.
const DATAGRAMS_PER_TURN: usize = 256;

#[derive(Debug)]
pub enum Notification {
    Link(LinkEvent),
    /// This file of the state was replaced or removed.
    StateFile(String),
    /// Changes to files were lost.
    Overflow,
    Stop,
}

pub struct Notifications {
    namespace: u64,
    links: Source<Netlink>,
    settings: Source<Netlink>,
    files: Source<Inotify>,
    stops: [Signal; 2],
}

struct Source<T>(T, AsyncFd<OwnedFd>);

impl Notifications {
    /// Must be called inside a tokio runtime.
    pub fn open(kernel: &Kernel, state: &State) -> Result<Self, KernelError> {
        let monitor_group = kernel.ethtool()?.monitor_group;
        ask("watch the interfaces", || {
            let files = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
            files.add_watch(
                &state.path(""),
                AddWatchFlags::IN_MOVED_TO | AddWatchFlags::IN_DELETE,
            )?;
            Ok(Self {
                namespace: kernel.platform.namespace,
                links: Source::new(Netlink::subscribe(NETLINK_ROUTE, libc::RTNLGRP_LINK)?)?,
                settings: Source::new(Netlink::subscribe(NETLINK_GENERIC, monitor_group)?)?,
                files: Source::new(files)?,
                stops: [
                    signal(SignalKind::terminate())?,
                    signal(SignalKind::interrupt())?,
                ],
            })
        })
    }

    /// networkd may start later, or never.
    pub fn watch_networkd(&self) {
        let _ = self
            .files
            .0
            .add_watch(LINK_STATES, AddWatchFlags::IN_MOVED_TO);
    }

    /// Loses nothing if it is cancelled.
    pub async fn next(&mut self) -> Result<Vec<Notification>, KernelError> {
        let [terminate, interrupt] = &mut self.stops;
        let namespace = self.namespace;
        let received = tokio::select! {
            _ = terminate.recv() => Ok(vec![Notification::Stop]),
            _ = interrupt.recv() => Ok(vec![Notification::Stop]),
            events = self.links.receive(|message| link_event(message, namespace)) => events,
            events = self.settings.receive(|message| ethtool::link_of(message.payload).map(LinkEvent::SettingChanged)) => events,
            events = self.files.receive() => events,
        };
        received.map_err(|error| OsError::from(error).during("wait for events"))
    }
}

impl<T: AsFd> Source<T> {
    #[expect(unsafe_code, reason = "tokio has no safe way to register a descriptor")]
    fn new(source: T) -> io::Result<Self> {
        let copy = source.as_fd().try_clone_to_owned()?;
        // SAFETY: an `OwnedFd` stays open, and stays the same, for as long as it is owned.
        Ok(Self(source, unsafe {
            AsyncFd::register_with_interest(copy, Interest::READABLE)
        }?))
    }
}

impl Source<Netlink> {
    async fn receive(
        &self,
        parse: impl Fn(Message<'_>) -> Option<LinkEvent>,
    ) -> io::Result<Vec<Notification>> {
        let mut ready = self.1.readable().await?;
        let mut events = Vec::new();
        for _ in 0..DATAGRAMS_PER_TURN {
            match self.0.try_receive(|message| events.extend(parse(message))) {
                Err(Errno::EAGAIN) => {
                    ready.clear_ready();
                    break;
                }
                Err(Errno::ENOBUFS | Errno::EMSGSIZE) => events.push(LinkEvent::Overrun),
                received => received?,
            }
        }
        Ok(events.into_iter().map(Notification::Link).collect())
    }
}

impl Source<Inotify> {
    async fn receive(&self) -> io::Result<Vec<Notification>> {
        let events = self
            .1
            .async_io(Interest::READABLE, |_| Ok(self.0.read_events()?))
            .await?;
        let names = events
            .into_iter()
            .map(|event| event.name.and_then(|name| name.into_string().ok()));
        Ok(names
            .map(|name| name.map_or(Notification::Overflow, of_file))
            .collect())
    }
}

/// networkd names its file on each link by the link's index.
fn of_file(name: String) -> Notification {
    match name.parse() {
        Ok(index) => Notification::Link(LinkEvent::SettingChanged(index)),
        Err(_) => Notification::StateFile(name),
    }
}

fn link_event(message: Message<'_>, namespace: u64) -> Option<LinkEvent> {
    // A bridge reports its ports with the same messages, under a family of its own.
    let header = LinkHeader::parse(message.payload)
        .ok()
        .filter(|header| header.interface_family == AddressFamily::Unspec)?;
    if message.kind == libc::RTM_DELLINK {
        let is_deleted = attributes_of(message.payload)
            .bytes(libc::IFLA_NEW_NETNSID)
            .is_none();
        return Some(LinkEvent::Removed {
            index: header.index,
            is_deleted,
        });
    }
    // `ifi_change` is all ones when a link is registered, or moved into this namespace.
    let has_arrived = header.change_mask == LinkFlags::from_bits_retain(u32::MAX);
    Some(LinkEvent::Changed {
        link: parse_link(message.payload, namespace)?.into(),
        has_arrived,
    })
}
