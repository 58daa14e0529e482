//! The operator's programs that are pinned. Only root can look at the pins themselves.

use std::collections::{BTreeMap, BTreeSet};

use prejoin_core::model::{Link, ObjectProgram, short_hash_in};
use serde::{Deserialize, Serialize};

use crate::bpf::PinnedProgram;

/// A label's value has up to 63 characters.
const MOST_HASHES: usize = 4;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PinnedPrograms {
    pub programs: Vec<PinnedProgram>,
    /// A hash of the `setup` that has pinned a program, by the path of that pin.
    #[serde(default)]
    pub loaders: BTreeMap<String, String>,
}

impl PinnedPrograms {
    pub fn labelled(&self, label: &str) -> Option<&PinnedProgram> {
        self.programs.iter().find(|program| program.label == label)
    }

    /// The label of the one that runs on this link. Another loader's program is not prejoin's to change.
    pub fn label_on(&self, link: &Link) -> Option<String> {
        let running = link.native_program()?;
        Some(
            self.programs
                .iter()
                .find(|program| program.id == running.id)?
                .label
                .clone(),
        )
    }

    pub fn hash_of_those_on(&self, links: &[Link]) -> Option<String> {
        let labels: Vec<_> = links
            .iter()
            .filter_map(|link| self.label_on(link))
            .collect();
        let hashes: BTreeSet<_> = labels
            .iter()
            .filter_map(|label| short_hash_in(label))
            .collect();
        let hashes: Vec<_> = hashes.into_iter().take(MOST_HASHES).collect();
        Some(hashes.join("_")).filter(|joined| !joined.is_empty())
    }

    /// The one whose maps `program` takes over: the first that it `replaces` on a link, or else its oldest namesake.
    pub fn predecessor(
        &self,
        program: &ObjectProgram,
        replaces: &[&str],
    ) -> Option<&PinnedProgram> {
        let label = program.label();
        let namesake = self
            .programs
            .iter()
            .find(|known| known.name == program.name && known.label != label);
        replaces
            .first()
            .and_then(|label| self.labelled(label))
            .or(namesake.filter(|_| self.labelled(&label).is_none()))
    }

    pub fn set_cut_off(&mut self, label: &str, link: Option<String>) {
        if let Some(program) = self
            .programs
            .iter_mut()
            .find(|program| program.label == label)
        {
            program.has_cut_off = link;
        }
    }
}

/// The updates that were undone, until an `apply` succeeds. It outlives a boot, as the files that they came from do.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct UndoneUpdates {
    pub updates: Vec<UndoneUpdate>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UndoneUpdate {
    pub worked: ObjectProgram,
    pub failed: ObjectProgram,
    pub cause: String,
}
