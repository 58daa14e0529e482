//! What a run has done so far, and what a failure means for it.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, Result, warning_of};
use prejoin_core::model::{Applied, Conditions, Kind, Link, LinkId, Objects};
use prejoin_core::plan::{LinkPlan, Plan};

use crate::apply::host::Host;
use crate::apply::observe::values_at_risk;
use crate::apply::originals::follow_links;
use crate::apply::pass::{Mode, Pass};
use crate::kernel::KernelError;
use crate::state::{LinkRecords, Originals};

/// Ample for DHCP and a gateway that is slow to answer.
const TIME_FOR_RETRIES: Duration = Duration::from_secs(60);

pub struct Run<'a> {
    pub host: &'a dyn Host,
    pub mode: Mode,
    pub plan: &'a Plan,
    pub records: &'a LinkRecords,
    /// Whether a probe may be made that the plan did not foresee.
    pub may_disturb: bool,
    pub deadline: Deadline,
    /// For checks that could not be tried. What comes after them needs time too.
    pub last_retry: Deadline,
    /// The originals that earlier runs saved.
    pub earlier: Originals,
    /// What this run found, of all that it has written to.
    pub touched: Originals,
    /// The links for which that includes what a restart of the queues resets.
    restarted: Vec<LinkId>,
    /// Settings that failed without ending the run, and have been reported.
    pub given_up: Vec<(LinkId, Kind)>,
    /// Why a rule's program was not loaded, by the rule's position.
    pub not_loaded: Objects,
    pub refused: Vec<(Conditions, Finding)>,
    /// The links on which the checks could not be made, and need not be.
    pub unchecked: Vec<LinkId>,
    pub report: Applied,
}

/// The run cannot go on. A finding says why.
pub struct Abort;

impl<'a> Run<'a> {
    pub fn new(pass: &'a Pass<'a>, may_disturb: bool, deadline: Deadline) -> Self {
        let mut earlier = pass.records.originals.clone().unwrap_or_default();
        follow_links(
            pass.host,
            &mut earlier,
            pass.plan.links.iter().map(LinkPlan::link),
        );
        Self {
            host: pass.host,
            mode: pass.mode,
            plan: &pass.plan,
            records: pass.records,
            may_disturb,
            deadline,
            last_retry: deadline.within(TIME_FOR_RETRIES.min(deadline.left() * 3 / 4)),
            earlier,
            touched: Originals::default(),
            restarted: Vec::new(),
            given_up: Vec::new(),
            not_loaded: Objects::new(),
            refused: Vec::new(),
            unchecked: Vec::new(),
            report: Applied::refused(pass.plan.findings.clone()),
        }
    }

    /// A restart also resets values that no rule manages, and undo owes those too.
    pub fn at_risk(&mut self, link: &Link) -> Originals {
        if self.restarted.contains(&link.id) {
            return Originals::default();
        }
        self.restarted.push(link.id);
        Originals::of(link, 0, values_at_risk(self.host, link))
    }

    /// Saves the originals ahead of each write, so that they survive SIGKILL. Saving those of later steps too would
    /// then have `revert` overwrite values that prejoin never changed.
    pub fn before_writing(&mut self, found: &Originals) -> Result<(), Abort> {
        self.must(self.deadline.check())?;
        if !found.is_empty() {
            let touched = self.touched.and(found);
            self.must(self.save_originals(&touched))?;
            self.touched = touched;
        }
        Ok(())
    }

    /// A damaged record stays as it is, and `revert` refuses it. That is no reason to leave a link untuned on a node
    /// that runs. A newer one is, since its owner would revert without this link.
    pub fn save_originals(&self, of_this_run: &Originals) -> Result<()> {
        if self.records.originals.is_err() {
            return self.host.state().check_replaceable::<Originals>();
        }
        self.host.state().replace(&self.earlier.and(of_this_run))
    }

    pub fn has_given_up(&self, plan: &LinkPlan, kind: Kind) -> bool {
        self.given_up.contains(&(plan.link().id, kind))
    }

    /// `None` if the link cannot be read, and the run goes on without it.
    pub fn found<T>(
        &mut self,
        plan: &LinkPlan,
        read: Result<T, KernelError>,
    ) -> Result<Option<T>, Abort> {
        if let Err(error) = &read {
            self.fail(error.finding(plan.severity()))?;
        }
        Ok(read.ok())
    }

    /// An error ends a run that is all or nothing.
    pub fn fail(&mut self, finding: Finding) -> Result<(), Abort> {
        if finding.is_error() && self.mode.is_all_or_nothing() {
            return self.must(Err(finding));
        }
        tracing::debug!("going on: {}", finding.message);
        self.report.findings.push(finding);
        Ok(())
    }

    /// An error ends any run.
    pub fn must(&mut self, result: Result<(), impl Into<Finding>>) -> Result<(), Abort> {
        let Err(error) = result else { return Ok(()) };
        let finding = error.into();
        tracing::debug!("stopping: {}", finding.message);
        self.report.findings.push(finding);
        Err(Abort)
    }

    pub fn warn_of(&mut self, result: Result<()>) {
        self.report.findings.extend(warning_of(result));
    }
}
