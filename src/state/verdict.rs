//! The files by which nodeadm-run's drop-in decides, and `release`, which overrules them.

use prejoin_core::file::FileError;
use prejoin_core::model::{GateReport, GateResult, OnFailure};
use prejoin_core::plan::GateRun;
use serde::Serialize;

use super::store::StoreError;
use crate::apply::{Host, NodeError, is_serving};
use crate::system::{GATE, NODEADM_CONFIG, NODEADM_RUN, Systemd};

/// Holds one word, `join`, `block` or `taint`, for a shell to read.
pub const VERDICT: &str = "verdict";
/// A file of its own, so that a gate which is still running cannot overwrite it.
pub const RELEASED: &str = "released";
/// Left by kubelet's drop-in when it keeps kubelet from starting without the taint.
pub const TAINT_MISSING: &str = "taint-missing";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    /// nodeadm-run has been queued.
    Released,
    /// There is no systemd to start it.
    Recorded,
    AlreadyJoined,
}

pub fn write(host: &dyn Host, verdict: OnFailure) -> Result<(), FileError> {
    host.store().write_plain(VERDICT, &format!("{verdict}\n"))
}

pub fn read(host: &dyn Host) -> Option<OnFailure> {
    host.store().read_plain(VERDICT)?.parse().ok()
}

pub fn last_gate(host: &dyn Host) -> Result<Option<GateRun>, StoreError> {
    let is_running =
        |report: &GateReport| report.result == GateResult::Unfinished && host.is_running(report.pid, "gate");
    Ok(host.store().load()?.map(|report| GateRun { is_running: is_running(&report), report }))
}

pub fn is_released(host: &dyn Host) -> bool {
    host.store().read_plain(RELEASED).is_some()
}

/// What has become of the gate's verdict: a taint that cannot be set holds the join, and `release` ends a hold.
pub fn in_effect(host: &dyn Host, of_gate: OnFailure) -> OnFailure {
    let verdict = if of_gate == OnFailure::Taint { read(host).unwrap_or(of_gate) } else { of_gate };
    if verdict == OnFailure::Block && is_released(host) { OnFailure::Join } else { verdict }
}

/// For a node that is not serving. While the gate runs, its verdict is only provisional.
pub fn is_held(host: &dyn Host) -> bool {
    let lacks_taint = || host.store().read_plain(TAINT_MISSING).is_some();
    read(host).is_some_and(|verdict| verdict == OnFailure::Block || verdict == OnFailure::Taint && lacks_taint())
        && !is_released(host)
        && !matches!(last_gate(host), Ok(Some(GateRun { is_running: true, .. })))
}

pub fn release(host: &dyn Host) -> Result<Release, NodeError> {
    if is_serving(host) {
        return Ok(Release::AlreadyJoined);
    }
    host.store().write_plain(RELEASED, "")?;
    let Some(systemd) = Systemd::of(host) else { return Ok(Release::Recorded) };
    if systemd.unit(GATE)?.is_starting() {
        systemd.systemctl(&["stop", GATE])?;
    }
    // nodeadm-run requires nodeadm-config, which would run again and overwrite what user scripts changed in its files.
    let job_mode = if systemd.unit(NODEADM_CONFIG)?.has_succeeded() { "ignore-requirements" } else { "replace" };
    systemd.systemctl(&["start", "--no-block", "--job-mode", job_mode, NODEADM_RUN])?;
    Ok(Release::Released)
}
