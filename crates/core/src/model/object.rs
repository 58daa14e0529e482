//! The operator's own XDP program, as found in its object file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MapDefinition, XdpMode};
use crate::finding::Finding;

const SHORT_HASH: usize = 12;

/// What was found for each rule that has a `program`, by the rule's position.
pub type Objects = BTreeMap<usize, Inspection>;
pub type Inspection = Result<ObjectProgram, Finding>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectProgram {
    /// The file that it is loaded from, or its pin.
    pub path: String,
    pub name: String,
    /// Of the whole file. A pinned program has none, and so has the kernel's hash of its instructions here.
    pub sha256: String,
    pub mode: XdpMode,
    #[serde(default)]
    pub origin: Origin,
    /// Those that the object declares, and so not its global data.
    #[serde(default)]
    pub maps: BTreeMap<String, MapDefinition>,
    /// It may hold secrets, and so is in no record.
    #[serde(skip)]
    pub setup: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Origin {
    #[default]
    File,
    /// prejoin's own copy of this URL, or of what was once at this path.
    CopyOf(String),
    /// The operator's loader has pinned the program with this id.
    Pinned(u32),
    /// The operator's loader has yet to run, so nothing is known of the program.
    AwaitsSetup,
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
    /// The value of the `program` setting, which changes with any byte of the file, and with each load of a pinned one.
    pub fn label(&self) -> String {
        let Self { name, sha256, .. } = self;
        match self.origin {
            Origin::File | Origin::CopyOf(_) => format!("{name}@{sha256:.SHORT_HASH$}"),
            Origin::Pinned(id) => format!("{name}@{sha256:.SHORT_HASH$}_{id}"),
            Origin::AwaitsSetup => "what setup pins".to_owned(),
        }
    }

    /// As the config names it.
    pub fn source(&self) -> &str {
        if let Origin::CopyOf(source) = &self.origin {
            source
        } else {
            &self.path
        }
    }

    pub fn is_from_an_object(&self) -> bool {
        matches!(self.origin, Origin::File | Origin::CopyOf(_))
    }
}

/// The hash in what [`ObjectProgram::label`] gives.
pub fn short_hash_in(label: &str) -> Option<&str> {
    label.rsplit_once('@')?.1.get(..SHORT_HASH)
}
