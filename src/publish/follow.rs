//! The publisher's loop: carries each change of the daemon's report to the Node, and otherwise sends nothing.

use std::time::Duration;

use prejoin_core::finding::{Result, warning_of};

use super::api_server::{PublishError, unreachable};
use super::own_node::{FOLLOWED, NodeChange, OwnNode, clear_node};
use super::pace::Pace;
use crate::state::{PUBLIC, State, ToPublish};
use crate::system::{log, since_boot};

/// Its content is new at each start of kubelet, which may register a new Node.
const KUBELET_START: &str = "kubelet-start";
/// Also lets a drift that the daemon repairs at once pass unseen.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// An older watch may have lost its connection unseen, and is renewed when kubelet starts.
const TRUSTED_WATCH: Duration = Duration::from_secs(3 * 60);

/// All that can make the Node out of date, as far as this node can see.
#[derive(Clone, Debug, PartialEq)]
struct Inputs {
    wanted: ToPublish,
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
pub fn follow(state: &State) -> Result<()> {
    let mut pace = Pace::default();
    let mut seen = None;
    let mut last_trouble = None;
    while let Some(inputs) = read_inputs(state)? {
        if seen.as_ref() != Some(&inputs) {
            pace.changed();
        }
        if pace.begin(since_boot()) {
            match attempt(state, &inputs) {
                Ok(Progress::StartAgain) => pace.changed(),
                Ok(Progress::UpToDate) => {
                    pace.succeeded();
                    last_trouble = None;
                }
                Err(PublishError { finding, setback }) => {
                    pace.failed(setback, since_boot(), fastrand::f64());
                    if last_trouble.as_ref() != Some(&finding) {
                        log::finding(&finding.clone().into_warning());
                    }
                    last_trouble = Some(finding);
                }
            }
        }
        seen = Some(inputs);
        std::thread::sleep(POLL_INTERVAL);
    }
    tracing::info!("there is nothing to publish");
    Ok(())
}

pub fn note_kubelets_start(state: &State) -> Result<()> {
    state.write_plain(KUBELET_START, &format!("{:?}\n", since_boot()), PUBLIC)
}

fn read_inputs(state: &State) -> Result<Option<Inputs>> {
    let Some(wanted) = state.find()? else {
        return Ok(None);
    };
    Ok(Some(Inputs {
        wanted,
        kubelet_start: state.read_plain(KUBELET_START)?,
    }))
}

fn attempt(state: &State, inputs: &Inputs) -> Result<Progress, PublishError> {
    let Some(publication) = &inputs.wanted.publication else {
        clear_node()?;
        tracing::info!("the Node has no labels or condition of prejoin's");
        return Ok(Progress::UpToDate);
    };
    // A disk that is full is no reason to leave the Node out of date.
    let mut warnings = Vec::from_iter(warning_of(State::lasting().mark(FOLLOWED)));
    let node = OwnNode::open()?;
    let Some(change) = node.update(Some(publication), &mut warnings)? else {
        wait_for(state, &node, inputs)?;
        return Ok(Progress::StartAgain);
    };
    if change == NodeChange::Changed {
        let labels: Vec<_> = publication
            .labels()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        tracing::info!(
            "the Node {} now has {}: {}",
            node.name,
            labels.join(" "),
            publication.readiness.message
        );
    }
    log::findings(&warnings);
    Ok(Progress::UpToDate)
}

/// Polling for a Node that was deleted would never end. A watch costs nothing while it waits.
fn wait_for(state: &State, node: &OwnNode, inputs: &Inputs) -> Result<(), PublishError> {
    tracing::info!("waiting for kubelet to register the Node {}", node.name);
    let trusted_until = since_boot() + TRUSTED_WATCH;
    let has_appeared = node.server.wait_for_node(&node.name, &|| {
        should_end_watch(state, inputs, trusted_until)
    })?;
    if !has_appeared
        && !should_end_watch(state, inputs, trusted_until)
        && since_boot() < trusted_until
    {
        return Err(unreachable("it ended the watch for the Node").into());
    }
    Ok(())
}

fn should_end_watch(state: &State, at_start: &Inputs, trusted_until: Duration) -> bool {
    let Ok(Some(now)) = read_inputs(state) else {
        return true;
    };
    now.wanted.publication.is_none()
        || since_boot() > trusted_until && now.kubelet_start != at_start.kubelet_start
}
