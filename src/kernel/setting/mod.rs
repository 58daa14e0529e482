//! One file for each setting: its way to the kernel. Its type and its rules are in `config`.

mod coalesce;
mod irq;
mod mtu;
mod napi;
mod offloads;
mod program;
mod queues;
mod rings;
mod rss;
mod steering;
mod sysctl;
mod tx_queue_length;

use prejoin_core::model::{Kind, Link, Readings, Values, values_of};

use super::error::KernelError;
use super::sockets::Kernel;

type Read<T> = fn(&Kernel, &Link) -> Result<T, KernelError>;

pub struct Access {
    /// Every value of the kind that the link has, with its limits. A link without the feature has none.
    pub read: Read<Readings>,
    /// The values alone, where the limits cost much more to find, or `read` takes them from a `Link` that may be stale.
    values: Option<Read<Values>>,
    /// Sets the given values, and no others.
    pub write: fn(&Kernel, &Link, &Values) -> Result<(), KernelError>,
}

pub fn access(kind: Kind) -> Access {
    match kind {
        Kind::Mtu => mtu::ACCESS,
        Kind::Queues => queues::ACCESS,
        Kind::Rings => rings::ACCESS,
        Kind::Offloads => offloads::ACCESS,
        Kind::TxQueueLength => tx_queue_length::ACCESS,
        Kind::Program => program::ACCESS,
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

pub fn values(kernel: &Kernel, link: &Link, kind: Kind) -> Result<Values, KernelError> {
    let Access { read, values, .. } = access(kind);
    values.map_or_else(|| Ok(values_of(&read(kernel, link)?)), |values| values(kernel, link))
}
