//! The record of the hooks that run once on an instance.

use std::fs;

use prejoin_core::deadline::Deadline;
use prejoin_core::file::FileError;
use prejoin_core::finding::Result;
use prejoin_core::model::HookName;

use crate::state::{DoneOnce, Lock, State};

/// Both of the first two give EC2's instance ID.
const INSTANCE_ID_FILES: [&str; 3] = [
    "/var/lib/cloud/data/instance-id",
    "/sys/class/dmi/id/board_asset_tag",
    "/etc/machine-id",
];

/// The right to run a hook, held from reading the record until the hook's success is in it.
pub struct Claim {
    with_hook: DoneOnce,
    _lock: Lock,
}

impl Claim {
    /// `None` if the hook has run.
    pub fn take(name: &HookName, deadline: Deadline) -> Result<Option<Self>> {
        let lasting = State::lasting();
        let lock = lasting.lock_named("once.lock", deadline)?;
        let instance = instance_id();
        let mut done: DoneOnce = lasting.read()?;
        if done.instance != instance {
            done = DoneOnce {
                instance,
                hooks: Vec::new(),
            };
        }
        if done.hooks.contains(name) {
            return Ok(None);
        }
        // A success that could not be recorded would be repeated.
        lasting.check_replaceable::<DoneOnce>()?;
        lasting
            .temporary(".room", "x")
            .map_err(FileError::of("write to", &lasting.path("")))?;
        done.hooks.push(name.clone());
        Ok(Some(Self {
            with_hook: done,
            _lock: lock,
        }))
    }

    pub fn record_success(self) -> Result<()> {
        State::lasting().replace(&self.with_hook)
    }
}

fn instance_id() -> String {
    let texts = INSTANCE_ID_FILES.iter().flat_map(fs::read_to_string);
    texts
        .map(|text| text.trim().to_owned())
        .find(|id| !id.is_empty())
        .unwrap_or_default()
}
