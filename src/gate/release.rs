//! `release`: overrules a verdict that holds the join.

use prejoin_core::finding::Result;
use serde::Serialize;

use crate::apply::is_serving;
use crate::state::{RELEASED, State};
use crate::system::{GATE, NODEADM_CONFIG, NODEADM_RUN, Systemd};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Released {
    /// nodeadm-run has been queued.
    #[serde(rename = "released")]
    Starting,
    /// There is no systemd to start it.
    Recorded,
    AlreadyJoined,
}

pub fn release(state: &State) -> Result<Released> {
    if is_serving(state) {
        return Ok(Released::AlreadyJoined);
    }
    state.mark(RELEASED)?;
    let Some(systemd) = Systemd::find() else {
        return Ok(Released::Recorded);
    };
    if systemd.unit(GATE)?.is_starting() {
        systemd.systemctl(&["stop", GATE])?;
    }
    // nodeadm-run requires nodeadm-config, which would run again and overwrite what user scripts changed in its files.
    let job_mode = if systemd.unit(NODEADM_CONFIG)?.has_succeeded() {
        "ignore-requirements"
    } else {
        "replace"
    };
    systemd.systemctl(&["start", "--no-block", "--job-mode", job_mode, NODEADM_RUN])?;
    Ok(Released::Starting)
}
