//! Says on the console why a node is still not healthy some minutes after the gate.

use std::time::Duration;

use crate::deadline::Deadline;
use crate::explain::{self, NOT_HEALTHY, Verdict};
use crate::finding::Explain;
use crate::node::gate::{GateReport, verdict::VERDICT};
use crate::node::log;
use crate::store::{Record, Store};

/// Ample for a join, and well before Karpenter or a managed node group gives the node up.
const DELAY: Duration = Duration::from_secs(5 * 60);
const TIME_ALLOWED: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
#[error("nothing in the journal shows that the node has registered, or why it has not")]
struct NoEvidence;

/// `None` if no gate has run, or the time has passed: a daemon that is restarted later says nothing again.
pub fn due_in(store: &Store) -> Option<Duration> {
    // A gate that crashed left only its provisional verdict.
    let ended =
        [GateReport::FILE, VERDICT].iter().find_map(|file| store.path(file).metadata().ok()?.modified().ok())?;
    DELAY.checked_sub(ended.elapsed().unwrap_or_default())
}

/// On a thread that no one waits for: reading the journal must delay neither a new link nor the daemon's exit.
pub fn start() {
    if let Err(error) = std::thread::Builder::new().spawn(run) {
        log::info(format_args!("cannot check the node's health: {error}"));
    }
}

fn run() {
    let explanation = explain::this_node(Deadline::after(TIME_ALLOWED));
    if explanation.verdict != Verdict::Healthy {
        let finding = explanation.first_cause(NOT_HEALTHY).unwrap_or_else(|| NoEvidence.warning());
        log::finding(&finding);
        log::to_console([&finding]);
    }
}

impl Explain for NoEvidence {
    fn fix(&self) -> String {
        "run `prejoin explain` to see how far the boot got".to_owned()
    }
}
