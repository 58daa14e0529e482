//! Says on the console why a node is still not healthy some minutes after the gate.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Finding;
use prejoin_core::model::{GateReport, NOT_HEALTHY};
use prejoin_tools::explain::Verdict;

use crate::apply::{Host, Machine};
use crate::state::{Record, VERDICT};
use crate::status::explain_this_node;
use crate::system::log;

/// Ample for a join, and well before Karpenter or a managed node group gives the node up.
const DELAY: Duration = Duration::from_secs(5 * 60);
const TIME_ALLOWED: Duration = Duration::from_secs(30);

/// `None` if no gate has run, or the time has passed: a daemon that is restarted later says nothing again.
pub fn due_in(host: &dyn Host) -> Option<Duration> {
    // A gate that crashed left only its provisional verdict.
    DELAY.checked_sub([GateReport::FILE, VERDICT].iter().find_map(|file| host.age(&host.store().path(file)))?)
}

/// On a thread that no one waits for: reading the journal must delay neither a new link nor the daemon's exit.
pub fn start() {
    if let Err(error) = std::thread::Builder::new().spawn(run) {
        tracing::info!("cannot check the node's health: {error}");
    }
}

fn run() {
    let explanation = explain_this_node(&Machine::default(), Deadline::after(TIME_ALLOWED));
    if explanation.verdict != Verdict::Healthy {
        let finding = explanation.first_cause(NOT_HEALTHY).unwrap_or_else(|| {
            let message = "the journal does not show that the node is healthy, or why it is not";
            Finding::warning(message, "run `prejoin explain` to see how far the boot got")
        });
        log::finding(&finding);
        log::to_console([&finding]);
    }
}
