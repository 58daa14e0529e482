//! Looks for every rule's words in each entry, in one pass.

use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::boot::{Boot, LogLine, Occurrences, is_cut_by_pager};
use super::cause::Cause;
use super::causes;
use super::chain::{
    self, IMAGES, Image, MILESTONES, NODEADM, NODEADM_DONE, POD_ASSIGNED, Stage, State, UNITS,
};
use super::entry::{LogEntry, LogSource};
use super::snapshot::{self, ReadyCondition, Snapshot, SnapshotReader};
use super::time::elapsed;
use super::unknown;
use prejoin_core::text::contains_any;

const LONGEST_KEPT: usize = 2048;
const LONGEST_CONTINUATION: usize = 12;
const MOST_INTERFACES: usize = 256;
const MOST_UNKNOWN_ERRORS: usize = 3;
/// cloud-init's log has no other mark between boots.
const CLOUD_INIT_START: &str = "running 'init-local'";

/// What finding a pattern means. In this order an entry's hits are acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Hit {
    CloudInitStart,
    Image(Image),
    Unit(Stage),
    Milestone(&'static [LogSource], Stage, State),
    NodeadmDone,
    PodAssigned,
    Ending(usize),
    Cause(usize),
}

pub struct Scan {
    matcher: AhoCorasick,
    meanings: Vec<Hit>,
    file: Rc<str>,
    order: u64,
    boot: Boot,
    cloud_init_has_started: bool,
    /// The rule whose first line came last, and so may have a continuation.
    open: Option<&'static str>,
    /// Whether kubelet's latest message repeats what a pod's probe printed, which may be any words.
    quotes_a_pod: bool,
    /// The faults that belong to one interface each, by the rule and the interface.
    by_interface: BTreeMap<(&'static str, String), Occurrences>,
    snapshots: SnapshotReader,
    /// A snapshot is newer than the log lines and events that are printed under it, so it is applied after them.
    snapshot: Option<(Snapshot, LogLine)>,
}

impl Scan {
    pub fn new(file: &str) -> Self {
        let (patterns, meanings): (Vec<_>, _) = patterns().into_iter().unzip();
        // For over 100 patterns the crate would pick an automaton that is smaller, and slower.
        let matcher = AhoCorasick::builder()
            .kind(Some(AhoCorasickKind::DFA))
            .build(patterns);
        let matcher = matcher.expect("the patterns are few and short");
        Self {
            matcher,
            meanings,
            file: file.into(),
            order: 0,
            boot: Boot::default(),
            cloud_init_has_started: false,
            open: None,
            quotes_a_pod: false,
            by_interface: BTreeMap::new(),
            snapshots: SnapshotReader::default(),
            snapshot: None,
        }
    }

    /// Only the last boot counts.
    pub fn reboot(&mut self) {
        self.boot = Boot {
            start: self.boot.end,
            ..Boot::default()
        };
        self.cloud_init_has_started = false;
        self.open = None;
        self.snapshot = None;
        self.by_interface.clear();
    }

    pub fn take(&mut self, number: usize, entry: LogEntry<'_>) {
        if starts_a_boot(&entry) {
            self.reboot();
        }
        self.order += 1;
        self.boot.end = entry.time.or(self.boot.end);
        if self.take_snapshot(number, &entry) {
            return;
        }
        self.continue_message(number, &entry);
        // klog ends a message of several lines with an indented `>`.
        if is_cut_by_pager(entry.message) && entry.time.is_some() && !is_continuation(&entry) {
            self.boot.cut_lines += 1;
        }
        let is_kubelets = entry.is_from(&[LogSource::Kubelet]);
        if is_kubelets {
            self.boot.kubelet_end = entry.time.or(self.boot.kubelet_end);
            if !is_continuation(&entry) {
                self.quotes_a_pod = entry.message.contains(" output=");
            }
        }
        if only_quotes(&entry) || is_kubelets && self.quotes_a_pod {
            return;
        }
        let found = self.matcher.find_overlapping_iter(entry.message);
        let mut hits = BTreeSet::new();
        hits.extend(found.map(|found| self.meanings[found.pattern()]));
        for hit in hits {
            match hit {
                Hit::CloudInitStart if entry.is_from(&[LogSource::Script]) => {
                    if self.cloud_init_has_started {
                        self.reboot();
                    }
                    self.cloud_init_has_started = true;
                }
                Hit::Image(image) if names_the_image(&entry, image) => {
                    self.boot.images.insert(image);
                }
                Hit::Unit(stage) if entry.is_from(&[LogSource::Systemd]) => {
                    if let Some(reached) = chain::state_in(entry.message) {
                        self.advance(stage, reached, number, &entry);
                    }
                }
                Hit::Milestone(sources, stage, reached) if entry.is_from(sources) => {
                    self.advance(stage, reached, number, &entry);
                }
                Hit::NodeadmDone if entry.is_from(NODEADM) => {
                    self.advance(self.nodeadm_phase(), State::Done, number, &entry);
                }
                Hit::PodAssigned if is_kubelets && !self.boot.has_registered() => {
                    self.advance(Stage::Registered, State::Done, number, &entry);
                }
                Hit::Ending(index) if entry.is_from(causes::ALL[index].sources) => {
                    self.end(causes::ALL[index], &entry)
                }
                // The first rule that recognises a line has it.
                Hit::Cause(index) if causes::ALL[index].recognises(&entry) => {
                    return self.record(causes::ALL[index], number, &entry);
                }
                _ => {}
            }
        }
        self.keep_unknown_error(number, &entry);
    }

    fn keep_unknown_error(&mut self, number: usize, entry: &LogEntry<'_>) {
        let Some(program) = unknown::speaker(entry) else {
            return;
        };
        // In cloud-init's output, a line in another program's format is a script's.
        if self.cloud_init_has_started
            && entry.source == LogSource::Unnamed
            && program != LogSource::CloudInit
        {
            return;
        }
        let line = self.line(number, entry);
        let lines = self.boot.errors.entry(program).or_default();
        if lines.len() < MOST_UNKNOWN_ERRORS
            && lines.iter().all(|known| known.error() != line.error())
        {
            lines.push(line);
        }
    }

    pub fn finish(mut self) -> Boot {
        self.apply_snapshot();
        let mut of_interfaces: Vec<_> = self.by_interface.into_iter().collect();
        of_interfaces.sort_by_key(|(_, seen)| seen.last.order);
        self.boot.occurrences.extend(
            of_interfaces
                .into_iter()
                .map(|((rule, _), seen)| (rule, seen)),
        );
        self.boot.close();
        self.boot
    }

    /// True if the line is to be read no further.
    fn take_snapshot(&mut self, number: usize, entry: &LogEntry<'_>) -> bool {
        if entry.time.is_some() || entry.source != LogSource::Unnamed {
            self.snapshots.end_unit();
            // A log that was pasted after the snapshot goes on from there.
            if let Some((snapshot, _)) = &self.snapshot
                && entry.time.is_some_and(|time| snapshot.is_older_than(time))
            {
                self.apply_snapshot();
            }
            return false;
        }
        let Some(snapshot) = self.snapshots.take(entry.message) else {
            return self.snapshots.is_of_another_unit() && is_continuation(entry);
        };
        self.apply_snapshot();
        let is_condition = matches!(snapshot, Snapshot::Node(_));
        self.snapshot = Some((snapshot, self.line(number, entry)));
        is_condition
    }

    fn apply_snapshot(&mut self) {
        let Some((snapshot, mut line)) = self.snapshot.take() else {
            return;
        };
        self.order += 1;
        line.order = self.order;
        match snapshot {
            Snapshot::Unit {
                stage,
                state,
                since,
                age,
            } => {
                self.boot.extend_to(since.map(|since| since.plus(age)));
                line.time = since;
                if let Some(state) = state {
                    self.boot.set(stage, state, Some(line), age);
                } else {
                    self.boot
                        .occurrences
                        .insert(causes::STOPPED.rule.name, Occurrences::new(line));
                }
            }
            Snapshot::Node(condition) => self.apply_condition(condition, line),
        }
    }

    fn apply_condition(&mut self, condition: ReadyCondition, mut line: LogLine) {
        self.boot.add_node(condition.node);
        line.time = condition.heartbeat;
        if condition.is_ready {
            return self
                .boot
                .set(Stage::Ready, State::Done, Some(line), Duration::ZERO);
        }
        if !self.boot.is_done(Stage::Registered) {
            // That the Node exists clears none of kubelet's faults, so the line is put before them all.
            let first = LogLine {
                order: 0,
                time: None,
                ..line.clone()
            };
            self.boot
                .set(Stage::Registered, State::Done, Some(first), Duration::ZERO);
        }
        self.boot.progress.remove(&Stage::Ready);
        kept(&condition.message).clone_into(&mut line.message);
        // In YAML a long message is folded, and only its first line is read.
        let cause = if line.has("runtime network not ready") {
            &causes::NO_CNI
        } else {
            &causes::NOT_READY
        };
        let lasted = elapsed(condition.transition, condition.heartbeat);
        let mut seen = Occurrences::new(line);
        seen.stated = Some(lasted.unwrap_or_default());
        self.boot.occurrences.insert(cause.rule.name, seen);
    }

    /// The console has no line of systemd's to tell the two apart once the boot has ended.
    fn nodeadm_phase(&self) -> Stage {
        let is_past_config = self.boot.is_done(Stage::Config)
            || matches!(self.boot.state(Stage::Run), State::Running | State::Failed)
            || self.boot.saw(&causes::HELD);
        if is_past_config && self.boot.state(Stage::Config) != State::Running {
            Stage::Run
        } else {
            Stage::Config
        }
    }

    fn advance(&mut self, stage: Stage, reached: State, number: usize, entry: &LogEntry<'_>) {
        match (stage, self.boot.state(stage), reached) {
            // cloud-init says that it has finished even after a script has failed.
            (Stage::Scripts, State::Failed, State::Done) => return,
            (Stage::Config, State::NotSeen, State::Running) if !self.boot.has_registered() => {
                self.boot.start = entry.time.or(self.boot.start);
            }
            _ => {}
        }
        // cloud-init finishes, and kubelet starts, whatever has gone wrong.
        if reached == State::Done
            && !matches!(stage, Stage::Boothooks | Stage::Scripts | Stage::Kubelet)
        {
            for program in unknown::programs(stage) {
                self.boot.errors.remove(program);
            }
        }
        let waited = chain::time_waited(entry.message).unwrap_or_default();
        self.boot
            .set(stage, reached, Some(self.line(number, entry)), waited);
    }

    fn record(&mut self, cause: &Cause, number: usize, entry: &LogEntry<'_>) {
        let rule = cause.rule.name;
        let line = self.line(number, entry);
        if cause.is_per_interface {
            if self.by_interface.len() < MOST_INTERFACES {
                self.by_interface
                    .insert((rule, interface(entry)), Occurrences::new(line));
            }
            return;
        }
        let seen = match self.boot.occurrences.entry(rule) {
            Occupied(known) => {
                let seen = known.into_mut();
                seen.add(line);
                seen
            }
            Vacant(place) => {
                self.open = Some(rule);
                place.insert(Occurrences::new(line))
            }
        };
        if entry.time.is_none()
            && let Some((count, span)) = snapshot::recurrence(entry.message)
        {
            seen.count = seen.count.max(count);
            seen.stated = seen.stated.max(Some(span));
        }
    }

    fn end(&mut self, cause: &Cause, entry: &LogEntry<'_>) {
        if entry.source == LogSource::Ipamd {
            self.boot.errors.remove(&LogSource::Ipamd);
        }
        if cause.is_per_interface {
            self.by_interface
                .remove(&(cause.rule.name, interface(entry)));
        } else {
            self.boot.occurrences.remove(cause.rule.name);
        }
    }

    fn continue_message(&mut self, number: usize, entry: &LogEntry<'_>) {
        if !is_continuation(entry) {
            self.open = None;
        }
        let Some(rule) = self.open else { return };
        let line = self.line(number, entry);
        if let Some(seen) = self
            .boot
            .occurrences
            .get_mut(rule)
            .filter(|seen| seen.continuation.len() < LONGEST_CONTINUATION)
        {
            seen.continuation.push(line);
        }
    }

    fn line(&self, number: usize, entry: &LogEntry<'_>) -> LogLine {
        let message = kept(entry.message).to_owned();
        LogLine {
            file: Rc::clone(&self.file),
            number,
            order: self.order,
            time: self.boot.end,
            message,
        }
    }
}

fn patterns() -> Vec<(&'static str, Hit)> {
    let mut patterns = vec![
        (CLOUD_INIT_START, Hit::CloudInitStart),
        (POD_ASSIGNED, Hit::PodAssigned),
    ];
    for words in NODEADM_DONE {
        patterns.push((words, Hit::NodeadmDone));
    }
    for &(words, image) in IMAGES {
        patterns.push((words, Hit::Image(image)));
    }
    for &(words, stage) in UNITS {
        patterns.push((words, Hit::Unit(stage)));
    }
    for &(sources, milestones) in MILESTONES {
        for &(words, stage, state) in milestones {
            patterns.push((words, Hit::Milestone(sources, stage, state)));
        }
    }
    for (index, cause) in causes::ALL.iter().enumerate() {
        for words in cause.signs {
            patterns.push((words, Hit::Cause(index)));
        }
        for words in cause.ended_by {
            patterns.push((words, Hit::Ending(index)));
        }
    }
    patterns
}

fn kept(message: &str) -> &str {
    let end = (0..=message.len().min(LONGEST_KEPT)).rfind(|end| message.is_char_boundary(*end));
    &message[..end.unwrap_or(0)]
}

/// The kernel starts a driver's message with `ena 0000:00:05.0 ens5: `.
fn interface(entry: &LogEntry<'_>) -> String {
    let (device, _) = kept(entry.message).split_once(": ").unwrap_or_default();
    device.rsplit(' ').next().unwrap_or_default().to_owned()
}

fn is_continuation(entry: &LogEntry<'_>) -> bool {
    entry.message.starts_with([' ', '\t'])
}

/// A script may install a package that was built for another release.
fn names_the_image(entry: &LogEntry<'_>, image: Image) -> bool {
    image == Image::Bootstrapped
        || contains_any(entry.message, &["Cloud-init v. ", "Linux version "])
}

fn starts_a_boot(entry: &LogEntry<'_>) -> bool {
    let marks = ["Linux version ", "-- Boot ", "-- Reboot --"];
    entry.is_from(&[LogSource::Kernel]) && marks.iter().any(|mark| entry.message.starts_with(mark))
}

/// A shell's trace and nodeadm's dump of its config repeat user data, which is no evidence and may be secret.
fn only_quotes(entry: &LogEntry<'_>) -> bool {
    entry.message.starts_with('+') || entry.message.contains("Loaded configuration")
}
