//! The operator's own XDP program, as found in its object file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::XdpMode;
use crate::finding::Finding;

/// What was found for each rule that has a `program`, by the rule's position.
pub type Objects = BTreeMap<usize, Inspection>;
pub type Inspection = Result<ObjectProgram, Finding>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectProgram {
    pub path: String,
    pub name: String,
    /// Of the whole file.
    pub sha256: String,
    pub mode: XdpMode,
}

/// What `probe --object` found out on one interface.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReport {
    pub name: String,
    pub sha256: String,
    pub has_frags: bool,
    /// Whether packets at this MTU span several buffers. `None` for a driver whose limit is not known.
    pub needs_frags: Option<bool>,
}

impl ObjectProgram {
    /// The value of the `program` setting, which changes with any byte of the file.
    pub fn label(&self) -> String {
        format!("{}@{:.12}", self.name, self.sha256)
    }
}
