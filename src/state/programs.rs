//! The operator's programs that are pinned. Only root can look at the pins themselves.

use prejoin_core::model::Link;
use serde::{Deserialize, Serialize};

use crate::bpf::PinnedProgram;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PinnedPrograms {
    pub programs: Vec<PinnedProgram>,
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
