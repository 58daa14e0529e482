//! The plain files by which the drop-ins on nodeadm-run and kubelet decide, with a shell.

use prejoin_core::finding::Result;
use prejoin_core::model::{GateReport, GateResult, OnFailure};
use prejoin_core::plan::GateRun;

use super::store::{PUBLIC, State};
use crate::system::is_running;

/// Holds one word: `join`, `block` or `taint`.
pub const VERDICT: &str = "verdict";
/// A file of its own, so that a gate which is still running cannot overwrite it.
pub const RELEASED: &str = "released";
/// Left by kubelet's drop-in when it keeps kubelet from starting without the taint.
pub const TAINT_MISSING: &str = "taint-missing";
/// Made by nodeadm-run's drop-in.
pub const SERVING: &str = "serving";
/// kubelet's arguments with prejoin's flags.
pub const KUBELET_ENVIRONMENT: &str = "kubelet.env";

impl State {
    pub fn set_verdict(&self, verdict: OnFailure) -> Result<()> {
        self.write_plain(VERDICT, &format!("{verdict}\n"), PUBLIC)
    }

    /// As the drop-ins see it: to them, one that cannot be read is none.
    pub fn verdict(&self) -> Option<OnFailure> {
        self.read_plain(VERDICT).ok()??.parse().ok()
    }

    pub fn last_gate(&self) -> Result<Option<GateRun>> {
        let Some(report) = self.find::<GateReport>()? else {
            return Ok(None);
        };
        let is_unfinished = report.result == GateResult::Unfinished;
        Ok(Some(GateRun {
            is_running: is_unfinished && is_running(report.pid, "gate"),
            report,
        }))
    }

    /// What has become of the gate's verdict: a taint that cannot be set holds the join, and `release` ends a hold.
    pub fn verdict_in_effect(&self, of_gate: OnFailure) -> OnFailure {
        let verdict = if of_gate == OnFailure::Taint {
            self.verdict().unwrap_or(of_gate)
        } else {
            of_gate
        };
        if verdict == OnFailure::Block && self.has_mark(RELEASED) {
            OnFailure::Join
        } else {
            verdict
        }
    }

    /// For a node that is not serving. While the gate runs, its verdict is only provisional.
    pub fn is_held(&self) -> bool {
        let holds = match self.verdict() {
            Some(OnFailure::Block) => true,
            Some(OnFailure::Taint) => self.has_mark(TAINT_MISSING),
            Some(OnFailure::Join) | None => false,
        };
        holds
            && !self.has_mark(RELEASED)
            && !matches!(
                self.last_gate(),
                Ok(Some(GateRun {
                    is_running: true,
                    ..
                }))
            )
    }
}
