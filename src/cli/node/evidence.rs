//! Gathers the evidence for `explain` on the node itself. It needs nothing that prejoin installs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::source::SAVED_USER_DATA;
use prejoin_tools::explain::{Explanation, GateEvidence, LiveEvidence, Log, Stage, State};

use crate::apply::is_serving;
use crate::state::RELEASED;
use crate::system::{Systemd, Unit, age_of, process, since_boot};

const CLOUD_INIT_OUTPUT: &str = "/var/log/cloud-init-output.log";
const IPAMD_LOG: &str = "/var/log/aws-routed-eni/ipamd.log";
const ELSEWHERE: &str = "run prejoin as root on the node, or give it that node's saved logs";

/// Explains this boot of this machine. What cannot be read by the deadline is left out, and a finding says so.
pub fn explain_this_node(allowed: Duration) -> Explanation {
    let deadline = Deadline::after(allowed);
    let mut evidence = LiveEvidence::default();
    let Some(systemd) = Systemd::find() else {
        let message = "systemd does not run this machine, so there is no boot to explain";
        evidence.unread.push(Finding::error(message, ELSEWHERE));
        return evidence.explain();
    };
    // Before the journal, which may use up the time.
    for stage in Stage::ALL {
        let Some(name) = stage.unit() else { continue };
        match systemd.until(deadline).unit(name) {
            Ok(unit) => evidence
                .units
                .extend(state_of(&unit).map(|state| (stage, state))),
            Err(error) => {
                evidence.unread.push(error);
                break;
            }
        }
    }

    let records = crate::state::State::default();
    evidence.is_released = records.has_mark(RELEASED);
    match records.last_gate() {
        Ok(None) => {}
        Ok(Some(gate)) => {
            let first_error = gate.report.findings.into_iter().find(Finding::is_error);
            let holds_the_join = records.is_held() && !is_serving(&records);
            evidence.gate = Some(GateEvidence {
                first_error,
                holds_the_join,
            });
        }
        Err(error) => evidence.unread.push(error),
    }

    let mut journal = Log::new("journalctl -b");
    let mut command = Command::new("journalctl");
    command
        .args(["--boot", "--quiet", "--all", "--utc", "--output=short-iso"])
        // Leaves out what hooks print, since the evidence may go to the console.
        .arg("--priority=info")
        .env("LC_ALL", "C");
    let read = process::run(command, deadline, &mut |line| journal.take_line(line));
    evidence.unread.extend(
        read.err()
            .map(|error| Finding::error(format!("journalctl {error}"), ELSEWHERE)),
    );
    evidence.logs.push(journal);

    // The file outlives a boot, and cloud-init may not have run yet in this one.
    if age_of(CLOUD_INIT_OUTPUT).is_some_and(|age| age <= since_boot()) {
        let mut output = Log::new(CLOUD_INIT_OUTPUT);
        evidence.unread.extend(
            output
                .read_file(Path::new(CLOUD_INIT_OUTPUT))
                .err()
                .map(|error| error.error()),
        );
        evidence.logs.push(output);
    }
    // Only a node with the VPC CNI has it, and it is only a help.
    if age_of(IPAMD_LOG).is_some_and(|age| age <= since_boot()) {
        let mut ipamd = Log::new(IPAMD_LOG);
        if ipamd.read_file(Path::new(IPAMD_LOG)).is_ok() {
            evidence.logs.push(ipamd);
        }
    }
    // Only root can read it, and it is only a help.
    evidence.user_data = fs::read(SAVED_USER_DATA).unwrap_or_default();
    evidence.explain()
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
        _ if unit.has_succeeded() => Some(State::Done),
        _ => None,
    }
}
