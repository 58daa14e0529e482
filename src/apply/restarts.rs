//! Tells prejoin's own restarts of the queues from those that `eachLink` hooks run for.

use prejoin_core::plan::HookRuns;

use super::host::Host;
use crate::state::Lock;

/// A restart of the queues during `work` runs no hook.
pub fn excusing_restarts<T>(
    host: &dyn Host,
    _: &Lock,
    runs: &HookRuns,
    work: impl FnOnce() -> T,
) -> T {
    let links: Vec<_> = runs
        .indexes()
        .filter_map(|index| host.link(index).ok())
        .collect();
    let outcome = work();
    if !links.is_empty() {
        // At worst the hooks run once more.
        let _ = host.state().update(|runs: &mut HookRuns| {
            for before in &links {
                if let Ok(after) = host.link(before.id.index) {
                    runs.excuse(before, &after);
                }
            }
        });
    }
    outcome
}
