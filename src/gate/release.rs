//! `release`: overrules a verdict that holds the join.

use prejoin_core::finding::Result;
use serde::Serialize;

use crate::apply::is_serving;
use crate::state::{RELEASED, State};
use crate::system::{GATE, Systemd};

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
    systemd.start_the_join()?;
    Ok(Released::Starting)
}
