//! Weighs what was seen: which fault came first, what only follows from it, and what is noise.

use super::boot::{Boot, LogLine, Occurrences};
use super::cause::{Assessment, Cause, Grade, NO_JOIN, PATIENCE, error, note};
use super::causes;
use super::chain::{Stage, State};
use super::entry::LogSource;
use super::explanation::{Explained, Explanation, Role, StageState, Verdict};
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Finding, Mark, Severity};
use prejoin_core::text::redact;

pub const UNIT_FAILED: DiagnosticRule = error("unit-failed", NO_JOIN);
pub const UNIT_STUCK: DiagnosticRule = error("unit-stuck", "the join waits, with no timeout");
pub const SCRIPT_HUNG: DiagnosticRule = error("user-script-hung", UNIT_STUCK.effect);
pub const LINES_CUT: DiagnosticRule =
    note("lines-cut", "the cause may be in the part that is missing");

const UNCUT: &str = "this line is cut short, and `journalctl --no-pager` prints all of it";

struct Candidate {
    found: Explained,
    stage: Stage,
    /// The stages in which another error would account for this one.
    follows: &'static [Stage],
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

    let stopped_at = candidates
        .first()
        .filter(|first| first.is_error())
        .map(|first| first.stage);
    // A Node that kubectl shows as not Ready is no failure at first, and no success either.
    let is_not_ready = [&causes::NO_CNI, &causes::NOT_READY]
        .iter()
        .filter_map(|cause| boot.occurrences_of(cause))
        .any(|seen| seen.stated.is_some() && !boot.is_done_since(Stage::Ready, &seen.last));
    let is_in_doubt = is_not_ready || candidates.iter().any(|candidate| candidate.casts_doubt);
    let verdict = match stopped_at {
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
    for (cause, Assessment { message, fix, .. }) in from_gate {
        let found = explained(&cause.rule, &message, &fix, []);
        candidates.push(Candidate {
            found,
            stage: cause.stage,
            follows: cause.follows,
            casts_doubt: false,
        });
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
    let Assessment {
        message,
        fix,
        grade,
        stage,
        also,
    } = (cause.assess)(seen, boot)?;
    let is_past = cause
        .cleared_by
        .iter()
        .any(|stage| boot.is_done_since(*stage, &seen.last));
    if is_past && !matches!(grade, Grade::Harmless) {
        return None;
    }
    let last = Some(&seen.last).filter(|last| last.order != seen.first.order);
    let lines = [&seen.first].into_iter().chain(last).chain(&also);
    let fix = if seen.last.is_cut() && cause.sources != [LogSource::Prejoin] {
        format!("{fix}; {UNCUT}")
    } else {
        fix
    };
    let mut found = explained(&cause.rule, &message, &fix, lines);
    found.grade(grade);
    let casts_doubt = matches!(grade, Grade::Doubt(..));
    Some(Candidate {
        found,
        stage: stage.unwrap_or(cause.stage),
        follows: cause.follows,
        casts_doubt,
    })
}

/// For a unit that failed or hangs, where no line says why.
fn from_state(stage: Stage, boot: &Boot) -> Option<Candidate> {
    let progress = boot.progress.get(&stage)?;
    let unit = stage.unit()?;
    let look = format!("read `journalctl -b -u {unit}`");
    let waited = progress
        .line
        .as_ref()
        .map(|line| boot.age(line))
        .unwrap_or_default()
        .max(progress.waited);
    // Where the start is the last line with a time, nothing says how long ago that was.
    let so_far = if waited.is_zero() {
        "started".to_owned()
    } else {
        format!("run for {}", humantime::format_duration(waited))
    };
    let (rule, message, fix, follows): (_, _, _, &[_]) = match (stage, progress.state) {
        (Stage::Scripts, State::Running) => {
            let message = format!(
                "the user scripts have {so_far} and not ended, and the join comes after them"
            );
            let fix = "find the command that waits, with `systemctl status cloud-final` or in /var/log/cloud-init-output.log";
            (&SCRIPT_HUNG, message, fix.to_owned(), &[])
        }
        (Stage::Boothooks, State::Running) if boot.state(Stage::Scripts) == State::NotSeen => {
            let message =
                format!("{unit}, which runs boothooks and `bootcmd`, has {so_far} and not ended");
            let fix = "find the command that waits, with `systemctl status cloud-init` or in /var/log/cloud-init-output.log";
            (&SCRIPT_HUNG, message, fix.to_owned(), &[])
        }
        (Stage::Boothooks | Stage::Scripts, _) => return None,
        // nodeadm-run waits for the gate, and then for kubelet.
        (_, State::Running) => {
            let message = format!("{stage} has {so_far} and not ended");
            (
                &UNIT_STUCK,
                message,
                look,
                if stage == Stage::Run {
                    &[Stage::Gate, Stage::Kubelet]
                } else {
                    &[]
                },
            )
        }
        (_, State::Failed) => {
            let earlier = if stage == Stage::Config {
                &[][..]
            } else {
                &[Stage::Config, Stage::Scripts, Stage::Gate]
            };
            (
                &UNIT_FAILED,
                format!("{stage} failed, and these logs do not say why"),
                look,
                earlier,
            )
        }
        _ => return None,
    };
    let mut found = explained(rule, &message, &fix, &progress.line);
    if progress.state == State::Running {
        let is_overtaken = boot
            .progress
            .iter()
            .any(|(later, seen)| *later > stage && seen.state == State::Done);
        // A log that is filtered by unit has a start and no end.
        if is_overtaken && stage != Stage::Scripts
            || is_overtaken && boot.has_nodeadm() && boot.is_done(Stage::Run)
        {
            return None;
        } else if waited < PATIENCE {
            let effect = if waited.is_zero() {
                "these logs do not show for how long"
            } else {
                "it may still finish"
            };
            found.grade(Grade::As(Severity::Note, effect));
        }
    }
    Some(Candidate {
        found,
        stage,
        follows,
        casts_doubt: false,
    })
}

fn explained<'a>(
    rule: &DiagnosticRule,
    message: &str,
    fix: &str,
    lines: impl IntoIterator<Item = &'a LogLine>,
) -> Explained {
    let mut diagnosis = Diagnosis::new(rule, &redact::shortened(message), fix);
    diagnosis.evidence = lines.into_iter().map(LogLine::excerpt).collect();
    diagnosis
        .evidence
        .dedup_by(|later, earlier| later.text == earlier.text);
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
