//! The gate's report on record.

use std::collections::BTreeSet;

use prejoin_core::finding::Result;
use prejoin_core::model::{GateReport, HookName};
use prejoin_core::plan::GateRun;

use crate::state::State;

/// Anyone may read the record, so the output of hooks stays in the journal.
pub fn save_report(state: &State, report: &GateReport) -> Result<()> {
    let mut public = report.clone();
    for finding in &mut public.findings {
        finding.output.clear();
    }
    state.replace(&public)
}

/// The hooks that an earlier gate of this boot left failed. Where that cannot be read, none of `due` counts as done.
pub fn earlier_failed_hooks(state: &State, due: &[HookName]) -> Vec<HookName> {
    let Ok(earlier) = state.last_gate() else {
        return due.to_vec();
    };
    let failed: BTreeSet<_> = earlier
        .iter()
        .flat_map(GateRun::failed_hooks)
        .cloned()
        .collect();
    failed.into_iter().collect()
}
