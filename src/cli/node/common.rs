//! What the commands of a node share.

use clap::Args;
use prejoin_core::finding::Finding;
use prejoin_tools::cli::output::{Exit, Failure, Format, Report};

use crate::apply::{Consent, Machine, NotBegun};
use crate::system::log;

#[derive(Clone, Copy, Debug, Args)]
pub struct ConsentArg {
    /// Allow what could interrupt running pods: queue restarts, probes, networkd reloads, hooks, an MTU below theirs
    #[arg(long)]
    allow_disruption: bool,
}

impl ConsentArg {
    pub fn get(self) -> Consent {
        Consent::new(self.allow_disruption)
    }
}

impl From<NotBegun> for Failure {
    fn from(not_begun: NotBegun) -> Self {
        match not_begun {
            NotBegun::NeedsConsent(finding) => Self {
                findings: vec![finding],
                exit: Exit::NeedsConsent,
            },
            NotBegun::Failed(finding) => finding.into(),
        }
    }
}

pub fn on_this_machine<T, E>(work: impl FnOnce(&Machine) -> Result<T, E>) -> Result<T, Failure>
where
    Failure: From<E> + From<Finding>,
{
    Ok(work(&Machine::open()?)?)
}

/// What was logged comes before what is printed.
pub fn show(format: Format, report: Result<impl Report, impl Into<Failure>>) -> Exit {
    let report = report.map_err(Into::<Failure>::into);
    let exit = report.as_ref().map_or_else(Report::exit, Report::exit);
    prejoin_core::deadline::exit_soon_after_a_stop(exit as i32);
    log::flush();
    format.show(report)
}

/// For commands that must not be cut off halfway.
pub fn stop_only_between_steps() {
    prejoin_core::deadline::stop_only_between_steps().expect("these signals can be caught");
}
