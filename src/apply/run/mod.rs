//! The second half of a pass: writes, probes, reads back, and then commits or undoes.

mod progress;
mod settings;
mod undo;
mod xdp;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Severity, any_error};
use prejoin_core::model::{Applied, Kind, Link, Outcome};
use prejoin_core::plan::{Active, Device, LinkPlan, Refusal};

use self::progress::{Abort, Run};
use super::originals::keep_side_effects;
use super::pass::{Mode, Pass};
use super::restarts::noting_restarts;
use super::wanted::Wanted;
use crate::state::Lock;

impl Pass<'_> {
    /// The plan must have been made under the same lock. With `may_disturb`, a probe may be made that it did not foresee.
    pub fn apply(&self, lock: &Lock, may_disturb: bool, deadline: Deadline) -> Applied {
        let run = || Run::new(self, may_disturb, deadline).run(lock, self.wanted);
        let Ok(hook_runs) = &self.records.hook_runs else {
            return run();
        };
        noting_restarts(
            self.host,
            lock,
            hook_runs,
            &|link| self.repairs_queues_of(link),
            run,
        )
    }

    fn repairs_queues_of(&self, link: &Link) -> bool {
        let mut steps = self
            .plan
            .link(link.id)
            .into_iter()
            .flat_map(|plan| &plan.steps);
        self.mode != Mode::Manual
            && steps.any(|step| matches!(step.kind, Kind::Queues | Kind::Rings))
    }
}

impl Run<'_> {
    fn run(mut self, lock: &Lock, wanted: &Wanted) -> Applied {
        let is_all_or_nothing = self.mode.is_all_or_nothing();
        let mut has_failed = self.carry_out().is_err();
        if !(self.mode.is_repair() || has_failed && is_all_or_nothing) {
            // Without this, the daemon follows the old config and takes the changes back.
            let committed = self
                .host
                .state()
                .commit(lock, &self.to_active(wanted), &wanted.config);
            has_failed |= self.must(committed).is_err();
        }
        self.report.result = if has_failed && is_all_or_nothing {
            self.undo()
        } else {
            self.keep()
        };
        if self.records.programs.is_ok() {
            self.warn_of(self.host.tidy_pins());
        }

        let mut report = self.report;
        if !report.succeeded() && report.changes.is_empty() {
            // Advice on values that are not in force would mislead.
            report
                .findings
                .retain(|finding| finding.severity != Severity::Note);
        }
        report.findings.sort_by_key(|finding| finding.severity);
        report
    }

    fn carry_out(&mut self) -> Result<(), Abort> {
        let plan = self.plan;
        if self.mode.is_all_or_nothing() {
            if any_error(&plan.findings) {
                return Err(Abort);
            }
            self.must(self.host.state().check_commit())?;
        }
        self.load_programs()?;
        for detach in &plan.detaches {
            self.detach(detach)?;
        }
        // A veth's limits depend on its peer, so every link changes before any is probed.
        for link in &plan.links {
            self.write_early_settings(link)?;
        }
        self.pin_mtus()?;
        for link in &plan.links {
            self.attach_and_prove(link)?;
        }
        for link in &plan.links {
            let late = self.write_late_settings(link)?;
            self.read_back(link, late.as_ref())?;
        }
        Ok(())
    }

    /// With what this run could not load or prove.
    fn to_active(&self, wanted: &Wanted) -> Active {
        let mut active = wanted.to_active();
        active.objects.extend(self.not_loaded.clone());
        let with_checks = self
            .plan
            .links
            .iter()
            .filter(|plan| !plan.checks().is_empty());
        let checked = with_checks
            .map(LinkPlan::link)
            .filter(|link| !self.unchecked.contains(&link.id));
        active.checked = Some(checked.map(Device::of).collect());
        for link in self
            .plan
            .links
            .iter()
            .filter(|plan| plan.xdp.is_some())
            .map(LinkPlan::link)
        {
            if self
                .report
                .xdp
                .iter()
                .any(|xdp| xdp.link == link.name && xdp.proof.is_some())
            {
                continue;
            }
            let finding = match self
                .refused
                .iter()
                .find(|(conditions, _)| conditions.link == link.id)
            {
                Some((_, finding)) => finding.clone(),
                None => Finding::error(
                    format!("{} was not probed", link.name),
                    "fix what ended the last run early",
                ),
            };
            active.refusals.push(Refusal::new(link, finding));
        }
        active
    }

    fn keep(&mut self) -> Outcome {
        if !self.touched.is_empty() {
            self.report.side_effects = keep_side_effects(self.host, &mut self.touched, self.plan);
            // What was saved ahead of the writes has all of these and more, so a failure loses nothing.
            self.warn_of(self.save_originals(&self.touched));
        }
        self.report.outcome()
    }
}
