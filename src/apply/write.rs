//! One step: write it, and believe only what the kernel then reports.

use std::fmt;

use crate::finding::{Explain, Finding, Severity, list};
use crate::host::Host;
use crate::kernel::KernelError;
use crate::link::Link;
use crate::plan::{Card, Change, Step};
use crate::setting::{Kind, Target, Values};

/// The kernel reports something other than what was set. Each change goes from what it reports to what was set.
#[derive(Debug)]
pub struct NotReadBack(pub Vec<Change>);

#[derive(Debug)]
pub enum StepError {
    Kernel(KernelError),
    NotReadBack(NotReadBack),
}

/// Checks all of `targets`, since a driver may move one value to make room for another.
pub fn write(host: &dyn Host, link: &Link, step: &Step, targets: &[Target]) -> Result<(), StepError> {
    host.write(link, step.kind, &step.values())?;
    Ok(check(link, step.kind, &host.values(link, step.kind)?, targets)?)
}

pub fn check(link: &Link, kind: Kind, values: &Values, targets: &[Target]) -> Result<(), NotReadBack> {
    Step::between(link, kind, values, targets).map_or(Ok(()), |left| Err(NotReadBack(left.changes)))
}

/// An affinity that is set, while the kernel still delivers the interrupt elsewhere.
pub fn not_yet_in_effect(card: &Card, targets: &[Target]) -> Option<Finding> {
    let lagging = |target: &Target| {
        let effective =
            card.reading(&target.setting)?.effective().filter(|effective| Some(*effective) != target.value.cpus())?;
        Some(format!("{} on CPU {effective}", target.setting))
    };
    let lagging: Vec<_> = targets.iter().filter_map(lagging).collect();
    (!lagging.is_empty()).then(|| NotYetInEffect { link: card.link.name.clone(), lagging }.finding(Severity::Note))
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the affinity on {link} is set, but the kernel moves an IRQ only at its next interrupt, and still has {}",
    list(lagging)
)]
struct NotYetInEffect {
    link: String,
    lagging: Vec<String>,
}

impl Explain for NotYetInEffect {
    fn fix(&self) -> String {
        "none is needed; `prejoin status` shows where each is in effect".to_owned()
    }
}

impl StepError {
    pub fn finding(&self, severity: Severity) -> Finding {
        match self {
            Self::Kernel(error) => error.finding(severity),
            Self::NotReadBack(error) => error.finding(severity),
        }
    }
}

impl From<KernelError> for StepError {
    fn from(error: KernelError) -> Self {
        Self::Kernel(error)
    }
}

impl From<NotReadBack> for StepError {
    fn from(error: NotReadBack) -> Self {
        Self::NotReadBack(error)
    }
}

impl fmt::Display for NotReadBack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |Change { link, setting, from, to, .. }: &Change| {
            format!("{setting} on {link} reads back as {from}, not {to}")
        };
        f.write_str(&list(self.0.iter().map(describe)))
    }
}

impl Explain for NotReadBack {
    fn fix(&self) -> String {
        "if the driver rounds or ignores the value, configure the one that it took; if another program changed it, stop that one"
            .to_owned()
    }
}
