//! The files by which nodeadm-run's drop-in decides, and `release`, which overrules them.

use serde::Serialize;

use crate::config::OnFailure;
use crate::file::{FileError, replace_file};
use crate::node::serving::is_serving;
use crate::node::systemd::{GATE, NODEADM_CONFIG, NODEADM_RUN, Systemd};
use crate::node::{Node, NodeError};
use crate::store::Store;

/// Holds one word, `join` or `block`, for a shell to read.
pub const VERDICT: &str = "verdict";
/// A file of its own, so that a gate which is still running cannot overwrite it.
pub const RELEASED: &str = "released";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// nodeadm-run has been queued.
    Released,
    /// There is no systemd to start it.
    Recorded,
    AlreadyJoined,
}

pub fn write(store: &Store, verdict: OnFailure) -> Result<(), FileError> {
    replace_file(&store.path(VERDICT), format!("{verdict}\n").as_bytes(), 0o644).map(drop)
}

pub fn is_held(store: &Store) -> bool {
    let blocks = std::fs::read_to_string(store.path(VERDICT)).is_ok_and(|verdict| verdict.trim() == "block");
    blocks && !store.path(RELEASED).exists() && !is_serving(store)
}

pub fn release(node: &Node) -> Result<Release, NodeError> {
    if is_serving(&node.store) {
        return Ok(Release::AlreadyJoined);
    }
    replace_file(&node.store.path(RELEASED), b"", 0o644)?;
    let Some(systemd) = Systemd::here() else { return Ok(Release::Recorded) };
    if systemd.unit(GATE)?.is_starting() {
        systemd.systemctl(&["stop", GATE])?;
    }
    // nodeadm-run requires nodeadm-config, which would run again and overwrite what user scripts changed in its files.
    let job_mode = if systemd.unit(NODEADM_CONFIG)?.has_succeeded() { "ignore-requirements" } else { "replace" };
    systemd.systemctl(&["start", "--no-block", "--job-mode", job_mode, NODEADM_RUN])?;
    Ok(Release::Released)
}
