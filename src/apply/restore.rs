//! Puts saved values back. It serves both the undo of a failed `apply`, and `revert`.

use std::time::Duration;

use serde::Serialize;

use super::records::{Original, Originals};
use super::write::write;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity};
use crate::host::Host;
use crate::plan::{Change, Step};
use crate::setting::{Kind, Target, Values, Why};

/// Restoring has a deadline of its own: it is most needed when the run's has passed.
const TIME_ALLOWED: Duration = Duration::from_secs(30);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub changes: Vec<Change>,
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
    for original in &originals.links {
        let mut left = original.clone();
        left.values.retain(|kind, values| match restored.put_back(host, original, *kind, values, deadline) {
            Ok(()) => false,
            Err(finding) => {
                restored.findings.push(*finding);
                true
            }
        });
        if !left.values.is_empty() {
            restored.left.links.push(left);
        }
    }
    restored
}

impl Restored {
    fn put_back(
        &mut self,
        host: &dyn Host,
        original: &Original,
        kind: Kind,
        values: &Values,
        deadline: Deadline,
    ) -> Result<(), Box<Finding>> {
        let read = || host.read_card(original.id.index, [kind]);
        let card = match read() {
            Ok(card) if card.link.id == original.id => card,
            Err(error) if !error.link_is_gone() => return Err(error.error().into()),
            // A link that has gone took its settings with it.
            _ => return Ok(()),
        };
        let target = |(setting, value): (&String, &_)| Target {
            setting: setting.clone(),
            value: Clone::clone(value),
            why: Why::Original,
        };
        let targets: Vec<_> = values.iter().map(target).collect();
        let Some(step) = Step::toward(&card, kind, &targets) else { return Ok(()) };

        let written = match (deadline.check(), kind.hazard(&card.link)) {
            (Err(stopped), _) => Err(stopped.error()),
            (_, Some(hazard)) => Err(hazard.error()),
            _ => write(host, &card.link, &step, &targets).map_err(|error| error.finding(Severity::Error)),
        };
        if written.is_ok() {
            self.changes.extend(step.changes);
        } else {
            let left = read().map_or(Some(step), |card| Step::toward(&card, kind, &targets));
            self.not_undone.extend(left.into_iter().flat_map(|step| step.changes));
        }
        written.map_err(|mut finding| {
            if let Some(program) = card.link.native_program().filter(|_| kind.limits_xdp()) {
                finding.fix = format!("detach XDP {program} from {}, then run `prejoin revert`", card.link.name);
            }
            finding.into()
        })
    }
}
