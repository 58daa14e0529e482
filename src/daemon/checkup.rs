//! Says on the console why a node is still not healthy some minutes after the gate.

use std::time::Duration;

use prejoin_core::finding::Finding;
use prejoin_core::model::{GateReport, NOT_HEALTHY};

use crate::state::{Record, State, VERDICT};
use crate::system::{Answer, age_of, log};

/// Ample for a join, and well before Karpenter or a managed node group gives the node up.
const DELAY: Duration = Duration::from_secs(5 * 60);
const TIME_ALLOWED: Duration = Duration::from_secs(30);

/// `None` if no gate has run, or the time has passed: a daemon that is restarted later says nothing again.
pub fn due_in(state: &State) -> Option<Duration> {
    // A gate that crashed left only its provisional verdict.
    let since_gate =
        age_of(state.path(GateReport::FILE)).or_else(|| age_of(state.path(VERDICT)))?;
    DELAY.checked_sub(since_gate)
}

/// On a thread that no one waits for: reading the journal must delay neither a new link nor the daemon's exit.
pub fn start() {
    if let Err(error) = std::thread::Builder::new().spawn(run) {
        tracing::info!("cannot check the node's health: {error}");
    }
}

fn run() {
    let answer = Answer::ask(TIME_ALLOWED);
    if answer.as_ref().is_some_and(Answer::is_healthy) {
        return;
    }
    let finding = answer
        .and_then(|answer| answer.first_cause(NOT_HEALTHY))
        .unwrap_or_else(|| {
            let message = "the journal does not show that the node is healthy, or why it is not";
            Finding::warning(message, "run `prejoin explain` to see how far the boot got")
        });
    log::finding(&finding);
    log::to_console([&finding]);
}
