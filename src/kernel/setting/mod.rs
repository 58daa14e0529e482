//! One file for each setting: its way to the kernel. Its type and its rules are in `config`.

mod access;
mod coalesce;
mod irq;
mod mtu;
mod napi;
mod offloads;
mod queues;
mod rings;
mod rss;
mod steering;
mod sysctl;
mod table;
mod tx_queue_length;

use nix::errno::Errno;
use prejoin_core::driver;
use prejoin_core::model::{Direction, Key, Kind, Link, Peer, Readings, Value, Values, values_of};

use self::access::Access;
use super::error::{KernelError, OsError};
use super::sockets::Kernel;

/// A program is attached through `bpf`, and only the record tells which one is prejoin's.
const NOT_A_SETTING: Access = Access {
    read: |_, _| Ok(Readings::new()),
    values: None,
    write: |_, link, _| {
        Err(OsError::from(Errno::EOPNOTSUPP).during(format!("set a program on {}", link.name)))
    },
};

impl Kernel {
    pub fn read(&self, link: &Link, kind: Kind) -> Result<Readings, KernelError> {
        (access(kind).read)(self, link)
    }

    /// As they are now, however old `link` is.
    pub fn values(&self, link: &Link, kind: Kind) -> Result<Values, KernelError> {
        match access(kind).values {
            Some(values) => values(self, link),
            None => Ok(values_of(&self.read(link, kind)?)),
        }
    }

    pub fn write(&self, link: &Link, kind: Kind, values: &Values) -> Result<(), KernelError> {
        (access(kind).write)(self, link, values)
    }

    /// The other end of a pair, wherever it is.
    pub fn peer(&self, link: &Link) -> Option<Peer> {
        if !driver::of(&link.driver).has_peer {
            return None;
        }
        let (peer, is_here) = self.other_end(link)?;
        if !is_here {
            return Some(Peer {
                name: format!("{} (in another namespace)", peer.name),
                mtu: peer.mtu,
                tx_queues: None,
            });
        }
        let queues = self.values(&peer, Kind::Queues).unwrap_or_default();
        let tx_queues = queues
            .get(&Key::Queues(Direction::Tx))
            .and_then(Value::number);
        Some(Peer {
            name: peer.name,
            mtu: peer.mtu,
            tx_queues,
        })
    }
}

fn access(kind: Kind) -> Access {
    match kind {
        Kind::Mtu => mtu::ACCESS,
        Kind::Queues => queues::ACCESS,
        Kind::Rings => rings::ACCESS,
        Kind::Offloads => offloads::ACCESS,
        Kind::TxQueueLength => tx_queue_length::ACCESS,
        Kind::Program => NOT_A_SETTING,
        Kind::Napi => napi::ACCESS,
        Kind::Sysctl => sysctl::ACCESS,
        Kind::Rss => rss::ACCESS,
        Kind::Coalesce => coalesce::ACCESS,
        Kind::Irq => irq::ACCESS,
        Kind::Rps => steering::RPS,
        Kind::Xps => steering::XPS,
        Kind::FlowSteering => steering::FLOWS,
    }
}
