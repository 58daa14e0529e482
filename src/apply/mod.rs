//! Carries out a plan: writes, probes, reads back, and undoes it all if a required part fails.

mod records;
mod report;
mod restore;
mod revert;
#[cfg(test)]
mod tests;
mod write;

use self::records::Originals;
pub use self::records::{DatedProof, Proofs, forget};
pub use self::report::{Applied, Outcome};
pub use self::restore::Restored;
use self::restore::restore;
pub use self::revert::{disruptions_of_revert, revert};
use self::write::{NotReadBack, StepError};
use crate::config::OnFailure;
use crate::cpus::CpuList;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::host::Host;
use crate::kernel::KernelError;
use crate::link::{Link, LinkId};
use crate::plan::{Card, Change, DropIn, LinkPlan, Plan, Proof, Step, XdpPlan};
use crate::setting::Kind;
use crate::store::{Lock, Store, StoreError};
use crate::xdp::XdpReport;

/// What to do when a required part fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnError {
    Undo,
    /// For a node that will run in any case.
    KeepWhatWorks,
}

/// The plan must have been made under the same lock.
pub fn apply(host: &dyn Host, store: &Store, _: &Lock, plan: &Plan, on_error: OnError, deadline: Deadline) -> Applied {
    let mut run = Run {
        host,
        store,
        on_error,
        deadline,
        earlier: Originals::default(),
        touched: Originals::default(),
        restarted: Vec::new(),
        given_up: Vec::new(),
        report: Applied::refused(plan.findings.clone()),
    };
    let is_undone = run.carry_out(plan).is_err() && on_error == OnError::Undo;
    run.report.result = if is_undone { run.undo() } else { run.keep(plan) };
    if !run.report.succeeded() && run.report.changes.is_empty() {
        // Advice on values that are not in force would mislead.
        run.report.findings.retain(|finding| finding.severity != Severity::Note);
    }
    run.report.findings.sort_by_key(|finding| finding.severity);
    run.report
}

struct Run<'a> {
    host: &'a dyn Host,
    store: &'a Store,
    on_error: OnError,
    deadline: Deadline,
    /// The originals that earlier runs saved.
    earlier: Originals,
    /// What this run found, of all that it has written to.
    touched: Originals,
    /// The links for which that includes what a restart of the queues wipes.
    restarted: Vec<LinkId>,
    /// Settings that failed without ending the run, and have been reported.
    given_up: Vec<(LinkId, Kind)>,
    report: Applied,
}

/// The run cannot go on. A finding says why.
struct Abort;

impl Run<'_> {
    fn carry_out(&mut self, plan: &Plan) -> Result<(), Abort> {
        match self.store.load() {
            Ok(earlier) => self.earlier = earlier.unwrap_or_default(),
            // They are lost either way, and that is no reason to leave a card untuned.
            Err(error @ StoreError::Damaged { .. }) => self.report.findings.push(error.warning()),
            Err(error) => return Err(self.abort(&error)),
        }
        if self.on_error == OnError::Undo {
            if any_error(&plan.findings) {
                return Err(Abort);
            }
            for (_, mode) in plan.probes().filter(|(link, _)| link.is_required()) {
                self.host.load_probe(mode).map_err(|error| self.abort(&error))?;
            }
        }
        // A veth's limits depend on its peer, so every link changes before any is probed.
        for link in &plan.links {
            let mut early = link.steps.iter().filter(|step| !step.kind.follows_queues());
            early.try_for_each(|step| self.perform(link, step))?;
        }
        self.pin_mtus(plan)?;
        plan.links.iter().try_for_each(|link| self.prove(link))?;

        for link in &plan.links {
            let late = self.follow_queues(link)?;
            self.read_back(link, late.as_ref())?;
        }
        Ok(())
    }

    fn perform(&mut self, link: &LinkPlan, step: &Step) -> Result<(), Abort> {
        let mut found = Originals::default();
        found.remember(&link.card, step.kind);
        if step.kind.restarts_queues() {
            self.remember_what_restarts_wipe(&link.card.link, &mut found);
        }
        self.before_writing(&found)?;
        match write::write(self.host, &link.card.link, step, &link.targets[&step.kind]) {
            Ok(()) => self.report.changes.extend_from_slice(&step.changes),
            Err(error) => {
                self.fail(error.finding(link.severity()))?;
                self.give_up(link, step, &error);
            }
        }
        Ok(())
    }

    /// Sets what the restarts may have wiped, for the queues that there are now.
    fn follow_queues(&mut self, link: &LinkPlan) -> Result<Option<LinkPlan>, Abort> {
        if link.kinds_that_follow_queues().next().is_none() {
            return Ok(None);
        }
        let Some(card) = self.read(link, link.kinds_that_follow_queues())? else { return Ok(None) };
        let late = link.again_for(card);
        late.steps.iter().try_for_each(|step| self.perform(&late, step))?;
        Ok(Some(late))
    }

    fn read(&mut self, link: &LinkPlan, kinds: impl Iterator<Item = Kind>) -> Result<Option<Card>, Abort> {
        let read = self.host.read_card(link.card.link.id.index, kinds);
        self.card_or_failure(link, read)
    }

    fn card_or_failure(&mut self, link: &LinkPlan, read: Result<Card, KernelError>) -> Result<Option<Card>, Abort> {
        read.map(Some).or_else(|error| self.fail(error.finding(link.severity())).map(|()| None))
    }

    /// A restart also wipes values that no rule manages, and undo owes those too. One that cannot be read is let go.
    fn remember_what_restarts_wipe(&mut self, link: &Link, found: &mut Originals) {
        if !self.restarted.contains(&link.id) {
            self.restarted.push(link.id);
            let read = Kind::following_queues().filter_map(|kind| Some((kind, self.host.values(link, kind).ok()?)));
            for (kind, mut values) in read {
                // Most steering masks are empty, and so have nothing to lose.
                values.retain(|_, value| !value.cpus().is_some_and(CpuList::is_empty));
                if !values.is_empty() {
                    found.keep(link.id, &link.name, kind, values);
                }
            }
        }
    }

    /// Saves the originals ahead of each write, so that they survive SIGKILL. Saving those of later steps too would
    /// then have `revert` overwrite values that prejoin never changed.
    fn before_writing(&mut self, found: &Originals) -> Result<(), Abort> {
        self.check_deadline()?;
        // The first save leaves a sound file to append to, whatever became of the last run's.
        let saved =
            if self.touched.is_empty() { self.store.save(&self.earlier.and(found)) } else { self.store.append(found) };
        saved.map_err(|error| self.abort(&error))?;
        self.touched.add(found);
        Ok(())
    }

    fn check_deadline(&mut self) -> Result<(), Abort> {
        self.deadline.check().map_err(|stopped| self.abort(&stopped))
    }

    /// Puts back what failed of one step, so that a value which the driver rounded does not stay.
    fn give_up(&mut self, link: &LinkPlan, step: &Step, error: &StepError) {
        let has_failed = |setting: &str| match error {
            StepError::NotReadBack(NotReadBack(changes)) => changes.iter().any(|change| change.setting == setting),
            StepError::Kernel(_) => true,
        };
        self.report.changes.extend(step.changes.iter().filter(|change| !has_failed(&change.setting)).cloned());
        self.given_up.push((link.card.link.id, step.kind));

        let (mut found, mut values) = (Originals::default(), link.card.values(step.kind));
        values.retain(|setting, _| has_failed(setting));
        found.keep(link.card.link.id, &link.card.link.name, step.kind, values);
        let Restored { changes, not_undone, findings, .. } = restore(self.host, &found);
        self.report.undone.extend(changes);
        self.report.not_undone.extend(not_undone);
        self.report
            .findings
            .extend(findings.into_iter().map(|finding| Finding { severity: Severity::Warning, ..finding }));
    }

    /// One reload serves all drop-ins, and there is none if none has changed.
    fn pin_mtus(&mut self, plan: &Plan) -> Result<(), Abort> {
        let severity = plan.severity_for(&DropIn::links_of(&plan.drop_ins));
        for drop_in in &plan.drop_ins {
            let links: Vec<_> = plan.links_among(&drop_in.links).collect();
            if links.iter().any(|link| self.given_up.contains(&(link.card.link.id, Kind::Mtu))) {
                continue;
            }
            let mut found = Originals::default();
            found.drop_ins.insert(drop_in.network_file.clone(), drop_in.from);
            // Taking the drop-in away again makes networkd set its own MTU.
            links.iter().for_each(|link| found.remember(&link.card, Kind::Mtu));
            self.before_writing(&found)?;
            match self.host.pin_mtu(&drop_in.network_file, drop_in.to) {
                Ok(()) => self.report.drop_ins.push(drop_in.clone()),
                Err(error) => self.fail(error.finding(severity))?,
            }
        }
        if self.report.drop_ins.is_empty() {
            return Ok(());
        }
        let reloaded = self.host.reload_networkd(&DropIn::links_of(&self.report.drop_ins), self.deadline);
        reloaded.or_else(|error| self.fail(error.finding(severity)))
    }

    fn prove(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let Some((mode, xdp)) = &plan.xdp else { return Ok(()) };
        let report = XdpReport::unproved(&plan.card.link.name, *mode);
        let report = match xdp {
            XdpPlan::Impossible => report,
            XdpPlan::InUse(program) => report.in_use(program.clone()),
            XdpPlan::Proved | XdpPlan::Probe => self.probe_unless_proved(plan, report)?,
        };
        self.report.xdp.push(report);
        Ok(())
    }

    /// Goes by the card as it is now, which a failed step or a change to its peer may have made other than planned.
    fn probe_unless_proved(&mut self, plan: &LinkPlan, report: XdpReport) -> Result<XdpReport, Abort> {
        self.check_deadline()?;
        let (link, mode) = (&plan.card.link, report.mode);
        let Some(card) = self.card_or_failure(plan, self.host.read_for_xdp(link.id.index))? else { return Ok(report) };
        let proof = Proof::of(&card, mode);
        let mut proofs = Proofs::load(self.store);
        if proofs.proofs.iter().any(|earlier| earlier.conditions == proof) {
            return Ok(report.proved_earlier());
        }
        let mut found = Originals::default();
        self.remember_what_restarts_wipe(&card.link, &mut found);
        if !found.is_empty() {
            self.before_writing(&found)?;
        }
        match self.host.probe(link, mode) {
            Ok(traffic) => {
                proofs.add(proof);
                self.report.findings.extend(self.store.save(&proofs).err().map(|error| error.warning()));
                Ok(report.probed(traffic))
            }
            Err(error) => self.fail(self.host.explain_probe(link, mode, error, plan.severity())).map(|()| report),
        }
    }

    /// A later step, networkd, the probe's restarts or another program may have moved a value since it was set.
    fn read_back(&mut self, plan: &LinkPlan, late: Option<&LinkPlan>) -> Result<(), Abort> {
        let Some(card) = self.read(plan, plan.targets.keys().copied())? else { return Ok(()) };
        for (&kind, planned) in &plan.targets {
            let targets = late.and_then(|late| late.targets.get(&kind)).unwrap_or(planned);
            match write::check(&card.link, kind, &card.values(kind), targets) {
                _ if self.given_up.contains(&(card.link.id, kind)) => {}
                Ok(()) => self.report.findings.extend(write::not_yet_in_effect(&card, targets)),
                Err(error) => self.fail(error.finding(plan.severity()))?,
            }
        }
        Ok(())
    }

    fn fail(&mut self, finding: Finding) -> Result<(), Abort> {
        let ends_the_run = finding.is_error() && self.on_error == OnError::Undo;
        self.report.findings.push(finding);
        if ends_the_run { Err(Abort) } else { Ok(()) }
    }

    fn abort(&mut self, cause: &impl Explain) -> Abort {
        self.report.findings.push(cause.error());
        Abort
    }

    fn keep(&mut self, plan: &Plan) -> Outcome {
        if !self.touched.is_empty() {
            plan.links.iter().for_each(|link| self.touched.forget_bystanders(self.host, link));
            let saved = self.store.save(&self.earlier.and(&self.touched));
            self.report.findings.extend(saved.err().map(|error| error.warning()));
        }
        self.report.outcome()
    }

    fn undo(&mut self) -> Outcome {
        if self.touched.is_empty() {
            return Outcome::Refused;
        }
        let Restored { changes, not_undone, findings, left, .. } = restore(self.host, &self.touched);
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
        report.findings.extend(self.store.save(&self.earlier.and(&left)).err().map(|error| error.warning()));
        outcome
    }
}

impl From<OnFailure> for OnError {
    fn from(policy: OnFailure) -> Self {
        match policy {
            OnFailure::Block => Self::Undo,
            OnFailure::Join => Self::KeepWhatWorks,
        }
    }
}
