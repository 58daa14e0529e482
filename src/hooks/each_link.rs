//! Runs the `eachLink` hooks of one link, and keeps the record of them.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{HookEvent, HookReport, Link, OnFailure, When};
use prejoin_core::plan::{Active, DueHooks};

use super::runner::{Hooks, NO_OVERALL_LIMIT};
use crate::apply::{Machine, Primary};
use crate::kernel::check_privilege;
use crate::state::{Lock, State};
use crate::system::{log, since_boot};

/// For the lock on the state. It bounds the wait further by itself.
const TIME_TO_RECORD: Duration = Duration::from_secs(60);

impl Hooks<'_> {
    /// At the gate: every hook on every link. Says whether they restarted any queues.
    pub fn run_for_each_link(
        &self,
        record: &mut dyn FnMut(HookReport, Vec<Finding>),
    ) -> Result<bool> {
        let Machine { kernel, state, .. } = self.machine;
        if self.config.hooks_at(When::EachLink).next().is_none() {
            return Ok(false);
        }
        let Some(active) = state.find::<Active>()? else {
            return Ok(false);
        };
        let mut has_restarted = false;
        for link in
            kernel.links_where(&|link| link.hardware || !active.hooks_for(link).is_empty())?
        {
            let due = DueHooks {
                event: HookEvent::Boot,
                hooks: active.hooks_for(&link).to_vec(),
            };
            if link.is_up() && !due.hooks.is_empty() {
                let _only_one = state.lock_named(&lock_name(link.id.index), self.deadline)?;
                has_restarted |= self.run_on_record(&link, &due, record)?;
            }
        }
        Ok(has_restarted)
    }

    /// Says whether the queues restarted meanwhile.
    fn run_on_record(
        &self,
        link: &Link,
        due: &DueHooks,
        record: &mut dyn FnMut(HookReport, Vec<Finding>),
    ) -> Result<bool> {
        let Machine { kernel, state, .. } = self.machine;
        let lock = lock_state(state)?;
        let mut runs = state.hook_runs()?;
        runs.begin(link, due, std::process::id(), since_boot());
        state.replace(&runs)?;
        drop(lock);

        let mut succeeded = Vec::new();
        self.run_for(link, due.event, &mut |report, findings| {
            if report.has_succeeded() {
                succeeded.push(report.name.clone());
            }
            record(report, findings);
        });

        let _lock = lock_state(state)?;
        let Some(active) = state.find::<Active>()? else {
            return Ok(false);
        };
        let Ok(after) = kernel.link(link.id.index) else {
            return Ok(false);
        };
        let mut runs = state.hook_runs()?;
        for index in runs.indexes().filter(|index| kernel.is_gone(*index)) {
            // An empty file that is left does no harm.
            let _ = state.remove_plain(&lock_name(index));
        }
        runs.record(&after, due, &succeeded, since_boot());
        runs.keep_only(&active.link_hooks, |id| {
            kernel.link(id.index).is_ok_and(|link| link.id == id)
        });
        state.replace(&runs)?;
        Ok(after.carrier_changes != link.carrier_changes)
    }
}

/// What the daemon starts, outside its sandbox. A hook's failure is on record, and so is no error of this.
pub fn run_due_hooks(machine: &Machine, index: u32) -> Result<()> {
    check_privilege()?;
    let state = &machine.state;
    let deadline = Deadline::after(NO_OVERALL_LIMIT);
    let _only_one = state.lock_named(&lock_name(index), deadline)?;

    let lock = lock_state(state)?;
    let Some(active) = state.find::<Active>()? else {
        return Ok(());
    };
    let Ok(link) = machine.kernel.link(index) else {
        return Ok(());
    };
    let Some(due) = state.hook_runs()?.due(&active, &link, since_boot()) else {
        return Ok(());
    };
    let mut config = state.with_hooks(&active)?;
    drop(lock);

    config
        .hooks
        .retain(|hook| due.hooks.iter().any(|due| due.name == hook.name));
    let hooks = Hooks {
        machine,
        config: &config,
        primary: &Primary::default(),
        on_failure: OnFailure::Join,
        deadline,
    };
    hooks.run_on_record(&link, &due, &mut |_, findings| log::findings(&findings))?;
    Ok(())
}

/// For the daemon: what is due on the link could not be started.
pub fn record_as_failed(state: &State, _: &Lock, active: &Active, link: &Link) -> Result<()> {
    let mut runs = state.hook_runs()?;
    if let Some(due) = runs.due(active, link, since_boot()) {
        runs.record(link, &due, &[], since_boot());
    }
    state.replace(&runs)
}

pub fn lock_state(state: &State) -> Result<Lock> {
    state.lock(Deadline::after(TIME_TO_RECORD).uninterruptible())
}

fn lock_name(index: u32) -> String {
    format!("link-{index}.lock")
}
