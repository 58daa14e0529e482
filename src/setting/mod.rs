//! The kinds of setting. Each has a file with its config type, its rules and its way to the kernel.
//!
//! To add one, implement [`Setting`] in a new file and list it in [`with_every_setting`].
//! Config, schema, plan, read-back, undo, `revert`, `status` and repair follow from that.

pub mod coalesce;
pub mod irq;
pub mod mtu;
pub mod offloads;
mod placement;
pub mod queues;
mod remark;
pub mod rings;
pub mod steering;
mod target;
#[cfg(test)]
mod tests;
pub mod tx_queue_length;
mod value;

use serde::{Deserialize, Serialize};

pub use self::remark::{AnyRemark, Remark, Unfit, Weight};
pub use self::target::{Context, Resolved, Target, Why};
pub use self::value::{Allowed, Dormant, Interrupt, Reading, Readings, Value, Values, values_of};
use crate::config::Rule;
use crate::finding::Mark;
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

/// The register of settings, in the order in which they are applied.
macro_rules! with_every_setting {
    ($declare:ident) => {
        $declare! {
            /// The MTU in bytes, or max. With `xdp` and no `mtu`, it is lowered to what the driver allows.
            mtu: Mtu($crate::setting::mtu::Mtu),
            /// Queue counts, as for `ethtool -L`. With `xdp` and no `queues`, they are lowered to what the driver allows.
            queues: Queues($crate::setting::queues::Queues),
            /// Descriptors in each queue, as for `ethtool -G`: a number, max or half.
            rings: Rings($crate::setting::rings::Rings),
            /// Features to turn on or off, by the kernel's names or the short ones of `ethtool -K`.
            offloads: Offloads($crate::setting::offloads::Offloads),
            /// The length of the transmit queue, in packets.
            tx_queue_length: TxQueueLength($crate::setting::tx_queue_length::TxQueueLength),
            /// Interrupt moderation, by the names of `ethtool -C`.
            coalesce: Coalesce($crate::setting::coalesce::Coalesce),
            /// The CPUs that take the queues' interrupts: one for each queue, round robin.
            irq: Irq($crate::setting::irq::Irq),
            /// The CPUs over which each RX queue spreads its packets.
            rps: Rps($crate::setting::steering::Rps),
            /// The CPUs to deal out over the TX queues.
            xps: Xps($crate::setting::steering::Xps),
        }
    };
}
pub(crate) use with_every_setting;

pub trait Setting: Sized {
    /// Whether a change makes the driver tear down its queues and build them again.
    const RESTARTS_QUEUES: bool = false;
    /// Whether drivers weigh it before they take an XDP program, so that `xdp` alone manages it.
    const LIMITS_XDP: bool = false;
    /// Whether a restart of the queues can wipe it, or change which values there are. It is then resolved
    /// afresh and set last, after the probe.
    const FOLLOWS_QUEUES: bool = false;

    /// The values that a card should have, or why it cannot have them. Pure.
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved;

    /// Why no change, not even an undo, may be tried on this link now.
    fn hazard(_link: &Link) -> Option<AnyRemark> {
        None
    }

    /// Every value of this kind that the card has. A card without the feature has none.
    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError>;

    /// The same without the card's limits, which can cost more to find. `link` may be from before a write, so a kind
    /// that [`Self::read`] finds in it must ask the kernel again.
    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        Self::read(kernel, link).map(|readings| values_of(&readings))
    }

    /// Sets the given values, and no others.
    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError>;
}

macro_rules! declare_kind {
    ($($(#[$doc:meta])* $key:ident: $kind:ident($type:ty),)+) => {
        /// A [`Setting`] as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(rename_all = "camelCase")]
        pub enum Kind {
            $($kind),+
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),+];

            pub fn restarts_queues(self) -> bool {
                match self { $(Self::$kind => <$type>::RESTARTS_QUEUES),+ }
            }

            pub fn limits_xdp(self) -> bool {
                match self { $(Self::$kind => <$type>::LIMITS_XDP),+ }
            }

            pub fn follows_queues(self) -> bool {
                match self { $(Self::$kind => <$type>::FOLLOWS_QUEUES),+ }
            }

            fn is_given_in(self, rule: &Rule) -> bool {
                match self { $(Self::$kind => rule.$key.is_some()),+ }
            }

            pub fn mark_in(self, rule: &Rule) -> Option<Mark> {
                match self { $(Self::$kind => rule.$key.as_ref()?.mark),+ }
            }

            pub fn resolve(self, rule: &Rule, context: &Context<'_>) -> Resolved {
                match self { $(Self::$kind => <$type>::resolve(rule.$key.as_deref(), context)),+ }
            }

            pub fn hazard(self, link: &Link) -> Option<AnyRemark> {
                match self { $(Self::$kind => <$type>::hazard(link)),+ }
            }

            pub fn read(self, kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
                match self { $(Self::$kind => <$type>::read(kernel, link)),+ }
            }

            pub fn values(self, kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
                match self { $(Self::$kind => <$type>::values(kernel, link)),+ }
            }

            pub fn write(self, kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
                match self { $(Self::$kind => <$type>::write(kernel, link, values)),+ }
            }
        }
    };
}
with_every_setting!(declare_kind);

impl Kind {
    pub fn managed_by(rule: &Rule) -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| kind.is_given_in(rule) || rule.xdp.is_some() && kind.limits_xdp())
    }

    pub fn following_queues() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| kind.follows_queues())
    }

    pub fn limiting_xdp() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|kind| kind.limits_xdp())
    }
}
