//! The gate's report on record.

use std::collections::BTreeSet;

use prejoin_core::finding::Result;
use prejoin_core::model::GateReport;

use crate::state::State;

/// Anyone may read the record, so the output of hooks stays in the journal.
pub fn save_report(state: &State, report: &GateReport) -> Result<()> {
    let mut public = report.clone();
    for finding in &mut public.findings {
        finding.output.clear();
    }
    state.replace(&public)
}

/// Gives a new report what an earlier gate of this boot knew of the hooks. If that cannot be read, none has succeeded.
pub fn inherit_hooks(state: &State, report: &mut GateReport) {
    let Ok(Some(earlier)) = state.last_gate() else {
        return;
    };
    let failed: BTreeSet<_> = earlier.failed_hooks().cloned().collect();
    report.earlier_failed_hooks = failed.into_iter().collect();
    let not_due_again = earlier
        .succeeded_hooks()
        .filter(|hook| !report.due_hooks.contains(&hook.name));
    report.earlier_succeeded_hooks = not_due_again.cloned().collect();
}
