//! Errors that no rule knows. They are still the best lead, where the program is the one at which the boot stopped.

use super::boot::{Boot, LogLine, is_cut_by_pager};
use super::chain::Stage;
use super::entry::{LogEntry, LogSource};
use prejoin_core::text::{contains_any, starts_with_any};

/// Each program, how its errors start, and words of which they have one. What a script or a hook prints is not among them.
const FORMATS: &[(LogSource, &[&str], &[&str])] = &[
    (
        LogSource::Ipamd,
        &[r#"{"level":"error""#, r#"{"level":"fatal""#],
        &[""],
    ),
    (
        LogSource::Nodeadm,
        &[r#"{"level":"error","ts":1"#, "error ", "warn ", "panic: "],
        &[".go:", "panic: "],
    ),
    (
        LogSource::Kubelet,
        &["E0", "E1", "F0", "F1", "panic: "],
        &["] ", "panic: "],
    ),
    (
        LogSource::Containerd,
        &["time="],
        &["level=error", "level=fatal"],
    ),
    (
        LogSource::CloudInit,
        &[""],
        &[".py[WARNING]: ", ".py[ERROR]: ", ".py[CRITICAL]: "],
    ),
    // The shell's other complaints repeat a line of the script.
    (
        LogSource::CloudInit,
        &["/var/lib/cloud/"],
        &[
            ": command not found",
            ": No such file",
            ": Permission denied",
            ": unbound variable",
        ],
    ),
];

/// Healthy nodes log these too, while they start.
const ROUTINE: &[&str] = &[
    "Image garbage collection failed once",
    "unable to find data in memory cache",
    "failed to load cni during init",
    "failed to load cached config",
    "no config found in directory",
];

/// The program whose error this is.
pub fn speaker(entry: &LogEntry<'_>) -> Option<LogSource> {
    for &(program, starts, words) in FORMATS {
        if entry.is_from(&[program])
            && starts_with_any(entry.message, starts)
            && contains_any(entry.message, words)
            && !contains_any(entry.message, ROUTINE)
 // The part that is missing may be one that a rule knows.
 && !is_cut_by_pager(entry.message)
        {
            return Some(program);
        }
    }
    None
}

/// The programs that do a stage's work.
pub fn programs(stage: Stage) -> &'static [LogSource] {
    match stage {
        Stage::Config | Stage::Run => &[LogSource::Nodeadm],
        Stage::Boothooks | Stage::Scripts => &[LogSource::CloudInit],
        Stage::Gate => &[],
        Stage::Kubelet | Stage::Registered => &[LogSource::Kubelet, LogSource::Containerd],
        Stage::Ready => &[LogSource::Ipamd],
    }
}

pub fn errors(boot: &Boot, stage: Stage) -> &[LogLine] {
    // ipamd's log does not show that the Node has become Ready.
    if stage == Stage::Ready && boot.is_done(stage) {
        return &[];
    }
    let lines = programs(stage)
        .iter()
        .find_map(|program| boot.errors.get(program));
    lines.map_or(&[], Vec::as_slice)
}

/// The errors of the furthest stage that has any, unless the boot is seen to have gone beyond it.
pub fn furthest_errors(boot: &Boot) -> &[LogLine] {
    for stage in [Stage::Ready, Stage::Kubelet, Stage::Run, Stage::Scripts] {
        let lines = errors(boot, stage);
        if !lines.is_empty() || boot.has_seen(stage) || boot.has_registered() {
            return lines;
        }
    }
    &[]
}
