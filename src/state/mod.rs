//! The one owner of `/run/prejoin` and `/var/lib/prejoin`.

mod commit;
mod drop_ins;
mod history;
mod link_records;
mod originals;
mod programs;
mod proofs;
mod records;
mod store;
mod verdict;

pub use self::drop_ins::OWED_PREFIX;
pub use self::history::{Attempts, LinkHistory, RepairHistory, Repairable};
pub use self::link_records::LinkRecords;
pub use self::originals::{Original, Originals};
pub use self::programs::{PinnedPrograms, UndoneUpdate, UndoneUpdates};
pub use self::proofs::Proofs;
pub use self::records::{
    DoneOnce, GateConfig, LinksReport, PluginRecord, ReportedLink, ToPublish, WithoutFrags,
};
pub use self::store::{LASTING_DIR, Lock, METRICS_FILE, PRIVATE, PUBLIC, Record, State};
pub use self::verdict::{KUBELET_ENVIRONMENT, RELEASED, SERVING, TAINT_MISSING, VERDICT};
