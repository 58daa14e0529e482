//! One step: write it, and believe only what the kernel then reports.

use crate::finding::{Explain, Finding, list};
use crate::linux::Host;
use crate::model::{Change, Key, Kind, Link, ObservedLink, Step, Target, Values};
use crate::plan::diff;

#[derive(Debug)]
pub struct StepFailure {
    /// Those that do not have their value, or may not.
    pub keys: Vec<Key>,
    pub finding: Box<Finding>,
}

/// Checks all of `targets`, since a driver may move one value to make room for another.
pub fn write(host: &dyn Host, link: &Link, step: &Step, targets: &[Target]) -> Result<(), StepFailure> {
    for Change { setting, from, to, why, .. } in &step.changes {
        tracing::debug!("{}: {setting} goes from {from} to {to}: {why}", link.name);
    }
    let values = host.write(link, step.kind, &step.values()).and_then(|()| host.values(link, step.kind));
    let keys = targets.iter().map(|target| target.setting.clone());
    check(
        link,
        step.kind,
        &values.map_err(|error| StepFailure { keys: keys.collect(), finding: error.error().into() })?,
        targets,
    )
}

pub fn check(link: &Link, kind: Kind, values: &Values, targets: &[Target]) -> Result<(), StepFailure> {
    let Some(Step { changes, .. }) = diff(link, kind, values, targets) else { return Ok(()) };
    let describe =
        |Change { link, setting, from, to, .. }: &Change| format!("{setting} on {link} reads back as {from}, not {to}");
    let fix = "if the driver rounds or ignores the value, configure the one that it took; \
               if another program changed it, stop that one";
    let finding = Finding::error(list(changes.iter().map(describe)), fix).into();
    Err(StepFailure { keys: changes.into_iter().map(|change| change.setting).collect(), finding })
}

/// An affinity that is set, while the kernel still delivers the interrupt elsewhere.
pub fn not_yet_in_effect(observed: &ObservedLink, targets: &[Target]) -> Option<Finding> {
    let lagging = |Target { setting, value, .. }: &Target| {
        let effective = observed.reading(setting)?.effective().filter(|effective| Some(*effective) != value.cpus())?;
        Some(format!("{setting} on CPU {effective}"))
    };
    let lagging: Vec<_> = targets.iter().filter_map(lagging).collect();
    let message = format!(
        "the affinity on {} is set, but the kernel moves an IRQ only at its next interrupt, and still has {}",
        observed.link.name,
        list(&lagging)
    );
    (!lagging.is_empty())
        .then(|| Finding::note(message, "none is needed; `prejoin status` shows where each is in effect"))
}
