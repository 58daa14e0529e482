//! Runs the `eachLink` hooks of one link, and keeps the record of them.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{HookEvent, HookName, HookReport, Link, OnFailure, When};
use prejoin_core::plan::{Active, DueHooks};

use super::environment::Environment;
use super::runner::{Hooks, NO_OVERALL_LIMIT};
use crate::apply::{Machine, Primary};
use crate::kernel::check_privilege;
use crate::state::{Lock, State};
use crate::system::{log, since_boot};

/// For the lock on the state. It bounds the wait further by itself.
const TIME_TO_RECORD: Duration = Duration::from_secs(60);

/// The hooks of one link, once they have ended.
struct Ended<'a> {
    /// As they left it.
    link: Link,
    due: &'a DueHooks,
    succeeded: Vec<HookName>,
}

impl Hooks<'_> {
    /// At the gate: every hook on every link. Says whether they restarted any queues.
    ///
    /// The record is written before the first and after the last, so that the time grows only with the links.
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
        let mut all = Vec::new();
        for link in
            kernel.links_where(&|link| link.hardware || !active.hooks_for(link).is_empty())?
        {
            let hooks = active.hooks_for(&link).to_vec();
            if link.is_up() && !hooks.is_empty() {
                all.push((
                    link,
                    DueHooks {
                        event: HookEvent::Boot,
                        hooks,
                    },
                ));
            }
        }
        record_as_begun(state, &lock_state(state)?, &all)?;

        let mut environment = self.environment();
        let mut ended = Vec::new();
        let mut has_restarted = false;
        for (before, due) in &all {
            let _only_one = state.lock_named(&lock_name(before.id.index), self.deadline)?;
            let succeeded = self.run_due(before, due, &mut environment, record);
            let Ok(link) = kernel.link(before.id.index) else {
                continue;
            };
            let has_failed = due.lack_a_required_one(&succeeded);
            has_restarted |= link.carrier_changes != before.carrier_changes;
            ended.push(Ended {
                link,
                due,
                succeeded,
            });
            if has_failed && environment.is_ready {
                record_as_ended(
                    self.machine,
                    &lock_state(state)?,
                    &std::mem::take(&mut ended),
                )?;
                environment = self.environment();
            }
        }
        record_as_ended(self.machine, &lock_state(state)?, &ended)?;
        Ok(has_restarted)
    }

    /// Gives those that succeeded. If one restarts the queues, those before it run once more, since their work is lost.
    fn run_due(
        &self,
        link: &Link,
        due: &DueHooks,
        environment: &mut Environment,
        record: &mut dyn FnMut(HookReport, Vec<Finding>),
    ) -> Vec<HookName> {
        let carrier_changes = || {
            self.machine
                .kernel
                .link(link.id.index)
                .map(|now| now.carrier_changes)
                .ok()
        };
        let mut before = carrier_changes();
        let mut succeeded = Vec::new();
        let mut without_a_restart = Vec::new();
        let mut overtaken = Vec::new();
        self.run_for(link, due.event, environment, &mut |report, findings| {
            let after = carrier_changes();
            if std::mem::replace(&mut before, after) != after {
                overtaken.append(&mut without_a_restart);
            } else if report.has_succeeded() {
                without_a_restart.push(report.name.clone());
            }
            if report.has_succeeded() {
                succeeded.push(report.name.clone());
            }
            record(report, findings);
        });
        if !overtaken.is_empty() {
            let mut config = self.config.clone();
            config.hooks.retain(|hook| overtaken.contains(&hook.name));
            let again = Hooks {
                config: &config,
                ..*self
            };
            again.run_for(
                link,
                HookEvent::Restart,
                environment,
                &mut |report, findings| {
                    succeeded.retain(|name| *name != report.name || report.has_succeeded());
                    record(report, findings);
                },
            );
        }
        succeeded
    }
}

fn record_as_begun(state: &State, _: &Lock, all: &[(Link, DueHooks)]) -> Result<()> {
    let mut runs = state.hook_runs()?;
    for (link, due) in all {
        runs.begin(link, due, std::process::id(), since_boot());
    }
    state.replace(&runs)
}

fn record_as_ended(machine: &Machine, _: &Lock, all: &[Ended<'_>]) -> Result<()> {
    let Machine { kernel, state, .. } = machine;
    let Some(active) = state.find::<Active>()? else {
        return Ok(());
    };
    let mut runs = state.hook_runs()?;
    for index in runs.indexes().filter(|index| kernel.is_gone(*index)) {
        // An empty file that is left does no harm.
        let _ = state.remove_plain(&lock_name(index));
    }
    // First, so that the outcomes of hooks that are no longer in force do not make a run look partial.
    runs.keep_only(&active.link_hooks, |id| {
        kernel.link(id.index).is_ok_and(|link| link.id == id)
    });
    for Ended {
        link,
        due,
        succeeded,
    } in all
    {
        runs.record(link, due, succeeded, since_boot());
    }
    state.replace(&runs)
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
    record_as_begun(state, &lock, &[(link.clone(), due.clone())])?;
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
    let succeeded = hooks.run_due(&link, &due, &mut hooks.environment(), &mut |_, findings| {
        log::findings(&findings)
    });

    // Before the wait for the lock, so that another's restart during that wait is not taken for theirs.
    let mut as_left = machine.kernel.link(index);
    let has_restarted = as_left
        .as_ref()
        .is_ok_and(|left| left.carrier_changes != link.carrier_changes);
    let lock = lock_state(state)?;
    if has_restarted {
        // Under the lock, a repair which they have set off has ended.
        as_left = machine.kernel.link(index);
    }
    let ended = as_left.map(|link| Ended {
        link,
        due: &due,
        succeeded,
    });
    record_as_ended(machine, &lock, &Vec::from_iter(ended))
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
