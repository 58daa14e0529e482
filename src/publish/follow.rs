//! The publisher's loop: carries each change of the daemon's report to the Node, and otherwise sends nothing.

use std::time::Duration;

use prejoin_core::finding::{Explain, Severity};

use super::api_server::ApiError;
use super::pace::Pace;
use super::{FOLLOWED, KUBELET_START, NodeChange, OwnNode, PublishError, Wanted, clear_node};
use crate::apply::{Host, NodeError};
use crate::system::log;

/// Also lets a drift that the daemon repairs at once pass unseen.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// An older watch may have lost its connection unseen, and is renewed when kubelet starts.
const TRUSTED_WATCH: Duration = Duration::from_secs(3 * 60);

/// All that can make the Node out of date, as far as this node can see.
#[derive(Clone, Debug, PartialEq)]
struct Inputs {
    wanted: Wanted,
    kubelet_start: Option<String>,
}

/// How an attempt ended that did not fail.
#[derive(Debug, PartialEq, Eq)]
enum Progress {
    UpToDate,
    /// It has waited for the Node, so what it read before is old.
    StartAgain,
}

/// Returns once the daemon has nothing more to publish.
pub fn follow(host: &dyn Host) -> Result<(), NodeError> {
    let (mut pace, mut seen, mut last_trouble) = (Pace::default(), None, None);
    while let Some(inputs) = read_inputs(host)? {
        if seen.replace(inputs.clone()).as_ref() != Some(&inputs) {
            pace.changed();
        }
        match pace.begin(host.since_boot()).then(|| attempt(host, &inputs)) {
            None => {}
            Some(Ok(Progress::StartAgain)) => pace.changed(),
            Some(Ok(Progress::UpToDate)) => {
                pace.succeeded();
                last_trouble = None;
            }
            Some(Err(error)) => {
                pace.failed(error.setback(), host.since_boot(), fastrand::f64());
                let trouble = error.finding().graded(Severity::Warning);
                if last_trouble.replace(trouble.clone()).as_ref() != Some(&trouble) {
                    log::finding(&trouble);
                }
            }
        }
        std::thread::sleep(POLL_INTERVAL);
    }
    tracing::info!("there is nothing to publish");
    Ok(())
}

fn read_inputs(host: &dyn Host) -> Result<Option<Inputs>, NodeError> {
    Ok(host.store().load()?.map(|wanted| Inputs { wanted, kubelet_start: host.store().read_plain(KUBELET_START) }))
}

fn attempt(host: &dyn Host, inputs: &Inputs) -> Result<Progress, PublishError> {
    let Some(publication) = &inputs.wanted.publication else {
        clear_node(host)?;
        tracing::info!("the Node has no labels or condition of prejoin's");
        return Ok(Progress::UpToDate);
    };
    // A disk that is full is no reason to leave the Node out of date.
    let mut warnings =
        Vec::from_iter(host.store().lasting().write_plain(FOLLOWED, "").err().map(|error| error.warning()));
    let node = OwnNode::open(host)?;
    match node.update(Some(publication), &mut warnings) {
        Err(PublishError::NoNode(_)) => return wait_for(host, &node, inputs).map(|()| Progress::StartAgain),
        Err(error) => return Err(error),
        Ok(NodeChange::Unchanged) => {}
        Ok(NodeChange::Changed) => {
            let labels: Vec<_> = publication.labels().map(|(key, value)| format!("{key}={value}")).collect();
            tracing::info!("the Node {} now has {}: {}", node.name, labels.join(" "), publication.readiness.message);
        }
    }
    warnings.iter().for_each(log::finding);
    Ok(Progress::UpToDate)
}

/// Polling for a Node that was deleted would never end. A watch costs nothing while it waits.
fn wait_for(host: &dyn Host, node: &OwnNode, inputs: &Inputs) -> Result<(), PublishError> {
    tracing::info!("waiting for kubelet to register the Node {}", node.name);
    let began = host.since_boot();
    let should_end = || {
        let age = host.since_boot().saturating_sub(began);
        let Ok(Some(Inputs { wanted, kubelet_start })) = read_inputs(host) else { return true };
        wanted.publication.is_none() || age > TRUSTED_WATCH && kubelet_start != inputs.kubelet_start
    };
    let has_appeared = node.server.wait_for_node(&node.name, &should_end)?;
    let was_cut_short = !has_appeared && !should_end() && host.since_boot() < began + TRUSTED_WATCH;
    if was_cut_short { Err(ApiError::Unreachable("it ended the watch for the Node".to_owned()).into()) } else { Ok(()) }
}
