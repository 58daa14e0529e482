//! Puts saved values back. It serves both the undo of a failed `apply`, and `revert`.

use std::time::Duration;

use serde::Serialize;

use super::records::{Original, Originals};
use super::write::write;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity};
use crate::host::Host;
use crate::kernel::KernelError;
use crate::plan::{Card, Change, DropIn, NetworkFile, Step};
use crate::setting::{Kind, Target, Why};

/// Restoring has a deadline of its own: it is most needed when the run's has passed.
const TIME_ALLOWED: Duration = Duration::from_secs(35);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub changes: Vec<Change>,
    pub drop_ins: Vec<DropIn>,
    /// From the value that the card is left with, to the one that it should have.
    pub not_undone: Vec<Change>,
    pub findings: Vec<Finding>,
    /// What a later `revert` should try again.
    #[serde(skip)]
    pub left: Originals,
}

/// Goes on after a failure, to put back all that it can.
pub fn restore(host: &dyn Host, originals: &Originals) -> Restored {
    let deadline = Deadline::after(TIME_ALLOWED).uninterruptible();
    let mut restored = Restored::default();
    // What restarts wipe comes last. The rest goes backwards, through states that the kernel has already
    // accepted: one link's limits can depend on another's values.
    for original in originals.links.iter().rev() {
        let (late, early): (Vec<&Kind>, Vec<_>) = original.values.keys().partition(|kind| kind.follows_queues());
        for kind in early.into_iter().rev().chain(late) {
            restored.put_back(host, original, *kind, deadline);
        }
    }
    let reconfigured = restored.put_back_drop_ins(host, originals, deadline);
    // networkd has now set its own MTU, which need not be the one that the link had.
    for original in originals.links.iter().filter(|original| reconfigured.contains(&original.id.index)) {
        if original.values.contains_key(&Kind::Mtu) && restored.left.links.iter().all(|left| left.id != original.id) {
            restored.put_back(host, original, Kind::Mtu, deadline);
        }
    }
    restored
}

/// The changes that [`restore`] would make.
pub fn pending(host: &dyn Host, originals: &Originals) -> (Vec<Change>, Vec<DropIn>) {
    let steps = originals.links.iter().flat_map(|original| {
        original
            .values
            .keys()
            .filter_map(|kind| Step::toward(&original.card(host, *kind).ok()??, *kind, &original.targets(*kind)))
    });
    (steps.flat_map(|step| step.changes).collect(), pending_drop_ins(host, originals))
}

fn pending_drop_ins(host: &dyn Host, originals: &Originals) -> Vec<DropIn> {
    if originals.drop_ins.is_empty() {
        return Vec::new();
    }
    let files =
        host.network_files(&host.links().unwrap_or_default().iter().map(|link| link.id.index).collect::<Vec<_>>());
    let toward = |(name, mtu): (&String, &Option<u32>)| {
        // The file may govern no link by now, and still have its drop-in.
        let links = files.iter().find(|file| file.name == *name).map(|file| file.links.clone()).unwrap_or_default();
        NetworkFile { name: name.clone(), links, pinned_mtu: host.pinned_mtu(name) }.toward(*mtu)
    };
    originals.drop_ins.iter().filter_map(toward).collect()
}

impl Original {
    /// `None` for a link that has gone, and taken its settings with it.
    fn card(&self, host: &dyn Host, kind: Kind) -> Result<Option<Card>, KernelError> {
        match host.read_card(self.id.index, [kind]) {
            Err(error) if error.link_is_gone() => Ok(None),
            card => Ok(Some(card?).filter(|card| card.link.id == self.id)),
        }
    }

    fn targets(&self, kind: Kind) -> Vec<Target> {
        let values = self.values.get(&kind).cloned().unwrap_or_default();
        values.into_iter().map(|(setting, value)| Target { setting, value, why: Why::Original }).collect()
    }
}

impl Restored {
    fn put_back(&mut self, host: &dyn Host, original: &Original, kind: Kind, deadline: Deadline) {
        if let Err(finding) = self.try_to_put_back(host, original, kind, deadline) {
            self.findings.push(*finding);
            self.left.keep(original.id, &original.name, kind, original.values[&kind].clone());
        }
    }

    fn try_to_put_back(
        &mut self,
        host: &dyn Host,
        original: &Original,
        kind: Kind,
        deadline: Deadline,
    ) -> Result<(), Box<Finding>> {
        let targets = original.targets(kind);
        let Some(card) = original.card(host, kind).map_err(|error| error.error())? else { return Ok(()) };
        let Some(step) = Step::toward(&card, kind, &targets) else { return Ok(()) };

        let written = match (deadline.check(), kind.hazard(&card.link)) {
            (Err(stopped), _) => Err(stopped.error()),
            (_, Some(hazard)) => Err(hazard.error()),
            _ => write(host, &card.link, &step, &targets).map_err(|error| error.finding(Severity::Error)),
        };
        let Err(mut finding) = written else {
            self.changes.extend(step.changes);
            return Ok(());
        };
        let now = original.card(host, kind).ok().flatten();
        self.not_undone.extend(
            now.map_or(Some(step), |card| Step::toward(&card, kind, &targets))
                .into_iter()
                .flat_map(|step| step.changes),
        );
        if let Some(program) = card.link.native_program().filter(|_| kind.limits_xdp()) {
            finding.fix = format!("detach XDP {program} from {}, then run `prejoin revert`", card.link.name);
        }
        Err(finding.into())
    }

    /// Gives the links that networkd has configured anew.
    fn put_back_drop_ins(&mut self, host: &dyn Host, originals: &Originals, deadline: Deadline) -> Vec<u32> {
        for drop_in in pending_drop_ins(host, originals) {
            match host.pin_mtu(&drop_in.network_file, drop_in.to) {
                Ok(()) => self.drop_ins.push(drop_in),
                Err(error) => {
                    self.findings.push(error.error());
                    self.left.drop_ins.insert(drop_in.network_file, drop_in.to);
                }
            }
        }
        let links = DropIn::links_of(&self.drop_ins);
        if !self.drop_ins.is_empty() {
            self.findings.extend(host.reload_networkd(&links, deadline).err().map(|error| error.error()));
        }
        links
    }
}
