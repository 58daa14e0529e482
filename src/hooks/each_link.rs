//! Runs the `eachLink` hooks of one link, and keeps the record of them.

use std::time::Duration;

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{HookEvent, HookName, HookReport, Link, LinkId, OnFailure, When};
use prejoin_core::plan::{Active, Disruption, DueHooks, HookRuns, LinkHook, SavedConfig};
use serde::{Deserialize, Serialize};

use super::runner::{Hooks, NO_OVERALL_LIMIT};
use crate::apply::{Host, NodeError, Primary};
use crate::state::{Lock, Record, StoreError};
use crate::system::log;

/// For the store's lock. It bounds the wait further by itself.
const TIME_TO_RECORD: Duration = Duration::from_secs(60);

/// The config in force with its hooks, whose text only root may read.
#[derive(Serialize, Deserialize)]
struct WithHooks {
    config: SavedConfig,
}

impl Record for WithHooks {
    const FILE: &str = "link-hooks.json";
    const MODE: u32 = 0o600;
}

impl Record for HookRuns {
    const FILE: &str = "link-hook-runs.json";
}

/// One that is damaged only makes the hooks run again.
pub fn runs(host: &dyn Host) -> HookRuns {
    let mut runs: HookRuns = host.store().load().ok().flatten().unwrap_or_default();
    runs.fail_abandoned(|pid| ["gate", "link-hooks"].iter().any(|command| host.is_running(pid, command)));
    runs
}

/// For the daemon: what is due on the link could not be started.
pub fn record_as_failed(host: &dyn Host, _: &Lock, active: &Active, link: &Link) -> Result<(), StoreError> {
    let (mut runs, now) = (runs(host), host.since_boot());
    runs.due(active, link, now).inspect(|due| runs.record(link, due, &[], now));
    host.store().save(&runs)
}

/// The hooks that the daemon would run on the present links if this config were put in force.
pub fn disruptions(host: &dyn Host, config: &Config) -> Vec<Disruption> {
    let in_force = host.store().load::<Active>().ok().flatten().map(|active| active.link_hooks).unwrap_or_default();
    let new = LinkHook::all_of(config).into_iter().filter(|hook| !in_force.contains(hook));
    new.map(|hook| Disruption::LinkHook(hook.name)).collect()
}

pub fn put_in_force(host: &dyn Host, _: &Lock, config: &Config) -> Result<(), StoreError> {
    if config.hooks_at(When::EachLink).next().is_some() {
        host.store().save(&WithHooks { config: SavedConfig(config.clone()) })
    } else {
        host.store().remove::<WithHooks>().and_then(|()| host.store().remove::<HookRuns>())
    }
}

/// A restart of the queues during `work` is prejoin's own, and runs no hook.
pub fn excusing_restarts<T>(host: &dyn Host, _: &Lock, work: impl FnOnce() -> T) -> T {
    let earlier = runs(host);
    let before: Vec<_> = earlier.indexes().filter_map(|index| host.link(index).ok()).collect();
    let (outcome, mut runs) = (work(), earlier.clone());
    before.iter().for_each(|link| host.link(link.id.index).iter().for_each(|after| runs.excuse(link, after)));
    if runs != earlier {
        // At worst the hooks run once more.
        let _ = host.store().save(&runs);
    }
    outcome
}

/// As [`excusing_restarts`], for work that otherwise needs no lock.
pub fn excusing_probe<T>(host: &dyn Host, work: impl FnOnce() -> T) -> T {
    match runs(host).indexes().next().and_then(|_| lock_store(host).ok()) {
        Some(lock) => excusing_restarts(host, &lock, work),
        None => work(),
    }
}

/// At the gate: every hook on every link. Says whether they restarted any queues.
pub fn run_at_boot(hooks: &Hooks<'_>, record: &mut dyn FnMut(HookReport, Vec<Finding>)) -> Result<bool, NodeError> {
    let (host, mut has_restarted) = (hooks.host, false);
    if hooks.config.hooks_at(When::EachLink).next().is_none() {
        return Ok(false);
    }
    let Some(active) = host.store().load::<Active>()? else { return Ok(false) };
    for link in host.links_where(&|link| link.hardware || !active.hooks_for(link).is_empty())? {
        let due = DueHooks { event: HookEvent::Boot, hooks: active.hooks_for(&link).to_vec() };
        if link.is_up() && !due.hooks.is_empty() {
            let _only_one = lock_link(host, link.id.index, hooks.deadline)?;
            has_restarted |= run(hooks, &link, &due, record)?;
        }
    }
    Ok(has_restarted)
}

/// What the daemon starts, outside its sandbox. A hook's failure is on record, and so is no error of this.
pub fn run_due(host: &dyn Host, index: u32) -> Result<(), NodeError> {
    host.check_privilege()?;
    let deadline = Deadline::after(NO_OVERALL_LIMIT);
    let _only_one = lock_link(host, index, deadline)?;
    let lock = lock_store(host)?;
    let (Some(active), Ok(link)) = (host.store().load::<Active>()?, host.link(index)) else { return Ok(()) };
    let Some(due) = runs(host).due(&active, &link, host.since_boot()) else { return Ok(()) };
    let saved = host.store().load::<WithHooks>()?.map(|saved| saved.config.0);
    let mut config = saved
        .filter(|config| LinkHook::all_of(config) == active.link_hooks)
        .ok_or_else(|| Finding::error("the saved hooks do not belong to the active config", "run `prejoin apply`"))?;
    drop(lock);
    config.hooks.retain(|hook| due.hooks.iter().any(|due| due.name == hook.name));
    let hooks = Hooks { host, config: &config, primary: &Primary::default(), on_failure: OnFailure::Join, deadline };
    run(&hooks, &link, &due, &mut |_, findings| findings.iter().for_each(log::finding)).map(drop)
}

/// Says whether the queues restarted meanwhile.
fn run(
    hooks: &Hooks<'_>,
    link: &Link,
    due: &DueHooks,
    record: &mut dyn FnMut(HookReport, Vec<Finding>),
) -> Result<bool, NodeError> {
    let (host, mut succeeded) = (hooks.host, Vec::<HookName>::new());
    lock_store(host).and_then(|_lock| {
        let mut runs = runs(host);
        runs.begin(link, due, std::process::id(), host.since_boot());
        host.store().save(&runs)
    })?;
    hooks.run_for(link, due.event, &mut |report, findings| {
        succeeded.extend(report.has_succeeded().then(|| report.name.clone()));
        record(report, findings);
    });
    let _lock = lock_store(host)?;
    let (Some(active), Ok(after)) = (host.store().load::<Active>()?, host.link(link.id.index)) else {
        return Ok(false);
    };
    let mut runs = runs(host);
    for index in runs.indexes().filter(|index| host.link(*index).is_err_and(|error| error.link_is_gone())) {
        // An empty file that is left does no harm.
        let _ = host.store().remove_plain(&lock_name(index));
    }
    runs.record(&after, due, &succeeded, host.since_boot());
    runs.keep_only(&active.link_hooks, |id: LinkId| host.link(id.index).is_ok_and(|link| link.id == id));
    host.store().save(&runs).map_err(|error| error.error())?;
    Ok(after.carrier_changes != link.carrier_changes)
}

fn lock_store(host: &dyn Host) -> Result<Lock, StoreError> {
    host.store().lock(Deadline::after(TIME_TO_RECORD).uninterruptible())
}

fn lock_link(host: &dyn Host, index: u32, deadline: Deadline) -> Result<Lock, StoreError> {
    host.store().lock_named(&lock_name(index), deadline)
}

fn lock_name(index: u32) -> String {
    format!("link-{index}.lock")
}
