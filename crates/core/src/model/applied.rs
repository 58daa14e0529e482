//! What an `apply` did. Its JSON is part of the interface.

use serde::{Deserialize, Serialize};

use super::{Change, DropIn, Key, XdpReport};
use crate::finding::{Finding, any_error};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    pub result: Outcome,
    /// The changes that are in force.
    pub changes: Vec<Change>,
    pub drop_ins: Vec<DropIn>,
    /// What the kernel changed along with those, on these links and on others.
    pub side_effects: Vec<Change>,
    /// What was put back after a failure.
    pub undone: Vec<Change>,
    /// What could not be: from the value that the link is left with, to the one that it had.
    pub not_undone: Vec<Change>,
    pub xdp: Vec<XdpReport>,
    pub findings: Vec<Finding>,
    /// Which of the findings kept each setting from its value.
    #[serde(skip)]
    pub failures: Vec<(Key, Finding)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Unchanged,
    Changed,
    /// Failed before the first write.
    #[default]
    Refused,
    RolledBack,
    /// Failed, and some changes remain.
    Partial,
}

impl Applied {
    pub fn refused(findings: Vec<Finding>) -> Self {
        Self {
            findings,
            ..Self::default()
        }
    }

    /// Of a run that was not undone.
    pub fn outcome(&self) -> Outcome {
        let has_changed =
            !(self.changes.is_empty() && self.drop_ins.is_empty() && self.not_undone.is_empty());
        match (any_error(&self.findings), has_changed) {
            (false, false) => Outcome::Unchanged,
            (false, true) => Outcome::Changed,
            (true, false) => Outcome::Refused,
            (true, true) => Outcome::Partial,
        }
    }

    /// The report on this run and a second one for the same config, which has the last word on all but the changes.
    pub fn followed_by(self, mut second: Self) -> Self {
        second.changes.splice(..0, self.changes);
        second.drop_ins.splice(..0, self.drop_ins);
        second.side_effects.splice(..0, self.side_effects);
        if second.result != Outcome::RolledBack || !second.changes.is_empty() {
            second.result = second.outcome();
        }
        second
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.result, Outcome::Unchanged | Outcome::Changed)
    }
}
