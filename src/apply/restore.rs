//! Puts saved values back. It serves both the undo of a failed `apply`, and `revert`.

use std::time::Duration;

use prejoin_core::config::setting::below_ipv6;
use prejoin_core::deadline::Deadline;
use prejoin_core::driver::{self, Follower};
use prejoin_core::finding::{Explain, Finding, any_error};
use prejoin_core::model::{Change, DropIn, Key, Kind, Link, NetworkFile, Outcome, RssTable, Step, Target, Value, Why};
use prejoin_core::plan::diff;
use serde::Serialize;

use super::host::Host;
use super::observe::with_program_name;
use super::originals::{Original, Originals};
use super::reload;
use super::write::{release_rss_table, write};
use crate::kernel::KernelError;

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
    let with_program = in_order.iter().filter(|original| original.values.contains_key(&Kind::Program));
    with_program.for_each(|original| restorer.put_back(&original.with_only(Kind::Program)));
    let others = in_order.iter().map(|original| original.with_kinds(|kind| kind != Kind::Program));
    others.for_each(|original| restorer.put_back(&original));

    let links = DropIn::links_of(&drop_ins);
    let is_reloaded = restorer.put_back_drop_ins(drop_ins);
    // networkd sets its own MTU at the reload, which need not be the one that the link had.
    let reconfigured =
        |original: &&&Original| links.contains(&original.id.index) || original.depth > 0 && !links.is_empty();
    for original in in_order.iter().filter(reconfigured).map(|original| original.with_only(Kind::Mtu)) {
        if !is_reloaded {
            restorer.report.left.keep(original);
        } else if !restorer.is_left(&original, Kind::Mtu) {
            restorer.put_back(&original);
        }
    }
    restorer.report
}

/// The changes that [`restore`] would make to links.
pub fn pending_changes(host: &dyn Host, originals: &Originals) -> Vec<Change> {
    let of_link = |original: &Original| {
        let link = original.link(host).ok()??;
        let steps = original.values.keys().filter_map(|&kind| step_back(host, &link, original, kind, false).ok()?);
        Some(steps.flat_map(|(step, _)| step.changes).collect::<Vec<_>>())
    };
    originals.links.iter().filter_map(of_link).flatten().collect()
}

/// Those that are not as they were, and those for which a reload is still owed.
pub fn pending_drop_ins(host: &dyn Host, originals: &Originals) -> Vec<DropIn> {
    let links = host.links().unwrap_or_default();
    let mut files = host.network_files(&links.iter().map(|link| link.id.index).collect::<Vec<_>>());
    // A file may govern no link by now, and still have its drop-in.
    for name in originals.drop_ins.keys() {
        if files.iter().all(|file| file.name != *name) {
            files.push(NetworkFile { name: name.clone(), pinned_mtu: host.pinned_mtu(name), ..NetworkFile::default() });
        }
    }
    files
        .iter()
        .filter_map(|file| file.toward(*originals.drop_ins.get(&file.name).unwrap_or(&file.pinned_mtu)))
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
    let owed = original.values[&kind].clone().into_iter().filter(|(key, _)| with_absent || present.contains_key(key));
    let targets: Vec<_> = owed.map(|(setting, value)| Target { setting, value, why: Why::Original }).collect();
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
        let link = match original.link(self.host) {
            Ok(Some(link)) => link,
            away => {
                self.report.findings.extend(away.err().map(|error| error.error()));
                return self.report.left.keep(original.clone());
            }
        };
        let is_last = |kind: &Kind| driver::is_set_last(&link.driver, *kind);
        let (late, early): (Vec<Kind>, Vec<_>) = original.values.keys().copied().partition(is_last);
        for kind in early.into_iter().rev().chain(late) {
            if let Err(finding) = self.put_back_kind(&link, original, kind) {
                self.report.findings.push(*finding);
                self.report.left.keep(original.with_only(kind));
            }
        }
    }

    fn put_back_kind(&mut self, link: &Link, original: &Original, kind: Kind) -> Result<(), Box<Finding>> {
        let (host, lacks_queues) = (self.host, self.is_left(original, Kind::Queues));
        if kind == Kind::Rss && !link.is_up() {
            let message = format!("rss cannot be put back on {} while it is down", link.name);
            return Err(Finding::error(message, "bring it up, then run `prejoin revert`").into());
        }
        let table = original.value(&Key::RssQueues);
        let step_back =
            |with_absent| step_back(host, link, original, kind, with_absent).map_err(|error| Box::new(error.error()));
        let written = step_back(false)?.map_or(Ok(()), |(step, targets)| {
            let followers = self.foresee(link, &step)?;
            if kind == Kind::Queues && table.is_some() {
                release_rss_table(host, link);
            }
            write(host, link, &step, &targets).map_err(|failure| failure.finding)?;
            self.report.changes.extend(step.changes);
            for Follower { link, .. } in followers.iter().filter(|other| !self.originals.has_mtu_of(&other.link)) {
                let moved = host.link(link.id.index).ok().filter(|now| now.mtu != link.mtu);
                let change = |now: Link| {
                    Change::side_effect(&link.name, Key::Mtu, Value::Number(link.mtu), Value::Number(now.mtu))
                };
                self.report.side_effects.extend(moved.map(change));
            }
            Ok::<_, Box<Finding>>(())
        });
        if kind == Kind::Rss && table == Some(&RssTable::default_value()) {
            release_rss_table(host, link);
        }
        if (written.is_err() || lacks_queues)
            && let Some((left, _)) = step_back(lacks_queues)?
        {
            self.report.not_undone.extend(left.changes);
            self.report.left.keep(original.with_only(kind));
        }
        written.map_err(|mut finding| {
            if let Some(program) = with_program_name(host, link.clone()).native_program().filter(|_| kind.limits_xdp())
            {
                finding.fix = format!("detach XDP {program} from {}, then run `prejoin revert`", link.name);
            }
            finding
        })
    }

    /// Gives the links that a step takes along. Refuses it if it is too late, or would harm this link or one of those.
    fn foresee(&self, link: &Link, step: &Step) -> Result<Vec<Follower>, Box<Finding>> {
        self.deadline.check().map_err(|stopped| stopped.error())?;
        (driver::of(&link.driver).hazard)(link, step.kind).map_or(Ok(()), Err)?;
        let Some(mtu) = step.values().get(&Key::Mtu).and_then(Value::number) else { return Ok(Vec::new()) };
        let stack = self.host.links_where(&driver::may_follow).unwrap_or_default();
        let followers = driver::followers(link, mtu, &stack.iter().collect::<Vec<_>>());
        let loses_ipv6 = |(link, mtu): (&Link, u32)| {
            Some(below_ipv6(&link.name, self.host.read(link, Kind::Mtu).ok()?.get(&Key::Mtu)?, mtu)?.finding)
        };
        let moved = followers.iter().map(|follower| (&follower.link, follower.mtu));
        std::iter::once((link, mtu)).chain(moved).find_map(loses_ipv6).map_or(Ok(followers), Err)
    }

    fn is_left(&self, original: &Original, kind: Kind) -> bool {
        self.report.left.links.iter().any(|left| left.id == original.id && left.values.contains_key(&kind))
    }

    /// Says whether networkd has read them.
    fn put_back_drop_ins(&mut self, drop_ins: Vec<DropIn>) -> bool {
        for drop_in in drop_ins {
            match self.host.pin_mtu(&drop_in.network_file, drop_in.to) {
                Ok(()) => self.report.drop_ins.push(drop_in),
                Err(error) => {
                    self.report.findings.push(error.error());
                    self.report.left.drop_ins.insert(drop_in.network_file, drop_in.to);
                }
            }
        }
        reload(self.host, &self.report.drop_ins, self.deadline)
            .map_err(|finding| self.report.findings.push(*finding))
            .is_ok()
    }
}
