//! The part of a run that writes settings and drop-ins, and reads them back.

use prejoin_core::driver::{self, Follower};
use prejoin_core::finding::{Finding, Severity};
use prejoin_core::model::{DropIn, Key, Kind, Step, Value};
use prejoin_core::plan::LinkPlan;

use super::progress::{Abort, Run};
use crate::apply::observe::read_link;
use crate::apply::restore::restore;
use crate::apply::write::{
    StepFailure, check_values, not_yet_in_effect, release_rss_table, write_step,
};
use crate::state::Originals;

impl Run<'_> {
    /// Those that a restart of the queues does not reset.
    pub fn write_early_settings(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let wanted = plan.targets.values().flatten().count();
        tracing::debug!(
            "{}: {} of {wanted} values differ from the config",
            plan.link(),
            plan.changes().count()
        );
        for step in plan
            .steps
            .iter()
            .filter(|step| !is_set_last(plan, step.kind) && step.kind != Kind::Program)
        {
            self.perform(plan, step)?;
        }
        Ok(())
    }

    pub fn perform(&mut self, plan: &LinkPlan, step: &Step) -> Result<(), Abort> {
        let link = plan.link();
        let mut found = Originals::of(link, 0, plan.observed.values(step.kind));
        if driver::of(&link.driver).restarting.contains(&step.kind) {
            found.add(self.at_risk(link));
        }
        if step.kind == Kind::Mtu {
            for Follower { link, depth, .. } in &plan.followers {
                found.add(Originals::of(
                    link,
                    *depth,
                    [(Key::Mtu, Value::Number(link.mtu))].into(),
                ));
            }
        }
        let has_own_table =
            plan.target(&Key::RssQueues).is_some() || self.earlier.has(link, &Key::RssQueues);
        if step.kind == Kind::Queues && (has_own_table || plan.targets.contains_key(&Kind::Rss)) {
            found.add(Originals::of(
                link,
                0,
                self.host.values(link, Kind::Rss).unwrap_or_default(),
            ));
        }
        self.before_writing(&found)?;
        if step.kind == Kind::Queues && has_own_table {
            release_rss_table(self.host, link);
        }
        match write_step(self.host, link, step, &plan.targets[&step.kind]) {
            Ok(()) => self.report.changes.extend_from_slice(&step.changes),
            Err(failure) => {
                self.fail_settings(plan, &failure)?;
                self.give_up(plan, step, &failure.keys);
            }
        }
        Ok(())
    }

    /// Puts back what failed of one step, so that a value which the driver rounded does not stay.
    fn give_up(&mut self, plan: &LinkPlan, step: &Step, failed: &[Key]) {
        self.report.changes.extend(
            step.changes
                .iter()
                .filter(|change| !failed.contains(&change.setting))
                .cloned(),
        );
        self.given_up.push((plan.link().id, step.kind));
        let mut values = plan.observed.values(step.kind);
        values.retain(|key, _| failed.contains(key));
        let restored = restore(
            self.host,
            &Originals::of(plan.link(), 0, values),
            Vec::new(),
        );
        self.report.undone.extend(restored.changes);
        self.report.not_undone.extend(restored.not_undone);
        self.report
            .findings
            .extend(restored.findings.into_iter().map(Finding::into_warning));
    }

    pub fn pin_mtus(&mut self) -> Result<(), Abort> {
        let plan = self.plan;
        // A reload that an earlier run left owed keeps the node from being ready, whichever links it is for.
        let is_owed = plan.drop_ins.iter().any(DropIn::only_reloads);
        let severity = if is_owed {
            Severity::Error
        } else {
            plan.severity_for(&DropIn::links_of(&plan.drop_ins))
        };
        for drop_in in &plan.drop_ins {
            let DropIn {
                network_file,
                from,
                to,
                links,
            } = drop_in;
            if plan
                .links_among(links)
                .any(|link| self.has_given_up(link, Kind::Mtu))
            {
                continue;
            }
            tracing::debug!("{network_file}: the drop-in goes from {from:?} to {to:?}");
            let mut found = Originals::default();
            if !drop_in.only_reloads() {
                found.drop_ins.insert(network_file.clone(), *from);
            }
            // Taking the drop-in away again makes networkd set its own MTU.
            for link in plan.links_among(links) {
                found.add(Originals::of(
                    link.link(),
                    0,
                    link.observed.values(Kind::Mtu),
                ));
            }
            self.before_writing(&found)?;
            match self.host.pin_mtu(network_file, *to) {
                Ok(()) => self.report.drop_ins.push(drop_in.clone()),
                Err(finding) => self.fail(finding.graded(severity))?,
            }
        }
        if !self.mode.is_repair()
            && let Err(finding) = self
                .host
                .reload_networkd(&self.report.drop_ins, self.deadline)
        {
            self.fail(finding.graded(severity))?;
        }
        Ok(())
    }

    /// Sets what the restarts may have reset, for the queues that there are now. Gives the plan for that.
    pub fn write_late_settings(&mut self, plan: &LinkPlan) -> Result<Option<LinkPlan>, Abort> {
        let kinds: Vec<_> = plan
            .targets
            .keys()
            .copied()
            .filter(|kind| is_set_last(plan, *kind))
            .collect();
        if kinds.is_empty() {
            return Ok(None);
        }
        let Some(observed) = self.found(plan, read_link(self.host, plan.link().id.index, kinds))?
        else {
            return Ok(None);
        };
        let late = plan.again_for(observed);
        // A setting that has vanished since the plan must not pass for one that is as wanted.
        for new in late
            .findings
            .iter()
            .filter(|finding| !plan.findings.contains(finding))
        {
            self.fail(new.clone())?;
        }
        for step in &late.steps {
            self.perform(&late, step)?;
        }
        Ok(Some(late))
    }

    /// A later step, networkd, the probe's restarts or another program may have moved a value since it was set.
    pub fn read_back(&mut self, plan: &LinkPlan, late: Option<&LinkPlan>) -> Result<(), Abort> {
        let read = read_link(
            self.host,
            plan.link().id.index,
            plan.targets.keys().copied(),
        );
        let Some(observed) = self.found(plan, read)? else {
            return Ok(());
        };
        for (&kind, planned) in &plan.targets {
            if self.has_given_up(plan, kind) {
                continue;
            }
            let targets = late
                .and_then(|late| late.targets.get(&kind))
                .unwrap_or(planned);
            match check_values(&observed.link, kind, &observed.values(kind), targets) {
                Ok(()) => self
                    .report
                    .findings
                    .extend(not_yet_in_effect(&observed, targets)),
                Err(failure) => self.fail_settings(plan, &failure)?,
            }
        }
        Ok(())
    }

    fn fail_settings(&mut self, plan: &LinkPlan, failure: &StepFailure) -> Result<(), Abort> {
        let finding = failure.finding.clone().graded(plan.severity());
        self.report.failures.extend(
            failure
                .keys
                .iter()
                .map(|key| (key.clone(), finding.clone())),
        );
        self.fail(finding)
    }
}

fn is_set_last(plan: &LinkPlan, kind: Kind) -> bool {
    driver::is_set_last(&plan.link().driver, kind)
}
