//! The rules of `explain`: the words by which a log shows a fault, and what to say of it.

mod api;
mod bootstrap;
mod cni;
mod host;
mod kubelet;
mod nodeadm;
mod runtime;

use std::time::Duration;

pub use self::cni::{MISSING as NO_CNI, NOT_READY};
pub use self::host::{HELD, REPORTED, from_gate};
pub use self::kubelet::STOPPED;
pub use self::nodeadm::HELPER_FAILED;
use super::boot::{Boot, Line, Sighting};
use super::chain::Stage;
use super::entry::{Entry, Speaker};
use super::judge::PATIENCE;
use prejoin_core::finding::DiagnosticRule;
use prejoin_core::finding::Severity;

pub const NO_JOIN: &str = "the node does not join";
const NOT_YET_LASTING: &str = "it may pass; look again in two minutes";
/// kubelet repeats a complaint every five or ten seconds.
const SEVERAL_COMPLAINTS: Duration = Duration::from_secs(30);

/// A line belongs to the first rule that recognises it, so the specific come before the general.
pub const ALL: &[&Cause] = &[
    &host::ORDERING_CYCLE,
    &host::CYCLE_SURVIVED,
    &nodeadm::NOT_EXECUTABLE,
    &nodeadm::HELPER_FAILED,
    &nodeadm::IMDS,
    &nodeadm::EC2,
    &nodeadm::CONFIG_REJECTED,
    &nodeadm::FAILED,
    &nodeadm::DEPENDENCY_FAILED,
    &bootstrap::REMOVED,
    &bootstrap::INSTANCE_TYPE,
    &bootstrap::KUBECTL,
    &bootstrap::FAILED,
    &bootstrap::SCRIPT_FAILED,
    &host::HELD,
    &host::REPORTED,
    &host::PREJOIN_ERROR,
    &runtime::PLUGIN,
    &runtime::FAILED,
    &kubelet::ENVIRONMENT,
    &kubelet::LABEL,
    &kubelet::FEATURE_GATE,
    &kubelet::FLAG,
    &kubelet::KERNEL_SETTINGS,
    &kubelet::FAILED,
    &kubelet::DOWN,
    &kubelet::STOPPED,
    &api::NODE_DELETED,
    &api::UNTRUSTED,
    &api::IDENTITY_REFUSED,
    &api::UNREACHABLE,
    &api::REGISTRATION_FAILED,
    &runtime::SANDBOX_IMAGE,
    &runtime::SANDBOX_FAILED,
    &cni::MTU_REFUSED,
    &cni::POD_FAILED,
    &cni::LOST_READY,
    &cni::MISSING,
    &cni::NOT_READY,
    &host::XDP_REFUSED,
    &api::NODE_NOT_FOUND,
    &api::STATUS_FAILED,
    &bootstrap::CONTENT_TYPE,
];

pub struct Cause {
    pub rule: DiagnosticRule,
    pub stage: Stage,
    pub speakers: &'static [Speaker],
    /// A line shows the fault if it has one of these,
    pub signs: &'static [&'static str],
    /// and one of these, if there are any,
    pub along_with: &'static [&'static str],
    /// and none of these.
    pub unless: &'static [&'static str],
    /// Words by which the same speakers show that the fault has passed.
    pub ended_by: &'static [&'static str],
    /// Whether each interface has the fault, and gets over it, by itself.
    pub is_per_interface: bool,
    /// The stages whose later success shows that the fault has passed.
    pub cleared_by: &'static [Stage],
    /// The stages in which another error makes this a mere consequence.
    pub follows: &'static [Stage],
    /// `None` if the lines turn out to mean nothing.
    pub account: fn(&Sighting, &Boot) -> Option<Account>,
}

pub struct Account {
    pub message: String,
    pub fix: String,
    pub grade: Grade,
    /// Where it is not the rule's usual one.
    pub stage: Option<Stage>,
    /// More evidence.
    pub also: Vec<Line>,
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
const USUAL: Cause = Cause {
    rule: error("", ""),
    stage: Stage::Config,
    speakers: &[],
    signs: &[],
    along_with: &[],
    unless: &[],
    ended_by: &[],
    is_per_interface: false,
    cleared_by: &[Stage::Registered, Stage::Ready],
    follows: &[],
    account: |_, _| None,
};

const fn error(name: &'static str, effect: &'static str) -> DiagnosticRule {
    DiagnosticRule { name, severity: Severity::Error, effect }
}

const fn warning(name: &'static str, effect: &'static str) -> DiagnosticRule {
    DiagnosticRule { name, severity: Severity::Warning, effect }
}

const fn noise(name: &'static str) -> DiagnosticRule {
    DiagnosticRule { name, severity: Severity::Note, effect: "" }
}

/// Whether the spell has lasted, and still does.
fn persists(seen: &Sighting, boot: &Boot) -> bool {
    seen.count > 2 && seen.lasted() >= PATIENCE && boot.age(&seen.last) < PATIENCE
}

/// Whether kubelet's log does not go on for long after the last such line.
fn is_recent(seen: &Sighting, boot: &Boot) -> bool {
    boot.kubelet_outlived(&seen.last) <= PATIENCE.max(2 * seen.interval())
}

impl Cause {
    /// For an entry that has one of the signs.
    pub fn recognises(&self, entry: &Entry<'_>) -> bool {
        let has_any = |signs: &[&str]| signs.iter().any(|words| entry.message.contains(words));
        entry.is_from(self.speakers)
            && (self.along_with.is_empty() || has_any(self.along_with))
            && !has_any(self.unless)
    }
}

impl Account {
    fn new(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { message: message.into(), fix: fix.into(), grade: Grade::Usual, stage: None, also: Vec::new() }
    }

    fn harmless(message: &str) -> Self {
        Self::new(message, "").graded(Grade::Harmless)
    }

    fn graded(self, grade: Grade) -> Self {
        Self { grade, ..self }
    }

    /// For a fault that has not lasted long enough to be a failure.
    fn doubtful(self) -> Self {
        self.graded(Grade::Doubt(Severity::Warning, NOT_YET_LASTING))
    }

    fn citing<'a>(mut self, lines: impl IntoIterator<Item = &'a Line>) -> Self {
        self.also.extend(lines.into_iter().cloned());
        self
    }
}
