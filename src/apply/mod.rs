//! Carries out a plan: writes, probes, reads back, and undoes it all if a required part fails.

mod checks;
mod consent;
mod error;
mod host;
pub mod instance;
mod machine;
pub mod observe;
mod originals;
mod primary;
pub mod probe;
mod program;
mod refusal;
mod restore;
mod revert;
mod run;
#[cfg(test)]
mod tests;
pub mod tune;
mod write;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{DropIn, OnFailure};
use prejoin_core::plan::Active;

pub use self::checks::check_findings;
pub use self::consent::{Consent, is_serving};
pub use self::error::{METRICS_FILE, NodeError};
pub use self::host::{Attacher, Host};
pub use self::machine::Machine;
pub use self::observe::{observe, read_link, with_program_name};
pub use self::originals::{Originals, forget, recorded_links};
pub use self::primary::Primary;
pub use self::probe::{Proofs, probe, try_object};
pub use self::program::{changed_objects, inspect_objects, objects_in_force};
pub use self::refusal::WithoutFrags;
pub use self::restore::Restored;
pub use self::run::apply;
pub use self::tune::Preview;
use crate::state::Record;

#[derive(Debug)]
pub struct Terms {
    pub on_error: OnError,
    /// Whether a probe may be made that the plan did not foresee.
    pub may_disturb: bool,
    /// The daemon leaves the reload of networkd owed, and makes it in the background.
    pub reloads_networkd: bool,
    /// The config to put in force, as the last step.
    pub active: Option<Active>,
    pub deadline: Deadline,
}

/// What to do when a required part fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    Undo,
    /// For a node that will run in any case.
    KeepWhatWorks,
}

impl Record for Active {
    const FILE: &str = "active.json";
}

/// One reload serves all drop-ins. It stays owed unless it is seen through.
fn reload(host: &dyn Host, drop_ins: &[DropIn], deadline: Deadline) -> Result<(), Box<Finding>> {
    if !drop_ins.is_empty() {
        host.reload_networkd(&DropIn::links_of(drop_ins), deadline).map_err(|error| error.error())?;
    }
    drop_ins
        .iter()
        .try_for_each(|drop_in| host.settle_reload(&drop_in.network_file).map_err(|error| error.error().into()))
}

impl From<OnFailure> for OnError {
    fn from(policy: OnFailure) -> Self {
        match policy {
            OnFailure::Block => Self::Undo,
            OnFailure::Join | OnFailure::Taint => Self::KeepWhatWorks,
        }
    }
}
