//! All that is kept of one boot's logs.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use super::chain::{Image, Stage, State};
use super::entry::LogSource;
use super::time::{Time, elapsed};
use prejoin_core::finding::{Excerpt, Finding, printable};
use prejoin_core::text::redact;

/// After so long a silence, a repeated message starts a new episode.
const SILENCE: Duration = Duration::from_secs(10 * 60);

#[derive(Debug, Default)]
pub struct Boot {
    pub progress: BTreeMap<Stage, StageProgress>,
    /// By the name of the rule.
    pub occurrences: BTreeMap<&'static str, Occurrences>,
    /// Each program's first errors that no rule knows, since it last succeeded.
    pub errors: BTreeMap<LogSource, Vec<LogLine>>,
    pub images: BTreeSet<Image>,
    /// A log that ends before this time is of an earlier boot.
    pub start: Option<Time>,
    /// The last time that the logs give.
    pub end: Option<Time>,
    /// The last time that kubelet logged anything.
    pub kubelet_end: Option<Time>,
    /// How many lines a pager has cut short.
    pub cut_lines: u64,
    /// The name of the Node that kubectl showed. Empty if the paste leaves it out.
    pub node: Option<String>,
    pub has_several_nodes: bool,
    /// These two are known only on the node itself.
    pub gate: Option<GateEvidence>,
    pub is_released: bool,
}

#[derive(Debug)]
pub struct GateEvidence {
    pub first_error: Option<Finding>,
    pub holds_the_join: bool,
}

#[derive(Clone, Debug)]
pub struct StageProgress {
    pub state: State,
    /// `None` where the state was asked of systemd, and no line shows it.
    pub line: Option<LogLine>,
    /// How long systemd itself says that it has waited.
    pub waited: Duration,
}

/// The lines that one rule recognised.
#[derive(Clone, Debug)]
pub struct Occurrences {
    pub first: LogLine,
    /// The indented lines after the first, which go on with its message.
    pub continuation: Vec<LogLine>,
    /// The one before the last.
    pub previous: Option<LogLine>,
    pub last: LogLine,
    pub count: u64,
    /// How long it has gone on, where kubectl says so.
    pub stated: Option<Duration>,
    /// The last time in the log that has these lines. Another log may have been saved much later.
    pub log_end: Option<Time>,
    episode_start: Option<Time>,
}

#[derive(Clone, Debug)]
pub struct LogLine {
    pub file: Rc<str>,
    pub number: usize,
    /// Its place among its file's entries, of which one line of JSON may hold many.
    pub order: u64,
    pub time: Option<Time>,
    /// As logged. Only [`Self::shown`] may be printed.
    pub message: String,
}

impl Boot {
    pub fn state(&self, stage: Stage) -> State {
        self.progress
            .get(&stage)
            .map_or(State::NotSeen, |progress| progress.state)
    }

    pub fn set(&mut self, stage: Stage, reached: State, line: Option<LogLine>, waited: Duration) {
        self.progress.insert(
            stage,
            StageProgress {
                state: reached,
                line,
                waited,
            },
        );
    }

    pub fn is_done(&self, stage: Stage) -> bool {
        self.state(stage) == State::Done
    }

    pub fn has_failed(&self, stage: Stage) -> bool {
        self.state(stage) == State::Failed
    }

    pub fn has_seen(&self, stage: Stage) -> bool {
        self.progress.contains_key(&stage)
    }

    pub fn has_registered(&self) -> bool {
        self.is_done(Stage::Registered) || self.is_done(Stage::Ready)
    }

    /// Whether the node boots through nodeadm, and not AL2's bootstrap.sh.
    pub fn has_nodeadm(&self) -> bool {
        self.has_seen(Stage::Config)
            || self.has_seen(Stage::Run)
            || self.images.contains(&Image::Al2023)
    }

    /// Whether `stage` succeeded, and `line` is not known to be later than that.
    pub fn is_done_since(&self, stage: Stage, line: &LogLine) -> bool {
        self.is_done(stage)
            && !self.progress[&stage]
                .line
                .as_ref()
                .is_some_and(|done| line.is_after(done))
    }

    /// The line that shows that `stage` succeeded.
    pub fn done_line(&self, stage: Stage) -> Option<&LogLine> {
        self.progress
            .get(&stage)
            .filter(|progress| progress.state == State::Done)?
            .line
            .as_ref()
    }

    /// The time to `line` from the first of `stages` that is known to have succeeded before it.
    pub fn time_from(&self, stages: &[Stage], line: &LogLine) -> Option<Duration> {
        stages
            .iter()
            .find_map(|stage| elapsed(self.done_line(*stage)?.time, line.time))
    }

    /// The time from `line` to the end of the logs.
    pub fn age(&self, line: &LogLine) -> Duration {
        elapsed(line.time, self.end).unwrap_or_default()
    }

    /// How long kubelet went on logging after `line`.
    pub fn kubelet_outlived(&self, line: &LogLine) -> Duration {
        elapsed(line.time, self.kubelet_end).unwrap_or_default()
    }

    /// Moves the end of the logs on to `time`, if that is later.
    pub fn extend_to(&mut self, time: Option<Time>) {
        self.end = later(self.end, time);
    }

    /// Notes that the log of each rule's lines is complete up to the end.
    pub fn close(&mut self) {
        for seen in self.occurrences.values_mut() {
            seen.log_end = self.end;
        }
    }

    /// Two Nodes with no name cannot be told to be the same.
    pub fn add_node(&mut self, name: String) {
        if self
            .node
            .as_ref()
            .is_some_and(|known| *known != name || name.is_empty())
        {
            self.has_several_nodes = true;
        }
        self.node = Some(name);
    }

    /// Adds what another log of the same boot shows.
    pub fn merge(&mut self, other: Self) {
        for (stage, progress) in other.progress {
            if self
                .progress
                .get(&stage)
                .is_none_or(|known| progress.supersedes(known))
            {
                self.progress.insert(stage, progress);
            }
        }
        for (rule, seen) in other.occurrences {
            if self
                .occurrences
                .get(rule)
                .is_none_or(|known| seen.last.is_after(&known.last))
            {
                self.occurrences.insert(rule, seen);
            }
        }
        for (program, lines) in other.errors {
            self.errors.entry(program).or_insert(lines);
        }
        self.images.extend(other.images);
        if let Some(name) = other.node {
            self.add_node(name);
        }
        self.has_several_nodes |= other.has_several_nodes;
        self.cut_lines += other.cut_lines;
        self.extend_to(other.end);
        self.kubelet_end = later(self.kubelet_end, other.kubelet_end);
    }
}

pub fn later(known: Option<Time>, other: Option<Time>) -> Option<Time> {
    if known.is_none() || elapsed(known, other).is_some() {
        other
    } else {
        known
    }
}

/// A pager ends a line that is wider than the screen with `>`.
pub fn is_cut_by_pager(message: &str) -> bool {
    message.ends_with('>') && !message.contains('<')
}

impl StageProgress {
    fn supersedes(&self, known: &Self) -> bool {
        match (&self.line, &known.line) {
            (Some(this), Some(that)) if this.is_after(that) || that.is_after(this) => {
                this.is_after(that)
            }
            // With no clock in common, an end is later than a start.
            _ => known.state == State::Running,
        }
    }
}

impl Occurrences {
    pub fn new(line: LogLine) -> Self {
        Self {
            episode_start: line.time,
            first: line.clone(),
            continuation: Vec::new(),
            previous: None,
            last: line,
            count: 1,
            stated: None,
            log_end: None,
        }
    }

    pub fn add(&mut self, line: LogLine) {
        if elapsed(self.last.time, line.time).is_none_or(|gap| gap > SILENCE) {
            self.episode_start = line.time;
        }
        self.previous = Some(std::mem::replace(&mut self.last, line));
        self.count = self.count.saturating_add(1);
    }

    /// How long the latest episode of such lines went on.
    pub fn lasted(&self) -> Duration {
        let seen = elapsed(self.episode_start, self.last.time);
        seen.max(self.stated).unwrap_or_default()
    }

    /// The mean time from one such line to the next.
    pub fn interval(&self) -> Duration {
        Duration::from_secs(self.lasted().as_secs() / self.count.saturating_sub(1).max(1))
            .min(SILENCE)
    }

    /// How long its own log goes on without such a line.
    pub fn silence(&self) -> Duration {
        elapsed(self.last.time, self.log_end).unwrap_or_default()
    }

    /// The first line and the last, to look for words in.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.first.message, self.last.message)
    }

    pub fn mentions(&self, words: &str) -> bool {
        self.first.has(words) || self.last.has(words)
    }
}

impl LogLine {
    /// False also where that cannot be told.
    pub fn is_after(&self, other: &Self) -> bool {
        if self.file == other.file {
            return self.order > other.order;
        }
        self.time
            .zip(other.time)
            .is_some_and(|(this, that)| this.is_after(that))
    }

    pub fn has(&self, words: &str) -> bool {
        self.message.contains(words)
    }

    /// `systemctl status` leaves out a part of a line that is wider than the screen.
    pub fn is_cut(&self) -> bool {
        is_cut_by_pager(&self.message) || self.message.contains('…')
    }

    pub fn shown(&self) -> String {
        redact::log_line(&self.message)
    }

    /// What is shown between `start` and `end`, or the line's end.
    pub fn between(&self, start: &str, end: &str) -> Option<String> {
        let shown = self.shown();
        let (_, rest) = shown.split_once(start)?;
        match rest.split_once(end) {
            Some((inside, _)) if !end.is_empty() => Some(inside.to_owned()),
            _ => Some(rest.to_owned()),
        }
    }

    /// The error in a line of zap's, klog's or containerd's, or zap's message, or else all that is shown.
    pub fn error(&self) -> String {
        let shown = self.shown();
        let quoted = [
            r#""error": ""#,
            r#""error":""#,
            r#"err=""#,
            r#" error=""#,
            r#""msg":""#,
        ]
        .iter()
        .find_map(|start| shown.split_once(start));
        let Some((_, rest)) = quoted else {
            return shown;
        };
        let end = rest
            .match_indices('"')
            .map(|(at, _)| at)
            .find(|at| !rest[..*at].ends_with('\\'));
        // kubelet follows an error in its config with a dump of the config's type.
        let error = rest[..end.unwrap_or(rest.len())]
            .split(", path: &")
            .next()
            .unwrap_or_default();
        redact::shortened(&error.replace(r#"\""#, "\""))
    }

    pub fn excerpt(&self) -> Excerpt {
        Excerpt {
            file: printable(&self.file),
            line: self.number,
            text: redact::shortened(&self.shown()),
            focus: 0..0,
        }
    }
}
