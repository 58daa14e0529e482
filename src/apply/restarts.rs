//! Tells prejoin's own restarts of the queues from those of `eachLink` hooks, where the carrier's count cannot.

use prejoin_core::model::Link;
use prejoin_core::plan::HookRuns;

use super::host::Host;
use crate::state::Lock;

/// `repairs_queues` says whether `work` only puts that link's queues back as the config has them.
pub fn noting_restarts<T>(
    host: &dyn Host,
    _: &Lock,
    runs: &HookRuns,
    repairs_queues: &dyn Fn(&Link) -> bool,
    work: impl FnOnce() -> T,
) -> T {
    let links: Vec<_> = runs
        .affected_by_own_restarts()
        .flat_map(|index| host.link(index))
        .collect();
    let outcome = work();
    for before in &links {
        if let Ok(after) = host.link(before.id.index)
            && after.carrier_changes != before.carrier_changes
        {
            // A record that cannot be written is one that the hooks cannot record their success in either.
            let _ = host.state().update(|runs: &mut HookRuns| {
                runs.note_own_restart(before, &after, repairs_queues(before))
            });
        }
    }
    outcome
}
