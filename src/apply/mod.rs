//! Carries out a plan: writes, probes, reads back, and undoes it all if a required part fails.

mod checks;
mod observe;
mod originals;
mod probe;
mod program;
mod refusal;
mod restore;
mod revert;
mod run;
#[cfg(test)]
mod tests;
mod write;

pub use self::checks::findings as check_findings;
pub use self::observe::{observe, read_link, values_at_risk, with_program_name};
pub use self::originals::{Originals, forget, recorded_links};
pub use self::probe::{Proofs, probe, try_object};
pub use self::program::{changed_objects, inspect_objects, objects_in_force};
pub use self::refusal::WithoutFrags;
pub use self::restore::Restored;
pub use self::revert::Revert;
pub use self::run::apply;
use crate::linux::{Host, Record};
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{DropIn, OnFailure};
use prejoin_core::plan::Active;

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
