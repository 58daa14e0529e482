//! What prejoin has done to the links, read once for a whole pass or report.

use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{LinkId, Proof};
use prejoin_core::plan::HookRuns;

use super::originals::Originals;
use super::programs::PinnedPrograms;
use super::proofs::Proofs;
use super::records::WithoutFrags;
use super::store::State;
use crate::system::is_running;

/// Each is an error if it cannot be read. A pass that must go on then does without it, and leaves it as it is.
#[derive(Debug)]
pub struct LinkRecords {
    pub originals: Result<Originals>,
    pub proofs: Result<Proofs>,
    pub without_frags: Result<WithoutFrags>,
    pub programs: Result<PinnedPrograms>,
    pub hook_runs: Result<HookRuns>,
}

impl State {
    pub fn link_records(&self) -> LinkRecords {
        LinkRecords {
            originals: self.read(),
            proofs: self.read(),
            without_frags: self.read(),
            programs: self.read(),
            hook_runs: self.hook_runs(),
        }
    }

    /// In these, the hooks of a process that was killed have failed.
    pub fn hook_runs(&self) -> Result<HookRuns> {
        let mut runs: HookRuns = self.read()?;
        runs.fail_abandoned(|pid| is_running(pid, "gate") || is_running(pid, "link-hooks"));
        Ok(runs)
    }
}

impl LinkRecords {
    pub fn errors(&self) -> impl Iterator<Item = Finding> {
        let errors = [
            self.originals.as_ref().err(),
            self.proofs.as_ref().err(),
            self.without_frags.as_ref().err(),
            self.programs.as_ref().err(),
            self.hook_runs.as_ref().err(),
        ];
        errors.into_iter().flatten().cloned()
    }

    pub fn known_proofs(&self) -> &[Proof] {
        self.proofs.as_ref().map_or(&[], |record| &record.proofs)
    }

    /// The links that have originals or proofs.
    pub fn links(&self) -> impl Iterator<Item = LinkId> {
        let with_originals = self
            .originals
            .iter()
            .flat_map(|all| &all.links)
            .map(|original| original.id);
        with_originals.chain(
            self.known_proofs()
                .iter()
                .map(|proof| proof.conditions.link),
        )
    }
}
