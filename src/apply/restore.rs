//! Puts saved values back. It serves both the undo of a failed `apply`, and `revert`.

use std::time::Duration;

use prejoin_core::config::setting::below_ipv6;
use prejoin_core::deadline::Deadline;
use prejoin_core::driver::{self, Follower};
use prejoin_core::finding::{Finding, Result, any_error};
use prejoin_core::model::{
    Change, DropIn, Key, Kind, Link, NetworkFile, Outcome, RssTable, Step, Target, Value, Why,
};
use prejoin_core::plan::diff;
use serde::Serialize;

use super::host::Host;
use super::observe::indexes_of;
use super::originals::link_with;
use super::write::{release_rss_table, write_step};
use crate::kernel::KernelError;
use crate::state::{Original, Originals};
use crate::system::networkd;

/// Restoring has a deadline of its own: it is most needed when the run's has passed.
const TIME_ALLOWED: Duration = Duration::from_secs(35);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub result: Outcome,
    pub changes: Vec<Change>,
    pub drop_ins: Vec<DropIn>,
    /// The MTUs that the kernel changed along with those, on links that prejoin has no original of.
    pub side_effects: Vec<Change>,
    /// From the value that the link is left with, to the one that it should have.
    pub not_undone: Vec<Change>,
    pub findings: Vec<Finding>,
    /// What a later `revert` should try again.
    #[serde(skip)]
    pub left: Originals,
}

struct Restorer<'a> {
    host: &'a dyn Host,
    originals: &'a Originals,
    deadline: Deadline,
    report: Restored,
}

/// Goes on after a failure, to put back all that it can. `drop_ins` are those of [`pending_drop_ins`] that are wanted.
pub fn restore(host: &dyn Host, originals: &Originals, drop_ins: Vec<DropIn>) -> Restored {
    let mut restorer = Restorer {
        host,
        originals,
        deadline: Deadline::after(TIME_ALLOWED).uninterruptible(),
        report: Restored::default(),
    };
    // Backwards, through states that the kernel has already accepted: one link's limits can depend on another's
    // values. But a link that follows another's MTU can be raised only after that one.
    let mut in_order: Vec<_> = originals.links.iter().rev().collect();
    in_order.sort_by_key(|original| original.depth);
    // A program narrows what its own link takes, and its peer too.
    for original in in_order
        .iter()
        .filter(|original| original.values.contains_key(&Kind::Program))
    {
        restorer.put_back(&original.with_only(Kind::Program));
    }
    for original in &in_order {
        restorer.put_back(&original.with_kinds(|kind| kind != Kind::Program));
    }

    let reloaded_links = DropIn::links_of(&drop_ins);
    let is_reloaded = restorer.put_back_drop_ins(drop_ins);
    // networkd sets its own MTU at the reload, which need not be the one that the link had.
    for original in in_order {
        let may_follow_one = original.depth > 0 && !reloaded_links.is_empty();
        if !reloaded_links.contains(&original.id.index) && !may_follow_one {
            continue;
        }
        let mtu = original.with_only(Kind::Mtu);
        if !is_reloaded {
            restorer.report.left.keep(mtu);
        } else if !restorer.is_left(original, Kind::Mtu) {
            restorer.put_back(&mtu);
        }
    }
    restorer.report
}

/// The changes that [`restore`] would make to links.
pub fn pending_changes(host: &dyn Host, originals: &Originals) -> Vec<Change> {
    let mut changes = Vec::new();
    for original in &originals.links {
        let Ok(Some(link)) = link_with(host, original) else {
            continue;
        };
        for &kind in original.values.keys() {
            if let Ok(Some((step, _))) = step_back(host, &link, original, kind, false) {
                changes.extend(step.changes);
            }
        }
    }
    changes
}

/// Those that are not as they were, and those for which a reload is still owed.
pub fn pending_drop_ins(host: &dyn Host, originals: &Originals) -> Vec<DropIn> {
    let mut files = host.network_files(&indexes_of(
        &host.links_where(&|_| true).unwrap_or_default(),
    ));
    // A file may govern no link by now, and still have its drop-in.
    for name in originals.drop_ins.keys() {
        if files.iter().all(|file| file.name != *name) {
            let pinned_mtu = networkd::pinned_mtu(name);
            files.push(NetworkFile {
                name: name.clone(),
                pinned_mtu,
                ..NetworkFile::default()
            });
        }
    }
    files
        .iter()
        .filter_map(|file| {
            file.toward(
                *originals
                    .drop_ins
                    .get(&file.name)
                    .unwrap_or(&file.pinned_mtu),
            )
        })
        .collect()
}

/// A value that has gone with its queue counts only `with_absent`: where prejoin still owes the link that queue.
fn step_back(
    host: &dyn Host,
    link: &Link,
    original: &Original,
    kind: Kind,
    with_absent: bool,
) -> Result<Option<(Step, Vec<Target>)>, KernelError> {
    let present = host.values(link, kind)?;
    let owed = original.values[&kind]
        .clone()
        .into_iter()
        .filter(|(key, _)| with_absent || present.contains_key(key));
    let targets: Vec<_> = owed
        .map(|(setting, value)| Target {
            setting,
            value,
            why: Why::Original,
        })
        .collect();
    Ok(diff(link, kind, &present, &targets).map(|step| (step, targets)))
}

impl Restored {
    pub fn outcome(&self) -> Outcome {
        match self.changes.len() + self.drop_ins.len() {
            _ if any_error(&self.findings) => Outcome::Partial,
            0 => Outcome::Unchanged,
            _ => Outcome::Changed,
        }
    }
}

impl Restorer<'_> {
    fn put_back(&mut self, original: &Original) {
        let link = match link_with(self.host, original) {
            Ok(Some(link)) => link,
            away => {
                self.report.findings.extend(away.err().map(Finding::from));
                return self.report.left.keep(original.clone());
            }
        };
        let (late, early): (Vec<Kind>, Vec<_>) = original
            .values
            .keys()
            .partition(|kind| driver::is_set_last(&link.driver, **kind));
        for kind in early.into_iter().rev().chain(late) {
            if let Err(finding) = self.put_back_kind(&link, original, kind) {
                self.report.findings.push(finding);
                self.report.left.keep(original.with_only(kind));
            }
        }
    }

    fn put_back_kind(&mut self, link: &Link, original: &Original, kind: Kind) -> Result<()> {
        if kind == Kind::Rss && !link.is_up() {
            let message = format!("rss cannot be put back on {} while it is down", link.name);
            return Err(Finding::error(
                message,
                "bring it up, then run `prejoin revert`",
            ));
        }
        let lacks_queues = self.is_left(original, Kind::Queues);
        let mut written = match step_back(self.host, link, original, kind, false)? {
            Some((step, targets)) => self.perform(link, original, step, &targets),
            None => Ok(()),
        };
        if kind == Kind::Rss && original.value(&Key::RssQueues) == Some(&RssTable::default_value())
        {
            release_rss_table(self.host, link);
        }
        if (written.is_err() || lacks_queues)
            && let Some((left, _)) = step_back(self.host, link, original, kind, lacks_queues)?
        {
            self.report.not_undone.extend(left.changes);
            self.report.left.keep(original.with_only(kind));
        }
        if let Err(finding) = &mut written
            && kind.limits_xdp()
            && let Some(program) = self.host.with_program_name(link.clone()).native_program()
        {
            finding.fix = format!(
                "detach XDP {program} from {}, then run `prejoin revert`",
                link.name
            );
        }
        written
    }

    fn perform(
        &mut self,
        link: &Link,
        original: &Original,
        step: Step,
        targets: &[Target],
    ) -> Result<()> {
        let followers = self.foresee(link, &step)?;
        if step.kind == Kind::Queues && original.value(&Key::RssQueues).is_some() {
            release_rss_table(self.host, link);
        }
        write_step(self.host, link, &step, targets).map_err(|failure| failure.finding)?;
        self.report.changes.extend(step.changes);
        for Follower { link: before, .. } in followers {
            if !self.originals.has(&before, &Key::Mtu)
                && let Ok(now) = self.host.link(before.id.index)
                && now.mtu != before.mtu
            {
                let moved = Change::side_effect(
                    &now.name,
                    Key::Mtu,
                    Value::Number(before.mtu),
                    Value::Number(now.mtu),
                );
                self.report.side_effects.push(moved);
            }
        }
        Ok(())
    }

    /// Gives the links that a step takes along. Refuses it if it is too late, or would harm this link or one of those.
    fn foresee(&self, link: &Link, step: &Step) -> Result<Vec<Follower>> {
        self.deadline.check()?;
        if let Some(hazard) = (driver::of(&link.driver).hazard)(link, step.kind) {
            return Err(hazard);
        }
        let Some(mtu) = step.values().get(&Key::Mtu).and_then(Value::number) else {
            return Ok(Vec::new());
        };
        let stack = self
            .host
            .links_where(&driver::may_follow)
            .unwrap_or_default();
        let followers = driver::followers(link, mtu, &stack.iter().collect::<Vec<_>>());
        self.check_ipv6(link, mtu)?;
        for follower in &followers {
            self.check_ipv6(&follower.link, follower.mtu)?;
        }
        Ok(followers)
    }

    fn check_ipv6(&self, link: &Link, mtu: u32) -> Result<()> {
        let readings = self.host.read(link, Kind::Mtu).unwrap_or_default();
        match readings
            .get(&Key::Mtu)
            .and_then(|reading| below_ipv6(&link.name, reading, mtu))
        {
            Some(issue) => Err(issue.finding),
            None => Ok(()),
        }
    }

    fn is_left(&self, original: &Original, kind: Kind) -> bool {
        self.report
            .left
            .links
            .iter()
            .any(|left| left.id == original.id && left.values.contains_key(&kind))
    }

    /// Says whether networkd has read them.
    fn put_back_drop_ins(&mut self, drop_ins: Vec<DropIn>) -> bool {
        for drop_in in drop_ins {
            match self.host.pin_mtu(&drop_in.network_file, drop_in.to) {
                Ok(()) => self.report.drop_ins.push(drop_in),
                Err(error) => {
                    self.report.findings.push(error);
                    self.report
                        .left
                        .drop_ins
                        .insert(drop_in.network_file, drop_in.to);
                }
            }
        }
        if let Err(finding) = self
            .host
            .reload_networkd(&self.report.drop_ins, self.deadline)
        {
            self.report.findings.push(finding);
            return false;
        }
        true
    }
}
