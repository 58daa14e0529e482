//! One step: write it, and believe only what the kernel then reports.

use nix::errno::Errno;
use prejoin_core::finding::{Explain, Finding, list};
use prejoin_core::model::{
    AdminState, Change, Key, Kind, Link, ObservedLink, Reading, RssTable, Step, Target, Value,
    Values,
};
use prejoin_core::plan::diff;

use super::host::Host;
use super::refusal::take_refusal;
use crate::kernel::KernelError;
use crate::state::PinnedPrograms;

#[derive(Debug)]
pub struct StepFailure {
    /// Those that do not have their value, or may not.
    pub keys: Vec<Key>,
    pub finding: Finding,
}

/// Checks all of `targets`, since a driver may move one value to make room for another.
pub fn write_step(
    host: &dyn Host,
    link: &Link,
    step: &Step,
    targets: &[Target],
) -> Result<(), StepFailure> {
    for Change {
        setting,
        from,
        to,
        why,
        ..
    } in &step.changes
    {
        tracing::debug!("{}: {setting} goes from {from} to {to}: {why}", link.name);
    }
    let written = host.write(link, step.kind, &step.values());
    let error = match written.and_then(|()| host.values(link, step.kind)) {
        Ok(values) => return check_values(link, step.kind, &values, targets),
        Err(error) => error,
    };
    if is_taken_despite(&error, host, link, step.kind, targets) {
        return Ok(());
    }
    let keys = targets
        .iter()
        .map(|target| target.setting.clone())
        .collect();
    Err(StepFailure {
        keys,
        finding: explain(host, link, step, &error),
    })
}

/// From 2.16 on, ENA takes a queue count and then programs RSS, which fails for as long as the link has never had
/// queues. Its first start programs RSS again.
fn is_taken_despite(
    error: &KernelError,
    host: &dyn Host,
    link: &Link,
    kind: Kind,
    targets: &[Target],
) -> bool {
    kind == Kind::Queues
        && link.state == AdminState::NeverUp
        && error.cause.errno == Errno::EINVAL
        && host
            .values(link, kind)
            .is_ok_and(|values| diff(link, kind, &values, targets).is_none())
}

/// The kernel refuses to remove a queue that the RSS table uses, once anyone has set a table. It goes on doing so
/// after a change of queues has wiped that table, until it is told to use the default.
pub fn release_rss_table(host: &dyn Host, link: &Link) {
    // If this fails and that matters, the change of queues says so.
    let _ = host.write(
        link,
        Kind::Rss,
        &[(Key::RssQueues, RssTable::default_value())].into(),
    );
}

/// A driver refuses the operator's program for the reasons that it refuses the probe.
fn explain(host: &dyn Host, link: &Link, step: &Step, error: &KernelError) -> Finding {
    let is_by_driver = matches!(
        error.cause.errno,
        Errno::EINVAL | Errno::ERANGE | Errno::ENOSPC | Errno::EOPNOTSUPP
    );
    if is_by_driver
        && let Some(Value::Text(label)) = step.values().get(&Key::Program)
        && let Ok(pinned) = host.state().read::<PinnedPrograms>()
        && let Some(program) = pinned.labelled(label)
        && let Some(with_numbers) = take_refusal(host, link, program.mode, &error.cause)
    {
        return with_numbers;
    }
    error.error()
}

pub fn check_values(
    link: &Link,
    kind: Kind,
    values: &Values,
    targets: &[Target],
) -> Result<(), StepFailure> {
    let Some(Step { changes, .. }) = diff(link, kind, values, targets) else {
        return Ok(());
    };
    let differences = changes.iter().map(
        |Change {
             link,
             setting,
             from,
             to,
             ..
         }| format!("{setting} on {link} reads back as {from}, not {to}"),
    );
    let fix = "if the driver rounds or ignores the value, configure the one that it took; \
               if another program changed it, stop that one";
    let finding = Finding::error(list(differences), fix);
    Err(StepFailure {
        keys: changes.into_iter().map(|change| change.setting).collect(),
        finding,
    })
}

/// An affinity that is set, while the kernel still delivers the interrupt elsewhere.
pub fn not_yet_in_effect(observed: &ObservedLink, targets: &[Target]) -> Option<Finding> {
    let mut lagging = Vec::new();
    for Target { setting, value, .. } in targets {
        if let Some(effective) = observed.reading(setting).and_then(Reading::effective)
            && Some(effective) != value.cpus()
        {
            lagging.push(format!("{setting} on CPU {effective}"));
        }
    }
    if lagging.is_empty() {
        return None;
    }
    let message = format!(
        "the affinity on {} is set, but the kernel moves an IRQ only at its next interrupt, and still has {}",
        observed.link.name,
        list(&lagging)
    );
    Some(Finding::note(
        message,
        "none is needed; `prejoin status` shows where each is in effect",
    ))
}
