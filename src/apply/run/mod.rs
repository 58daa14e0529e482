//! One run of a plan, step by step.

mod xdp;

use prejoin_core::driver;
use prejoin_core::finding::{Explain, Finding, Severity, any_error};
use prejoin_core::model::{
    Applied, Change, Conditions, DropIn, Key, Kind, Link, LinkId, ObservedLink, Outcome, Step, Value,
};
use prejoin_core::plan::{Active, LinkPlan, Plan, Refusal};
use tracing::debug;

use super::host::Host;
use super::observe::{read_for_xdp, read_link, values_at_risk};
use super::originals::Originals;
use super::program::tidy_pins;
use super::restore::{Restored, pending_drop_ins, restore};
use super::write::{self, StepFailure};
use super::{OnError, Terms, reload};
use crate::bpf::PinnedPrograms;
use crate::kernel::KernelError;
use crate::state::{Lock, StoreError};

/// The plan must have been made under the same lock.
pub fn apply(host: &dyn Host, _: &Lock, plan: &Plan, terms: Terms) -> Applied {
    let mut run = Run {
        host,
        plan,
        terms,
        earlier: Originals::default(),
        touched: Originals::default(),
        restarted: Vec::new(),
        given_up: Vec::new(),
        refused: Vec::new(),
        report: Applied::refused(plan.findings.clone()),
    };
    let pinned = PinnedPrograms::load(host.store());
    let ended = run.carry_out();
    let is_undone = match run.terms.on_error {
        OnError::Undo => ended.and_then(|()| run.put_in_force()).is_err(),
        OnError::KeepWhatWorks => {
            // A finding says so if this fails.
            let _ = run.put_in_force();
            false
        }
    };
    run.report.result = if is_undone { run.undo() } else { run.keep() };
    if is_undone {
        run.report.findings.extend(pinned.put_back_marks(host.store()).err().map(|error| error.warning()));
    }
    run.report.findings.extend(tidy_pins(host));
    if !run.report.succeeded() && run.report.changes.is_empty() {
        // Advice on values that are not in force would mislead.
        run.report.findings.retain(|finding| finding.severity != Severity::Note);
    }
    run.report.findings.sort_by_key(|finding| finding.severity);
    run.report
}

struct Run<'a> {
    host: &'a dyn Host,
    plan: &'a Plan,
    terms: Terms,
    /// The originals that earlier runs saved.
    earlier: Originals,
    /// What this run found, of all that it has written to.
    touched: Originals,
    /// The links for which that includes what a restart of the queues resets.
    restarted: Vec<LinkId>,
    /// Settings that failed without ending the run, and have been reported.
    given_up: Vec<(LinkId, Kind)>,
    refused: Vec<(Conditions, Finding)>,
    report: Applied,
}

/// The run cannot go on. A finding says why.
struct Abort;

fn is_set_last(link: &LinkPlan, kind: Kind) -> bool {
    driver::is_set_last(&link.link().driver, kind)
}

impl Run<'_> {
    fn carry_out(&mut self) -> Result<(), Abort> {
        let Self { host, plan, .. } = *self;
        match host.store().load() {
            Ok(earlier) => self.earlier = earlier.unwrap_or_default(),
            // They are lost either way, and that is no reason to leave a link untuned.
            Err(error @ StoreError::Damaged { .. }) => self.report.findings.push(error.warning()),
            Err(error) => return Err(self.abort(&error)),
        }
        self.earlier.follow(host, plan.links.iter().map(LinkPlan::link));
        if self.terms.on_error == OnError::Undo {
            if any_error(&plan.findings) {
                return Err(Abort);
            }
            host.store().check_writable::<Active>().map_err(|error| self.abort(&error))?;
        }
        self.load_programs()?;
        // A veth's limits depend on its peer, so every link changes before any is probed.
        for link in &plan.links {
            let wanted = link.targets.values().flatten().count();
            debug!("{}: {} of {wanted} values differ from the config", link.link(), link.changes().count());
            let mut early =
                link.steps.iter().filter(|step| !is_set_last(link, step.kind) && step.kind != Kind::Program);
            early.try_for_each(|step| self.perform(link, step))?;
        }
        self.pin_mtus()?;
        plan.links.iter().try_for_each(|link| self.attach_and_prove(link))?;
        plan.links.iter().try_for_each(|link| {
            let late = self.follow_queues(link)?;
            self.read_back(link, late.as_ref())
        })
    }

    fn perform(&mut self, plan: &LinkPlan, step: &Step) -> Result<(), Abort> {
        let link = plan.link();
        let mut found = Originals::of(link, 0, plan.observed.values(step.kind));
        if driver::of(&link.driver).restarting.contains(&step.kind) {
            found.add(self.at_risk(link));
        }
        for follower in plan.followers.iter().filter(|_| step.kind == Kind::Mtu) {
            found.add(Originals::of(
                &follower.link,
                follower.depth,
                [(Key::Mtu, Value::Number(follower.link.mtu))].into(),
            ));
        }
        let has_own_table = plan.target(&Key::RssQueues).is_some() || self.earlier.has(link, &Key::RssQueues);
        if step.kind == Kind::Queues && (has_own_table || plan.targets.contains_key(&Kind::Rss)) {
            found.add(Originals::of(link, 0, self.host.values(link, Kind::Rss).unwrap_or_default()));
        }
        self.before_writing(&found)?;
        if step.kind == Kind::Queues && has_own_table {
            write::release_rss_table(self.host, link);
        }
        let Err(failure) = write::write(self.host, link, step, &plan.targets[&step.kind]) else {
            self.report.changes.extend_from_slice(&step.changes);
            return Ok(());
        };
        self.fail_settings(plan, &failure).map(|()| self.give_up(plan, step, &failure.keys))
    }

    /// A restart also resets values that no rule manages, and undo owes those too.
    fn at_risk(&mut self, link: &Link) -> Originals {
        if self.restarted.contains(&link.id) {
            return Originals::default();
        }
        self.restarted.push(link.id);
        Originals::of(link, 0, values_at_risk(self.host, link))
    }

    /// Saves the originals ahead of each write, so that they survive SIGKILL. Saving those of later steps too would
    /// then have `revert` overwrite values that prejoin never changed.
    fn before_writing(&mut self, found: &Originals) -> Result<(), Abort> {
        self.terms.deadline.check().map_err(|stopped| self.abort(&stopped))?;
        if !found.is_empty() {
            let touched = self.touched.and(found);
            self.host.store().save(&self.earlier.and(&touched)).map_err(|error| self.abort(&error))?;
            self.touched = touched;
        }
        Ok(())
    }

    /// Puts back what failed of one step, so that a value which the driver rounded does not stay.
    fn give_up(&mut self, plan: &LinkPlan, step: &Step, failed: &[Key]) {
        self.report.changes.extend(step.changes.iter().filter(|change| !failed.contains(&change.setting)).cloned());
        self.given_up.push((plan.link().id, step.kind));
        let mut values = plan.observed.values(step.kind);
        values.retain(|key, _| failed.contains(key));
        let Restored { changes, not_undone, findings, .. } =
            restore(self.host, &Originals::of(plan.link(), 0, values), Vec::new());
        self.report.undone.extend(changes);
        self.report.not_undone.extend(not_undone);
        self.report.findings.extend(findings.into_iter().map(|finding| finding.graded(Severity::Warning)));
    }

    fn pin_mtus(&mut self) -> Result<(), Abort> {
        let plan = self.plan;
        // A reload that an earlier run left owed keeps the node from being ready, whichever links it is for.
        let is_owed = plan.drop_ins.iter().any(DropIn::only_reloads);
        let severity = if is_owed { Severity::Error } else { plan.severity_for(&DropIn::links_of(&plan.drop_ins)) };
        for drop_in in &plan.drop_ins {
            let links: Vec<_> = plan.links_among(&drop_in.links).collect();
            if links.iter().any(|link| self.given_up.contains(&(link.link().id, Kind::Mtu))) {
                continue;
            }
            debug!("{}: the drop-in goes from {:?} to {:?}", drop_in.network_file, drop_in.from, drop_in.to);
            let mut found = Originals::default();
            found.drop_ins.extend((!drop_in.only_reloads()).then(|| (drop_in.network_file.clone(), drop_in.from)));
            // Taking the drop-in away again makes networkd set its own MTU.
            links.iter().for_each(|link| found.add(Originals::of(link.link(), 0, link.observed.values(Kind::Mtu))));
            self.before_writing(&found)?;
            match self.host.pin_mtu(&drop_in.network_file, drop_in.to) {
                Ok(()) => self.report.drop_ins.push(drop_in.clone()),
                Err(error) => self.fail(error.finding(severity))?,
            }
        }
        let reloaded =
            self.terms.reloads_networkd.then(|| reload(self.host, &self.report.drop_ins, self.terms.deadline));
        reloaded.unwrap_or(Ok(())).or_else(|finding| self.fail(finding.graded(severity)))
    }

    /// Sets what the restarts may have reset, for the queues that there are now.
    fn follow_queues(&mut self, plan: &LinkPlan) -> Result<Option<LinkPlan>, Abort> {
        let kinds: Vec<_> = plan.targets.keys().copied().filter(|kind| is_set_last(plan, *kind)).collect();
        let read = (!kinds.is_empty()).then(|| self.found(plan, read_link(self.host, plan.link().id.index, kinds)));
        let Some(late) = read.transpose()?.flatten().map(|observed| plan.again_for(observed)) else { return Ok(None) };
        // A setting that has vanished since the plan must not pass for one that is as wanted.
        late.findings
            .iter()
            .filter(|finding| !plan.findings.contains(finding))
            .try_for_each(|finding| self.fail(finding.clone()))?;
        late.steps.iter().try_for_each(|step| self.perform(&late, step))?;
        Ok(Some(late))
    }

    /// A later step, networkd, the probe's restarts or another program may have moved a value since it was set.
    fn read_back(&mut self, plan: &LinkPlan, late: Option<&LinkPlan>) -> Result<(), Abort> {
        let read = read_link(self.host, plan.link().id.index, plan.targets.keys().copied());
        let Some(observed) = self.found(plan, read)? else { return Ok(()) };
        for (&kind, planned) in &plan.targets {
            let targets = late.and_then(|late| late.targets.get(&kind)).unwrap_or(planned);
            match write::check(&observed.link, kind, &observed.values(kind), targets) {
                _ if self.given_up.contains(&(observed.link.id, kind)) => {}
                Ok(()) => self.report.findings.extend(write::not_yet_in_effect(&observed, targets)),
                Err(failure) => self.fail_settings(plan, &failure)?,
            }
        }
        Ok(())
    }

    /// Unless this is saved, the daemon follows the old config and takes the changes back.
    fn put_in_force(&mut self) -> Result<(), Abort> {
        let Some(active) = self.terms.active.take() else { return Ok(()) };
        let is_proved = |link: &Link| self.report.xdp.iter().any(|xdp| xdp.link == link.name && xdp.proof.is_some());
        let unproved = self
            .plan
            .links
            .iter()
            .filter(|plan| plan.xdp.is_some())
            .map(LinkPlan::link)
            .filter(|link| !is_proved(link));
        let refusal = |link: &Link| {
            let refused = self.refused.iter().find(|(conditions, _)| conditions.link == link.id);
            let not_tried =
                || Finding::error(format!("{} was not probed", link.name), "fix what ended the last run early");
            Refusal::new(link, refused.map_or_else(not_tried, |(_, finding)| finding.clone()))
        };
        let refusals = unproved.map(refusal).collect();
        self.host.store().save(&Active { refusals, ..active }).map_err(|error| self.abort(&error))
    }

    fn found(
        &mut self,
        plan: &LinkPlan,
        read: Result<ObservedLink, KernelError>,
    ) -> Result<Option<ObservedLink>, Abort> {
        read.map(Some).or_else(|error| self.fail(error.finding(plan.severity())).map(|()| None))
    }

    fn fail_settings(&mut self, plan: &LinkPlan, failure: &StepFailure) -> Result<(), Abort> {
        let finding = failure.finding.clone().graded(plan.severity());
        self.report.failures.extend(failure.keys.iter().map(|key| (key.clone(), finding.clone())));
        self.fail(finding)
    }

    fn fail(&mut self, finding: Finding) -> Result<(), Abort> {
        let ends_the_run = finding.is_error() && self.terms.on_error == OnError::Undo;
        debug!("{}: {}", if ends_the_run { "stopping" } else { "going on" }, finding.message);
        self.report.findings.push(finding);
        if ends_the_run { Err(Abort) } else { Ok(()) }
    }

    fn abort(&mut self, cause: &impl Explain) -> Abort {
        debug!("stopping: {cause}");
        self.report.findings.push(cause.error());
        Abort
    }

    fn keep(&mut self) -> Outcome {
        if !self.touched.is_empty() {
            self.report.side_effects = self.touched.keep_side_effects(self.host, self.plan);
            self.save_originals(&self.earlier.and(&self.touched));
        }
        self.report.outcome()
    }

    fn undo(&mut self) -> Outcome {
        let outcome = if self.touched.is_empty() { Outcome::Refused } else { self.put_back() };
        // Where the link is still as it was when refused, that stands against the config which stays in force.
        let stands = |(refused, _): &(Conditions, Finding)| {
            read_for_xdp(self.host, refused.link.index).is_ok_and(|now| Conditions::of(&now, refused.mode) == *refused)
        };
        if let Some((conditions, finding)) = self.refused.pop().filter(stands)
            && let Some(link) = self.plan.link(conditions.link).map(LinkPlan::link)
            && let Ok(Some(mut active)) = self.host.store().load::<Active>()
        {
            let refusals = &mut active.refusals;
            refusals.retain(|refusal| !refusal.is_of(link));
            refusals.push(Refusal::new(link, finding));
            self.report.findings.extend(self.host.store().save(&active).err().map(|error| error.warning()));
        }
        outcome
    }

    fn put_back(&mut self) -> Outcome {
        debug!("undoing what this run changed");
        let mut drop_ins = pending_drop_ins(self.host, &self.touched);
        drop_ins.retain(|drop_in| self.touched.drop_ins.contains_key(&drop_in.network_file));
        let Restored { changes, not_undone, findings, left, .. } = restore(self.host, &self.touched, drop_ins);
        let outcome = if findings.is_empty() { Outcome::RolledBack } else { Outcome::Partial };
        let report = &mut self.report;
        let is_left = |change: &Change| {
            not_undone.iter().any(|left| (&left.link, &left.setting) == (&change.link, &change.setting))
        };
        report.changes.retain(is_left);
        report.drop_ins.retain(|drop_in| left.drop_ins.contains_key(&drop_in.network_file));
        report.undone.extend(changes);
        report.not_undone = not_undone;
        report.findings.extend(findings);
        self.save_originals(&self.earlier.and(&left));
        outcome
    }

    /// What was saved ahead of the writes has all of these and more, so a failure loses nothing.
    fn save_originals(&mut self, originals: &Originals) {
        self.report.findings.extend(self.host.store().save(originals).err().map(|error| error.warning()));
    }
}
