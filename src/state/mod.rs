//! The one owner of `/run/prejoin` and `/var/lib/prejoin`.

mod history;
mod store;
pub mod verdict;

pub use self::history::{Attempts, LinkHistory, RepairHistory, Repairable};
pub use self::store::{LASTING_DIR, Lock, Record, Store, StoreError};
pub use self::verdict::{RELEASED, Release, TAINT_MISSING, VERDICT};
