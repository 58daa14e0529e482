//! Carries out a plan: writes, probes, reads back, and undoes it all if a required part fails.

mod records;
mod report;
mod restore;
mod revert;
#[cfg(test)]
mod tests;
mod write;

use self::records::Originals;
pub use self::records::Proofs;
pub use self::report::{Applied, Outcome};
pub use self::restore::Restored;
use self::restore::restore;
pub use self::revert::revert;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::host::Host;
use crate::link::LinkId;
use crate::plan::{Card, LinkPlan, Plan, Proof, Step, XdpPlan};
use crate::setting::Kind;
use crate::store::{Lock, Store, StoreError};
use crate::xdp::XdpReport;

/// The plan must have been made under the same lock.
pub fn apply(host: &dyn Host, store: &Store, _: &Lock, plan: &Plan, deadline: Deadline) -> Applied {
    let mut findings = plan.findings.clone();
    let earlier = store.load::<Originals>().map_err(|error| findings.insert(0, error.error()));
    let (Ok(earlier), false) = (earlier, any_error(&findings)) else { return Applied::refused(findings) };
    let earlier = earlier.unwrap_or_default();

    let mut run = Run {
        host,
        store,
        deadline,
        saved: earlier.clone(),
        touched: Originals::default(),
        given_up: Vec::new(),
        report: Applied::refused(findings),
    };
    match run.carry_out(plan) {
        Ok(()) => run.report.result = if run.report.changes.is_empty() { Outcome::Unchanged } else { Outcome::Changed },
        Err(Abort) => run.undo(&earlier),
    }
    run.report.findings.sort_by_key(|finding| finding.severity);
    run.report
}

struct Run<'a> {
    host: &'a dyn Host,
    store: &'a Store,
    deadline: Deadline,
    /// The originals of the whole boot, as on disk.
    saved: Originals,
    /// What this run found, of all that it has written to.
    touched: Originals,
    /// Optional settings that failed, and have been reported.
    given_up: Vec<(LinkId, Kind)>,
    report: Applied,
}

/// The run cannot go on. A finding says why.
struct Abort;

impl Run<'_> {
    fn carry_out(&mut self, plan: &Plan) -> Result<(), Abort> {
        for (_, mode) in plan.probes().filter(|(link, _)| link.required) {
            self.host.load_probe(mode).map_err(|error| self.abort(&error))?;
        }
        // A veth's limits depend on its peer, so every link changes before any is probed.
        for link in &plan.links {
            link.steps.iter().try_for_each(|step| self.perform(link, step))?;
        }
        plan.links.iter().try_for_each(|link| self.prove(link))?;
        plan.links.iter().try_for_each(|link| self.read_back(link))
    }

    fn perform(&mut self, link: &LinkPlan, step: &Step) -> Result<(), Abort> {
        self.deadline.check().map_err(|stopped| self.abort(&stopped))?;
        self.remember(&link.card, step.kind).map_err(|error| self.abort(&error))?;
        match write::write(self.host, &link.card.link, step, &link.targets[&step.kind]) {
            Ok(()) => self.report.changes.extend_from_slice(&step.changes),
            Err(error) => {
                self.fail(error.finding(Severity::of_failure(link.required)))?;
                self.give_up(link, step.kind);
            }
        }
        Ok(())
    }

    fn remember(&mut self, card: &Card, kind: Kind) -> Result<(), StoreError> {
        self.saved.remember(card, kind);
        self.store.save(&self.saved)?;
        self.touched.remember(card, kind);
        Ok(())
    }

    /// Puts back one optional setting, so that a value which the driver rounded does not stay.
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

    fn prove(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let Some((mode, xdp)) = &plan.xdp else { return Ok(()) };
        let link = &plan.card.link;
        let report = XdpReport::unproved(&link.name, *mode);
        // An earlier proof was for the planned values, which the card may now lack.
        let has_planned_values = !self.given_up.iter().any(|(id, kind)| *id == link.id && kind.limits_xdp());
        let report = match xdp {
            XdpPlan::InUse(program) => report.in_use(program.clone()),
            XdpPlan::Proved if has_planned_values => report.proved_earlier(),
            XdpPlan::Proved | XdpPlan::Impossible => report,
            XdpPlan::Probe => {
                self.deadline.check().map_err(|stopped| self.abort(&stopped))?;
                self.probe(plan, report)?
            }
        };
        self.report.xdp.push(report);
        Ok(())
    }

    fn probe(&mut self, plan: &LinkPlan, report: XdpReport) -> Result<XdpReport, Abort> {
        let (link, mode) = (&plan.card.link, report.mode);
        let probed = self
            .host
            .probe(link, mode)
            .and_then(|traffic| Ok((traffic, self.host.read_card(link.id.index, Kind::limiting_xdp())?)));
        match probed {
            Ok((traffic, card)) => {
                let mut proofs = Proofs::load(self.store);
                proofs.retain(|proof| (proof.link, proof.mode) != (link.id, mode));
                proofs.push(Proof::of(&card, mode));
                self.report.findings.extend(self.store.save(&Proofs { proofs }).err().map(|error| error.warning()));
                Ok(report.probed(traffic))
            }
            Err(error) => {
                self.fail(self.host.explain_probe(link, mode, error, Severity::of_failure(plan.required)))?;
                Ok(report)
            }
        }
    }

    /// A later step, the probe's restarts or another program may have moved a value since it was set.
    fn read_back(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let severity = Severity::of_failure(plan.required);
        let id = plan.card.link.id;
        let kinds: Vec<_> = plan.targets.keys().copied().filter(|kind| !self.given_up.contains(&(id, *kind))).collect();
        let card = match self.host.read_card(id.index, kinds.iter().copied()) {
            Ok(card) => card,
            Err(error) => return self.fail(error.finding(severity)),
        };
        for kind in kinds {
            if let Err(error) = write::check(&card, kind, &plan.targets[&kind]) {
                self.fail(error.finding(severity))?;
            }
        }
        Ok(())
    }

    /// Only an error ends the run.
    fn fail(&mut self, finding: Finding) -> Result<(), Abort> {
        let outcome = if finding.is_error() { Err(Abort) } else { Ok(()) };
        self.report.findings.push(finding);
        outcome
    }

    fn abort(&mut self, cause: &impl Explain) -> Abort {
        self.report.findings.push(cause.error());
        Abort
    }

    fn undo(&mut self, earlier: &Originals) {
        if self.touched.is_empty() {
            self.report.result = Outcome::Refused;
            return;
        }
        let Restored { changes, not_undone, findings, left } = restore(self.host, &self.touched);
        let report = &mut self.report;
        report.changes.retain(|change| {
            not_undone.iter().any(|left| (&left.link, &left.setting) == (&change.link, &change.setting))
        });
        report.undone.extend(changes);
        report.not_undone = not_undone;
        report.findings.extend(findings);
        report.result = if left.is_empty() { Outcome::RolledBack } else { Outcome::Partial };
        if left.is_empty() {
            report.findings.extend(self.store.save(earlier).err().map(|error| error.warning()));
        }
    }
}
