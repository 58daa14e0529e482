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
use crate::config::OnFailure;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::host::Host;
use crate::link::LinkId;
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
        given_up: Vec::new(),
        report: Applied::refused(plan.findings.clone()),
    };
    let is_undone = run.carry_out(plan).is_err() && on_error == OnError::Undo;
    run.report.result = if is_undone { run.undo() } else { run.report.outcome() };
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
            for (_, mode) in plan.probes().filter(|(link, _)| link.required) {
                self.host.load_probe(mode).map_err(|error| self.abort(&error))?;
            }
        }
        // A veth's limits depend on its peer, so every link changes before any is probed.
        for link in &plan.links {
            link.steps.iter().try_for_each(|step| self.perform(link, step))?;
        }
        self.pin_mtus(plan)?;
        plan.links.iter().try_for_each(|link| self.prove(link))?;

        let mut cards = Vec::new();
        for link in &plan.links {
            cards.extend(self.read_back(link)?);
        }
        if !self.touched.is_empty() {
            cards.iter().for_each(|card| self.touched.forget_unmoved(card));
            self.report
                .findings
                .extend(self.store.save(&self.earlier.and(&self.touched)).err().map(|error| error.warning()));
        }
        Ok(())
    }

    fn perform(&mut self, link: &LinkPlan, step: &Step) -> Result<(), Abort> {
        self.before_writing(|touched| touched.remember(&link.card, step.kind))?;
        match write::write(self.host, &link.card.link, step, &link.targets[&step.kind]) {
            Ok(()) => self.report.changes.extend_from_slice(&step.changes),
            Err(error) => {
                self.fail(error.finding(Severity::of_failure(link.required)))?;
                self.give_up(link, step.kind);
            }
        }
        Ok(())
    }

    /// Saves the originals ahead of the write, so that they survive SIGKILL.
    fn before_writing(&mut self, remember: impl FnOnce(&mut Originals)) -> Result<(), Abort> {
        self.deadline.check().map_err(|stopped| self.abort(&stopped))?;
        let mut touched = self.touched.clone();
        remember(&mut touched);
        self.store.save(&self.earlier.and(&touched)).map_err(|error| self.abort(&error))?;
        self.touched = touched;
        Ok(())
    }

    /// Puts back one setting, so that a value which the driver rounded does not stay.
    fn give_up(&mut self, link: &LinkPlan, kind: Kind) {
        self.given_up.push((link.card.link.id, kind));
        let mut found = Originals::default();
        found.remember(&link.card, kind);
        let Restored { changes, not_undone, findings, .. } = restore(self.host, &found);
        self.report.undone.extend(changes);
        self.report.not_undone.extend(not_undone);
        self.report
            .findings
            .extend(findings.into_iter().map(|finding| Finding { severity: Severity::Warning, ..finding }));
    }

    /// One reload serves all drop-ins, and there is none if none has changed.
    fn pin_mtus(&mut self, plan: &Plan) -> Result<(), Abort> {
        let under = |drop_in: &DropIn| {
            plan.links.iter().filter(|link| drop_in.links.contains(&link.card.link.id.index)).collect::<Vec<_>>()
        };
        let severity = Severity::of_failure(plan.drop_ins.iter().flat_map(under).any(|link| link.required));
        for drop_in in &plan.drop_ins {
            let links = under(drop_in);
            if links.iter().any(|link| self.given_up.contains(&(link.card.link.id, Kind::Mtu))) {
                continue;
            }
            self.before_writing(|touched| {
                touched.drop_ins.insert(drop_in.network_file.clone(), drop_in.from);
                // Taking the drop-in away again makes networkd set its own MTU.
                links.iter().for_each(|link| touched.remember(&link.card, Kind::Mtu));
            })?;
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
        self.deadline.check().map_err(|stopped| self.abort(&stopped))?;
        let (link, mode, severity) = (&plan.card.link, report.mode, Severity::of_failure(plan.required));
        let proof = match self.host.read_card(link.id.index, Kind::limiting_xdp()) {
            Ok(card) => Proof::of(&card, mode),
            Err(error) => return self.fail(error.finding(severity)).map(|()| report),
        };
        let mut proofs = Proofs::load(self.store);
        if proofs.proofs.iter().any(|earlier| earlier.conditions == proof) {
            return Ok(report.proved_earlier());
        }
        match self.host.probe(link, mode) {
            Ok(traffic) => {
                proofs.add(proof);
                self.report.findings.extend(self.store.save(&proofs).err().map(|error| error.warning()));
                Ok(report.probed(traffic))
            }
            Err(error) => self.fail(self.host.explain_probe(link, mode, error, severity)).map(|()| report),
        }
    }

    /// A later step, networkd, the probe's restarts or another program may have moved a value since it was set.
    fn read_back(&mut self, plan: &LinkPlan) -> Result<Option<Card>, Abort> {
        let (id, severity) = (plan.card.link.id, Severity::of_failure(plan.required));
        let card = match self.host.read_card(id.index, plan.targets.keys().copied()) {
            Ok(card) => card,
            Err(error) => return self.fail(error.finding(severity)).map(|()| None),
        };
        for (&kind, targets) in &plan.targets {
            if let (false, Err(error)) = (self.given_up.contains(&(id, kind)), write::check(&card, kind, targets)) {
                self.fail(error.finding(severity))?;
            }
        }
        Ok(Some(card))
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
