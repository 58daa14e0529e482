//! One file for each setting: its type in the config, and its pure rules.

mod coalesce;
mod context;
mod irq;
mod issue;
mod mtu;
mod napi;
mod offloads;
mod placement;
mod program;
mod queues;
mod rings;
mod rss;
mod steering;
mod sysctl;
mod tx_queue_length;

pub use self::coalesce::Coalesce;
pub use self::context::SettingContext;
pub use self::irq::Irq;
pub use self::issue::{Impact, SettingIssue};
pub use self::mtu::{IPV6_MINIMUM, Mtu, below_ipv6};
pub use self::napi::Napi;
pub use self::offloads::Offloads;
pub use self::program::{ObjectSource, Program, without_credentials};
pub use self::queues::Queues;
pub use self::rings::Rings;
pub use self::rss::Rss;
pub use self::steering::{Rps, Xps};
pub use self::sysctl::Sysctl;
pub use self::tx_queue_length::TxQueueLength;
use crate::model::Target;

pub type Resolved = Vec<Result<Target, SettingIssue>>;

pub trait Setting {
    /// The values that an interface should have, or why it cannot have them.
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved;

    /// What XDP needs of a setting that the rule leaves out.
    fn resolve_unset(_: &SettingContext<'_>) -> Resolved {
        Vec::new()
    }
}
