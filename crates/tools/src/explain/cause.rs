//! What a rule of `explain` is made of, and what the rules share.

use std::time::Duration;

use super::boot::{Boot, LogLine, Occurrences};
use super::chain::Stage;
use super::entry::{LogEntry, LogSource};
use prejoin_core::finding::{DiagnosticRule, Severity};
use prejoin_core::text::contains_any;

pub const NO_JOIN: &str = "the node does not join";
pub const STAYS_NOT_READY: &str = "the node stays NotReady, and runs no pods";
pub const NOT_YET_LASTING: &str = "it may pass; look again in two minutes";
/// kubelet repeats a complaint every five or ten seconds.
pub const SEVERAL_COMPLAINTS: Duration = Duration::from_secs(30);
/// Several times what any stage takes on a healthy node.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What to say of an error, by its words. The first row that has one of them counts, and `""` is in any text.
pub type Table<T> = &'static [(&'static [&'static str], T)];
/// Each row gives a message and its fix.
pub type Advice = Table<(&'static str, &'static str)>;

pub struct Cause {
    pub rule: DiagnosticRule,
    pub stage: Stage,
    pub sources: &'static [LogSource],
    /// A line shows the fault if it has one of these,
    pub signs: &'static [&'static str],
    /// and one of these, if there are any,
    pub along_with: &'static [&'static str],
    /// and none of these.
    pub unless: &'static [&'static str],
    /// Words by which the same sources show that the fault has passed.
    pub ended_by: &'static [&'static str],
    /// Whether each interface has the fault, and gets over it, by itself.
    pub is_per_interface: bool,
    /// The stages whose later success shows that the fault has passed.
    pub cleared_by: &'static [Stage],
    /// The stages in which another error makes this a mere consequence.
    pub follows: &'static [Stage],
    /// Whether it says only that something has failed, and not why.
    pub is_symptom: bool,
    /// `None` if the lines turn out to mean nothing.
    pub assess: fn(&Occurrences, &Boot) -> Option<Assessment>,
}

#[derive(Clone)]
pub struct Assessment {
    pub message: String,
    pub fix: String,
    pub grade: Grade,
    pub place: Place,
    /// More evidence.
    pub also: Vec<LogLine>,
}

/// The stage that a fault belongs to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Usual,
    At(Stage),
    /// nodeadm runs in two stages, and a line of its own may not say in which.
    NotShown,
}

#[derive(Clone, Copy, Debug)]
pub enum Grade {
    Usual,
    /// With its effect.
    As(Severity, &'static str),
    /// Like `As`, for what is too little to call the node failed, and too much to call it healthy.
    Doubt(Severity, &'static str),
    Consequence,
    Harmless,
}

/// What a rule leaves unsaid.
pub const USUAL: Cause = Cause {
    rule: error("", ""),
    stage: Stage::Config,
    sources: &[],
    signs: &[],
    along_with: &[],
    unless: &[],
    ended_by: &[],
    is_per_interface: false,
    cleared_by: &[Stage::Registered, Stage::Ready],
    follows: &[],
    is_symptom: false,
    assess: |_, _| None,
};

pub const fn error(name: &'static str, effect: &'static str) -> DiagnosticRule {
    DiagnosticRule {
        name,
        severity: Severity::Error,
        effect,
    }
}

pub const fn warning(name: &'static str, effect: &'static str) -> DiagnosticRule {
    DiagnosticRule {
        name,
        severity: Severity::Warning,
        effect,
    }
}

pub const fn note(name: &'static str, effect: &'static str) -> DiagnosticRule {
    DiagnosticRule {
        name,
        severity: Severity::Note,
        effect,
    }
}

pub fn choose<T: Copy>(table: Table<T>, text: &str) -> Option<T> {
    let row = table.iter().find(|(words, _)| contains_any(text, words))?;
    Some(row.1)
}

pub fn advise(table: Advice, text: &str) -> Option<Assessment> {
    let (message, fix) = choose(table, text)?;
    found(message, fix)
}

/// The usual answer of a rule's `assess`.
#[expect(clippy::unnecessary_wraps, reason = "it is what `assess` returns")]
pub fn found(message: impl Into<String>, fix: impl Into<String>) -> Option<Assessment> {
    Some(Assessment::new(message, fix))
}

/// Whether the episode has lasted, and still does.
pub fn persists(seen: &Occurrences, boot: &Boot) -> bool {
    seen.count > 2 && seen.lasted() >= PATIENCE && boot.age(&seen.last) < PATIENCE
}

/// Whether kubelet's log does not go on for long after the last such line.
pub fn is_recent(seen: &Occurrences, boot: &Boot) -> bool {
    boot.kubelet_outlived(&seen.last) <= PATIENCE.max(2 * seen.interval())
}

impl Cause {
    /// For an entry that has one of the signs.
    pub fn recognises(&self, entry: &LogEntry<'_>) -> bool {
        entry.is_from(self.sources)
            && (self.along_with.is_empty() || contains_any(entry.message, self.along_with))
            && !contains_any(entry.message, self.unless)
    }
}

impl Assessment {
    pub fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            fix: fix.into(),
            grade: Grade::Usual,
            place: Place::Usual,
            also: Vec::new(),
        }
    }

    pub fn harmless(message: &str) -> Self {
        Self::new(message, "").graded(Grade::Harmless)
    }

    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub fn graded(self, grade: Grade) -> Self {
        Self { grade, ..self }
    }

    pub fn graded_if(self, applies: bool, grade: Grade) -> Self {
        if applies { self.graded(grade) } else { self }
    }

    pub fn consequence_if(self, is_explained: bool) -> Self {
        self.graded_if(is_explained, Grade::Consequence)
    }

    /// A fault that has not lasted is not yet a failure.
    pub fn doubtful_unless(self, has_lasted: bool) -> Self {
        self.graded_if(
            !has_lasted,
            Grade::Doubt(Severity::Warning, NOT_YET_LASTING),
        )
    }

    pub fn citing<'a>(mut self, lines: impl IntoIterator<Item = &'a LogLine>) -> Self {
        self.also.extend(lines.into_iter().cloned());
        self
    }
}

impl Boot {
    pub fn first_line(&self, cause: &Cause) -> Option<&LogLine> {
        Some(&self.occurrences_of(cause)?.first)
    }

    pub fn occurrences_of(&self, cause: &Cause) -> Option<&Occurrences> {
        self.occurrences.get(cause.rule.name)
    }

    /// What `cause` makes of its lines, if it has any.
    pub fn assess(&self, cause: &Cause) -> Option<Assessment> {
        (cause.assess)(self.occurrences_of(cause)?, self)
    }

    pub fn saw(&self, cause: &Cause) -> bool {
        self.occurrences_of(cause).is_some()
    }

    /// Whether `cause` was seen, and last after `line`.
    pub fn saw_after(&self, cause: &Cause, line: &LogLine) -> bool {
        self.occurrences_of(cause)
            .is_some_and(|seen| seen.last.is_after(line))
    }
}
