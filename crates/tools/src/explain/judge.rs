//! Weighs what was seen: which fault came first, what only follows from it, and what is noise.

use std::collections::HashSet;

use super::boot::{Boot, LogLine, Occurrences};
use super::cause::{
    Assessment, Cause, Grade, NO_JOIN, PATIENCE, Place, USUAL, error, note, warning,
};
use super::chain::{Stage, State};
use super::entry::LogSource;
use super::explanation::{Explained, Explanation, Role, StageState, Verdict};
use super::{causes, unknown};
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Finding, Mark, Severity};
use prejoin_core::text::redact;

pub const UNIT_FAILED: DiagnosticRule = error("unit-failed", NO_JOIN);
pub const UNIT_STUCK: DiagnosticRule = error("unit-stuck", "the join waits, with no timeout");
pub const SCRIPT_HUNG: DiagnosticRule = error("user-script-hung", UNIT_STUCK.effect);
pub const LINES_CUT: DiagnosticRule =
    note("lines-cut", "the cause may be in the part that is missing");

pub const UNKNOWN_ERROR: DiagnosticRule =
    warning("unknown-error", "it may be why the boot got no further");

const NOT_KNOWN: &str = "explain does not know the first error of the stage where the boot stopped";
const UNCUT: &str = "this line is cut short, and `journalctl --no-pager` prints all of it";

struct Candidate {
    found: Explained,
    stage: Stage,
    /// Whether the logs show that it is this stage's.
    is_placed: bool,
    /// The stages in which another error would account for this one.
    follows: &'static [Stage],
    is_symptom: bool,
    /// Whether it keeps the node from being called healthy, though it is no error.
    casts_doubt: bool,
}

pub fn judge(boot: &Boot) -> Explanation {
    // Evidence from two nodes would add up to a verdict on neither.
    if boot.has_several_nodes {
        let mut explanation = judge(&Boot::default());
        let message = "the input has the `Ready` condition of several nodes";
        explanation.add_unread(&[Finding::error(
            message,
            "give `kubectl describe node NAME` for one node at a time",
        )]);
        return explanation;
    }
    let mut candidates = candidates(boot);
    mark_consequences(&mut candidates);
    candidates
        .sort_by_key(|Candidate { found, .. }| (found.role, found.diagnosis.finding.severity));
    if candidates
        .first()
        .is_some_and(|first| first.is_error() && first.is_symptom)
    {
        look_behind_symptom(&mut candidates, boot);
    }

    let failure = candidates.first().filter(|first| first.is_error());
    let stopped_at = failure
        .filter(|first| first.is_placed)
        .map(|first| first.stage);
    // A Node that kubectl shows as not Ready is no failure at first, and no success either.
    let is_not_ready = [&causes::NO_CNI, &causes::NOT_READY]
        .iter()
        .filter_map(|cause| boot.occurrences_of(cause))
        .any(|seen| seen.stated.is_some() && !boot.is_done_since(Stage::Ready, &seen.last));
    let is_in_doubt = is_not_ready || candidates.iter().any(|candidate| candidate.casts_doubt);
    let verdict = match failure {
        Some(_) => Verdict::Failed,
        None if boot.has_registered() && !is_in_doubt => Verdict::Healthy,
        None => Verdict::Unknown,
    };
    // Few nodes have boothooks, so their stage is shown only where it matters.
    let shown = Stage::ALL
        .into_iter()
        .filter(|stage| *stage != Stage::Boothooks || stopped_at == Some(*stage));
    let chain = shown
        .map(|stage| step(stage, verdict, stopped_at, boot))
        .collect();
    let mut findings: Vec<_> = candidates
        .into_iter()
        .map(|candidate| candidate.found)
        .collect();
    if verdict == Verdict::Unknown
        && let lines @ [first, ..] = unknown::furthest_errors(boot)
    {
        let message = format!("{NOT_KNOWN}: {}", first.error());
        let fix = "read the log around these lines";
        let place =
            findings.partition_point(|found| found.diagnosis.finding.severity != Severity::Note);
        findings.insert(place, explained(&UNKNOWN_ERROR, &message, fix, lines));
    }
    if verdict == Verdict::Unknown && boot.cut_lines > 0 {
        let message = format!("a pager has cut {} of the lines short", boot.cut_lines);
        let fix = "save the log again with `journalctl -b --no-pager`, or `systemctl status --no-pager --full`";
        let place = findings.partition_point(|found| found.role == Role::Cause);
        findings.insert(place, explained(&LINES_CUT, &message, fix, []));
    }
    Explanation {
        verdict,
        chain,
        stopped_at,
        findings,
    }
}

fn candidates(boot: &Boot) -> Vec<Candidate> {
    let from_gate = boot
        .gate
        .as_ref()
        .map(causes::from_gate)
        .unwrap_or_default();
    let mut candidates = Vec::new();
    for cause in causes::ALL {
        if let Some(seen) = boot.occurrences_of(cause)
            && from_gate
                .iter()
                .all(|(reported, _)| reported.rule != cause.rule)
        {
            candidates.extend(from_logs(cause, seen, boot));
        }
    }
    for (cause, assessment) in from_gate {
        candidates.push(Candidate::new(cause, &assessment, &[]));
    }
    for stage in [
        Stage::Config,
        Stage::Boothooks,
        Stage::Scripts,
        Stage::Run,
        Stage::Kubelet,
    ] {
        let is_explained = candidates.iter().any(|known| {
            known.is_error()
                && (known.stage == stage
                    || known.found.diagnosis.rule == causes::REPORTED.rule.name)
        });
        if !boot.has_registered() && !is_explained {
            candidates.extend(from_state(stage, boot));
        }
    }
    candidates
}

/// The first error says only that something has failed. A lack of memory or an unknown error may say why.
fn look_behind_symptom(candidates: &mut [Candidate], boot: &Boot) {
    let (symptom, others) = candidates
        .split_first_mut()
        .expect("there is a first error");
    let memory = others
        .iter()
        .position(|other| other.found.diagnosis.rule == causes::MEMORY.rule.name);
    if let Some(index) = memory
        && causes::memory_ran_out_lately(boot)
    {
        let cause = &mut others[index];
        cause.found.grade(Grade::As(
            Severity::Error,
            "that is most likely why the node has failed",
        ));
        cause.stage = symptom.stage;
        symptom.found.grade(Grade::Consequence);
        candidates.swap(0, index + 1);
        candidates.sort_by_key(|candidate| candidate.found.role);
    } else if let lines @ [first, ..] = unknown::errors(boot, symptom.stage) {
        let diagnosis = &mut symptom.found.diagnosis;
        diagnosis.finding.message = format!(
            "{}; {NOT_KNOWN}: {}",
            diagnosis.finding.message,
            first.error()
        );
        diagnosis
            .evidence
            .extend(lines.iter().map(LogLine::excerpt));
    }
}

fn mark_consequences(candidates: &mut [Candidate]) {
    candidates.sort_by_key(|candidate| candidate.stage);
    // From the last, so that a chain of consequences is traced to its start.
    for index in (0..candidates.len()).rev() {
        let follows = candidates[index].follows;
        let mut all = candidates.iter().enumerate();
        if all.any(|(other, cause)| {
            other != index && cause.is_error() && follows.contains(&cause.stage)
        }) {
            candidates[index].found.grade(Grade::Consequence);
        }
    }
}

fn step(stage: Stage, verdict: Verdict, stopped_at: Option<Stage>, boot: &Boot) -> StageState {
    let reached = match boot.state(stage) {
        // A kubelet that keeps failing has as often just been started.
        State::NotSeen | State::Done if stopped_at == Some(stage) => State::Failed,
        State::NotSeen if stage == Stage::Registered && boot.has_registered() => State::Done,
        // It was Ready once, which says nothing of now.
        State::Done if stage == Stage::Ready && verdict != Verdict::Healthy => State::NotSeen,
        seen => seen,
    };
    StageState {
        stage,
        state: reached,
    }
}

fn from_logs(cause: &Cause, seen: &Occurrences, boot: &Boot) -> Option<Candidate> {
    let mut assessment = (cause.assess)(seen, boot)?;
    let is_past = cause
        .cleared_by
        .iter()
        .any(|stage| boot.is_done_since(*stage, &seen.last));
    if is_past && !matches!(assessment.grade, Grade::Harmless) {
        return None;
    }
    // prejoin's lines have their own fix, and are never cut.
    if cause.sources != [LogSource::Prejoin] {
        if let Some(fix) = assessment
            .also
            .iter()
            .chain([&seen.last])
            .find_map(causes::policy_fix)
        {
            assessment.fix = fix;
        }
        if seen.last.is_cut() {
            assessment.fix = format!("{}; {UNCUT}", assessment.fix);
        }
    }
    Some(Candidate::new(
        cause,
        &assessment,
        &[&seen.first, &seen.last],
    ))
}

/// For a unit that failed or hangs, where no line says why.
fn from_state(stage: Stage, boot: &Boot) -> Option<Candidate> {
    let progress = boot.progress.get(&stage)?;
    let unit = stage.unit()?;
    let is_cloud_init = matches!(stage, Stage::Boothooks | Stage::Scripts);
    let mut cause = Cause {
        stage,
        is_symptom: true,
        ..USUAL
    };
    let mut assessment = Assessment::new(
        format!("{stage} failed"),
        format!("read `journalctl -b -u {unit}`"),
    )
    .citing(&progress.line);
    if progress.state == State::Failed && !is_cloud_init {
        cause.rule = UNIT_FAILED;
        if stage != Stage::Config {
            cause.follows = &[Stage::Config, Stage::Scripts, Stage::Gate];
        }
        if unknown::errors(boot, stage).is_empty() && boot.occurrences_of(&causes::HELD).is_none() {
            assessment.message += ", and these logs do not say why";
        }
        return Some(Candidate::new(&cause, &assessment, &[]));
    }
    if progress.state != State::Running || is_overtaken(stage, boot) {
        return None;
    }

    let age = progress.line.as_ref().map(|line| boot.age(line));
    let waited = age.unwrap_or_default().max(progress.waited);
    let mut so_far = format!("run for {}", humantime::format_duration(waited));
    // Where the start is the last line with a time, nothing says how long ago that was.
    if waited.is_zero() {
        "started".clone_into(&mut so_far);
        assessment.grade = Grade::As(Severity::Note, "these logs do not show for how long");
    } else if waited < PATIENCE {
        assessment.grade = Grade::As(Severity::Note, "it may still finish");
    }
    assessment.message = match stage {
        Stage::Scripts => {
            format!("the user scripts have {so_far} and not ended, and the join comes after them")
        }
        Stage::Boothooks => {
            format!("{unit}, which runs boothooks and `bootcmd`, has {so_far} and not ended")
        }
        _ => format!("{stage} has {so_far} and not ended"),
    };
    cause.rule = UNIT_STUCK;
    if is_cloud_init {
        cause.rule = SCRIPT_HUNG;
        assessment.fix = format!(
            "find the command that waits, with `systemctl status {stage}` or in /var/log/cloud-init-output.log"
        );
    } else if stage == Stage::Run {
        // nodeadm-run waits for the gate, and then for kubelet.
        cause.follows = &[Stage::Gate, Stage::Kubelet];
    }
    Some(Candidate::new(&cause, &assessment, &[]))
}

/// A log that is filtered by unit has a start and no end.
fn is_overtaken(stage: Stage, boot: &Boot) -> bool {
    match stage {
        // On AL2 it is a script that starts kubelet.
        Stage::Scripts => boot.is_done(Stage::Run),
        Stage::Boothooks if boot.has_seen(Stage::Scripts) => true,
        _ => Stage::ALL
            .iter()
            .any(|later| *later > stage && boot.is_done(*later)),
    }
}

fn explained<'a>(
    rule: &DiagnosticRule,
    message: &str,
    fix: &str,
    lines: impl IntoIterator<Item = &'a LogLine>,
) -> Explained {
    let mut diagnosis = Diagnosis::new(rule, &redact::shortened(message), fix);
    diagnosis.evidence = lines.into_iter().map(LogLine::excerpt).collect();
    let mut cited = HashSet::new();
    diagnosis
        .evidence
        .retain(|line| cited.insert(line.text.clone()));
    if let Some(first) = diagnosis.evidence.first().cloned() {
        diagnosis = diagnosis.at(
            &first.file,
            Some(Mark {
                line: first.line,
                column: 1,
            }),
        );
    }
    Explained {
        diagnosis,
        role: Role::Cause,
    }
}

impl Candidate {
    fn new(cause: &Cause, assessment: &Assessment, lines: &[&LogLine]) -> Self {
        let lines = lines.iter().copied().chain(&assessment.also);
        let mut found = explained(&cause.rule, &assessment.message, &assessment.fix, lines);
        found.grade(assessment.grade);
        Self {
            found,
            stage: match assessment.place {
                Place::At(stage) => stage,
                _ => cause.stage,
            },
            is_placed: assessment.place != Place::NotShown,
            follows: cause.follows,
            is_symptom: cause.is_symptom,
            casts_doubt: matches!(assessment.grade, Grade::Doubt(..)),
        }
    }

    fn is_error(&self) -> bool {
        self.found.diagnosis.finding.is_error()
    }
}

impl Explained {
    fn grade(&mut self, grade: Grade) {
        let (role, effect, fix) = match grade {
            Grade::Usual => return,
            Grade::As(severity, effect) | Grade::Doubt(severity, effect) => {
                return self.diagnosis.regrade(severity, effect);
            }
            Grade::Consequence if self.role == Role::Harmless => return,
            Grade::Consequence => (
                Role::Consequence,
                "this is only a consequence",
                "fix the first cause",
            ),
            Grade::Harmless => (Role::Harmless, "this is harmless", "none is needed"),
        };
        self.role = role;
        self.diagnosis.regrade(Severity::Note, effect);
        fix.clone_into(&mut self.diagnosis.finding.fix);
    }
}
