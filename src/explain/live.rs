//! Gathers the evidence on the node itself. It needs nothing that prejoin installs.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::boot::{Boot, Progress};
use super::entry::Time;
use super::reader::Log;
use super::scan::Favour;
use super::{Explained, Explanation, Role, Stage, State, judge};
use crate::deadline::Deadline;
use crate::file::{FileError, if_present};
use crate::finding::{Explain, Finding};
use crate::lint;
use crate::node::gate::{GateReport, verdict};
use crate::node::process::{self, RunError, ToolError};
use crate::node::systemd::{Systemd, Unit};
use crate::store::{Record, Store, StoreError};
use crate::userdata::{SAVED_USER_DATA, Source};

const CLOUD_INIT_OUTPUT: &str = "/var/log/cloud-init-output.log";

#[derive(Debug, thiserror::Error)]
enum Unread {
    #[error("systemd does not run this machine, so there is no boot to explain")]
    NoSystemd,
    #[error("journalctl {0}")]
    Journal(#[from] RunError),
    #[error(transparent)]
    Units(#[from] ToolError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Gate(#[from] StoreError),
}

/// Explains this boot of this machine. What cannot be read by the deadline is left out, and a finding says so.
pub fn this_node(deadline: Deadline) -> Explanation {
    let mut boot = Boot::default();
    let unread = match Systemd::here() {
        Some(systemd) => gather(&mut boot, systemd.until(deadline), deadline),
        None => vec![Unread::NoSystemd],
    };
    let mut explanation = judge::judge(&boot);
    if explanation.stopped_at.is_some() && boot.has_nodeadm() {
        add_faults_of_user_data(&mut explanation);
    }
    for error in unread {
        explanation.lacks(&error);
    }
    explanation
}

fn gather(boot: &mut Boot, systemd: Systemd, deadline: Deadline) -> Vec<Unread> {
    // Before the journal, which may use up the time.
    let units = unit_states(systemd);
    let gate_failed = units.as_ref().is_ok_and(|units| units.contains(&(Stage::Gate, State::Failed)));
    let mut read = |name: &str, fill: &dyn Fn(&mut Log) -> Result<(), Unread>| {
        let mut log = Log::new(name, Favour::Memory);
        let filled = fill(&mut log);
        boot.merge(log.finish());
        filled.err()
    };
    // Where two sources show the same, the earlier is kept.
    let unread = [
        read(&Store::default().path(GateReport::FILE).to_string_lossy(), &|log| read_gate(log, gate_failed)),
        read("journalctl -b", &|log| read_journal(log, deadline)),
        read(CLOUD_INIT_OUTPUT, &read_cloud_init),
    ];
    boot.end = SystemTime::now().duration_since(UNIX_EPOCH).ok().map(|now| Time::epoch(now.as_secs()));
    for &(stage, state) in units.iter().flatten() {
        if boot.state(stage) != state {
            boot.progress.insert(stage, Progress { state, line: None, waited: Duration::ZERO });
        }
    }
    unread.into_iter().flatten().chain(units.err().map(Unread::Units)).collect()
}

fn unit_states(systemd: Systemd) -> Result<Vec<(Stage, State)>, ToolError> {
    let mut states = Vec::new();
    for (stage, unit) in Stage::ALL.into_iter().filter_map(|stage| Some((stage, stage.unit()?))) {
        states.extend(state_of(&systemd.unit(unit)?).map(|state| (stage, state)));
    }
    Ok(states)
}

/// `None` for a unit that has not run, of which only the journal can say whether it was skipped.
fn state_of(unit: &Unit) -> Option<State> {
    match unit.active_state.as_str() {
        _ if !unit.exists => None,
        "failed" => Some(State::Failed),
        // Between two attempts.
        "activating" if unit.result != "success" => Some(State::Failed),
        "activating" => Some(State::Running),
        "active" => Some(State::Done),
        _ => unit.has_succeeded().then_some(State::Done),
    }
}

/// The gate's last run, in the words that it logs.
fn read_gate(log: &mut Log, has_failed: bool) -> Result<(), Unread> {
    let store = Store::default();
    let findings = store.load::<GateReport>()?.into_iter().flat_map(|report| report.findings);
    for finding in findings.filter(Finding::is_error) {
        format!("error: {finding}").lines().for_each(|line| log.take_line(&format!("prejoin: {line}")));
    }
    // While the gate runs, its verdict is only provisional.
    if has_failed && verdict::is_held(&store) {
        log.take_line("prejoin: the join is held");
    }
    Ok(())
}

fn read_journal(log: &mut Log, deadline: Deadline) -> Result<(), Unread> {
    let mut command = Command::new("journalctl");
    command.args(["--boot", "--quiet", "--all", "--utc", "--output=short-iso"]).env("LC_ALL", "C");
    Ok(process::run(command, deadline, &mut |line| log.take_line(line))?)
}

fn read_cloud_init(log: &mut Log) -> Result<(), Unread> {
    let read =
        File::open(CLOUD_INIT_OUTPUT).and_then(|file| if is_of_this_boot(&file)? { log.read(file) } else { Ok(()) });
    Ok(if_present(read).map(drop).map_err(FileError::of("read", Path::new(CLOUD_INIT_OUTPUT)))?)
}

/// The file outlives a boot, and cloud-init may not have run yet in this one.
fn is_of_this_boot(file: &File) -> io::Result<bool> {
    let age = file.metadata()?.modified()?.elapsed().unwrap_or_default();
    let uptime = fs::read_to_string("/proc/uptime")?.split('.').next().and_then(|seconds| seconds.parse().ok());
    Ok(uptime.is_none_or(|seconds| age.as_secs() <= seconds))
}

/// The logs say what was refused; the user data says where. Only root can read it, and it is only a help.
fn add_faults_of_user_data(explanation: &mut Explanation) {
    let bytes = Source::File(SAVED_USER_DATA.into()).read().unwrap_or_default();
    if !bytes.is_empty() {
        let errors = lint::check_delivered(SAVED_USER_DATA, bytes).into_iter().filter(|found| found.finding.is_error());
        explanation.findings.splice(1..1, errors.map(|diagnosis| Explained { diagnosis, role: Role::Cause }));
    }
}

impl Explain for Unread {
    fn fix(&self) -> String {
        "run prejoin as root on the node, or give it that node's saved logs".to_owned()
    }
}
