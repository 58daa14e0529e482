//! One step: write it, and believe only what the kernel then reports.

use std::fmt;

use crate::finding::{Explain, Finding, Severity, list};
use crate::host::Host;
use crate::kernel::KernelError;
use crate::link::Link;
use crate::plan::{Card, Change, Step};
use crate::setting::{Kind, Target};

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
    Ok(check(&host.read_card(link.id.index, [step.kind])?, step.kind, targets)?)
}

pub fn check(card: &Card, kind: Kind, targets: &[Target]) -> Result<(), NotReadBack> {
    Step::toward(card, kind, targets).map_or(Ok(()), |left| Err(NotReadBack(left.changes)))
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
