//! Gathers the evidence for `explain` on the node itself. It needs nothing that prejoin installs.

use std::path::Path;
use std::process::Command;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::source::SAVED_USER_DATA;
use prejoin_tools::explain::{Explanation, GateEvidence, LiveEvidence, Log, Stage, State};

use crate::apply::{Host, is_serving};
use crate::state::verdict;
use crate::system::{Systemd, Unit};

const CLOUD_INIT_OUTPUT: &str = "/var/log/cloud-init-output.log";
const ELSEWHERE: &str = "run prejoin as root on the node, or give it that node's saved logs";

/// Explains this boot of this machine. What cannot be read by the deadline is left out, and a finding says so.
pub fn explain_this_node(host: &dyn Host, deadline: Deadline) -> Explanation {
    let mut evidence = LiveEvidence::default();
    let Some(systemd) = Systemd::of(host) else {
        evidence
            .unread
            .push(Finding::error("systemd does not run this machine, so there is no boot to explain", ELSEWHERE));
        return evidence.explain();
    };
    // Before the journal, which may use up the time.
    let asked =
        Stage::ALL.into_iter().filter_map(|stage| Some((stage, stage.unit()?))).try_for_each(|(stage, unit)| {
            systemd
                .until(deadline)
                .unit(unit)
                .map(|unit| evidence.units.extend(state_of(&unit).map(|state| (stage, state))))
        });
    evidence.unread.extend(asked.err().map(|error| error.error()));

    evidence.is_released = verdict::is_released(host);
    let gate = verdict::last_gate(host).map_err(|error| evidence.unread.push(error.error())).unwrap_or_default();
    evidence.gate = gate.map(|gate| GateEvidence {
        first_error: gate.report.findings.into_iter().find(Finding::is_error),
        holds_the_join: verdict::is_held(host) && !is_serving(host),
    });

    let (mut journal, mut command) = (Log::new("journalctl -b"), Command::new("journalctl"));
    command.args(["--boot", "--quiet", "--all", "--utc", "--output=short-iso"]).env("LC_ALL", "C");
    let read = host.run(command, deadline, &mut |line| journal.take_line(line));
    evidence.unread.extend(read.err().map(|error| Finding::error(format!("journalctl {error}"), ELSEWHERE)));
    evidence.logs.push(journal);

    // The file outlives a boot, and cloud-init may not have run yet in this one.
    if host.age(Path::new(CLOUD_INIT_OUTPUT)).is_some_and(|age| age <= host.since_boot()) {
        let mut output = Log::new(CLOUD_INIT_OUTPUT);
        evidence.unread.extend(output.read_file(Path::new(CLOUD_INIT_OUTPUT)).err().map(|error| error.error()));
        evidence.logs.push(output);
    }
    // Only root can read it, and it is only a help.
    evidence.user_data = host.read_file(SAVED_USER_DATA).ok().flatten().unwrap_or_default();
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
        _ => unit.has_succeeded().then_some(State::Done),
    }
}
