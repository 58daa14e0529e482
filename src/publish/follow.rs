//! The publisher's loop: carries each change of the daemon's report to the Node, and otherwise sends nothing.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::Publication;

use super::api_server::{PublishError, WATCH_TIME, unreachable};
use super::hand_over::{HandedOver, has_anything_to_watch, is_followed, read_handed_over};
use super::own_node::{FOLLOWED, NodeChange, OwnNode, clear_node, has_kubeconfig};
use super::pace::Pace;
use super::stale_metrics::withdraw_ready;
use crate::state::{PUBLIC, State};
use crate::system::log::{self, Recurring};
use crate::system::since_boot;

/// Its content is new at each start of kubelet, which may register a new Node.
const KUBELET_START: &str = "kubelet-start";
/// Also lets a drift that the daemon repairs at once pass unseen.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// All that can make the Node out of date, as far as this node can see.
#[derive(Clone, Debug, PartialEq)]
struct Inputs {
    wanted: Option<Publication>,
    kubelet_start: Option<String>,
}

#[derive(Default)]
struct Follower {
    pace: Pace,
    seen: Option<Inputs>,
    /// `None` before the first attempt.
    last_said_ready: Option<bool>,
    /// A patch that got no answer may still land, unless the Node is written to first.
    has_failed: bool,
    is_node_missing: bool,
    /// At most one. It ends by itself, and nothing waits for it.
    watch: Option<Watch>,
    trouble: Recurring,
}

struct Watch {
    has_appeared: JoinHandle<Result<bool, PublishError>>,
    started: Duration,
}

/// Returns once there is neither a daemon's report nor a Node to keep up to date.
pub fn follow(state: &State) -> Result<()> {
    let started = since_boot();
    watch_metrics(state.clone(), started)?;
    let mut follower = Follower::default();
    while has_anything_to_watch(state) {
        match read_handed_over(state, started) {
            HandedOver::NotKnownYet => {}
            HandedOver::Confirmed(wanted) | HandedOver::Unconfirmed(wanted) => {
                let kubelet_start = state.read_plain(KUBELET_START).unwrap_or_default();
                follower.step(Inputs {
                    wanted,
                    kubelet_start,
                });
            }
        }
        thread::sleep(POLL_INTERVAL);
    }
    tracing::info!("there is nothing to publish");
    Ok(())
}

/// kubelet labels the Node itself, so from here on the publisher must keep it up to date, with a daemon or without.
pub fn note_kubelets_start(state: &State) -> Result<()> {
    if has_kubeconfig() {
        State::lasting().mark(FOLLOWED)?;
    }
    state.write_plain(KUBELET_START, &format!("{:?}\n", since_boot()), PUBLIC)
}

/// On a thread of its own, which a slow API server cannot hold up.
fn watch_metrics(state: State, started: Duration) -> Result<()> {
    let mut trouble = Recurring::default();
    let watch = move || loop {
        if let HandedOver::Unconfirmed(_) = read_handed_over(&state, started) {
            trouble.tell(Vec::from_iter(warning_of(withdraw_ready(&state))));
        }
        thread::sleep(POLL_INTERVAL);
    };
    match thread::Builder::new().spawn(watch) {
        Ok(_) => Ok(()),
        Err(cause) => Err(Finding::error(
            format!("cannot start a thread: {cause}"),
            "raise the unit's TasksMax=",
        )),
    }
}

impl Follower {
    fn step(&mut self, inputs: Inputs) {
        if self.seen.as_ref() != Some(&inputs) {
            self.pace.changed();
        }
        self.take_end_of_watch();
        let says_ready = inputs
            .wanted
            .as_ref()
            .is_some_and(|wanted| wanted.readiness.ready);
        let withdraws_ready = !says_ready && self.last_said_ready != Some(false);
        // Where the Node has labels, a kubeconfig that is missing is an error.
        if (is_followed() || has_kubeconfig()) && self.pace.begin(since_boot(), withdraws_ready) {
            // An earlier publisher may have left a patch on its way too.
            let is_in_doubt = self.has_failed || self.last_said_ready.is_none() && !says_ready;
            self.last_said_ready = Some(says_ready);
            let attempted = self.attempt(inputs.wanted.as_ref(), is_in_doubt);
            self.has_failed = attempted.is_err();
            match attempted {
                Ok(()) if self.is_node_missing => {}
                Ok(()) => self.succeed(),
                Err(error) => self.fail(error),
            }
        }
        self.seen = Some(inputs);
    }

    fn attempt(
        &mut self,
        wanted: Option<&Publication>,
        is_in_doubt: bool,
    ) -> Result<(), PublishError> {
        self.is_node_missing = false;
        let Some(publication) = wanted else {
            if is_followed() {
                clear_node()?;
                tracing::info!("the Node has no labels or condition of prejoin's");
            }
            return Ok(());
        };
        // A disk that is full is no reason to leave the Node out of date.
        let mut warnings = Vec::from_iter(warning_of(State::lasting().mark(FOLLOWED)));
        let node = OwnNode::open()?;
        match node.update(Some(publication), is_in_doubt, &mut warnings)? {
            None => self.wait_for(node)?,
            Some(NodeChange::Unchanged) => {}
            Some(NodeChange::Changed) => {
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
        }
        log::findings(&warnings);
        Ok(())
    }

    /// Polling for a Node that was deleted would never end. A watch costs nothing while it waits.
    fn wait_for(&mut self, node: OwnNode) -> Result<()> {
        self.is_node_missing = true;
        if self.watch.is_none() {
            tracing::info!("waiting for kubelet to register the Node {}", node.name);
            let has_appeared =
                thread::Builder::new().spawn(move || node.server.wait_for_node(&node.name));
            self.watch = Some(Watch {
                has_appeared: has_appeared.map_err(unreachable)?,
                started: since_boot(),
            });
        }
        Ok(())
    }

    fn take_end_of_watch(&mut self) {
        let Some(Watch {
            has_appeared,
            started,
        }) = self.watch.take_if(|watch| watch.has_appeared.is_finished())
        else {
            return;
        };
        if !self.is_node_missing {
            return;
        }
        match has_appeared.join().unwrap_or(Ok(false)) {
            Ok(false) if since_boot() < started + WATCH_TIME / 2 => {
                self.fail(unreachable("it ended the watch for the Node").into())
            }
            Ok(_) => {
                self.succeed();
                self.pace.changed();
            }
            Err(error) => self.fail(error),
        }
    }

    fn succeed(&mut self) {
        self.pace.succeeded();
        self.trouble.tell(Vec::new());
    }

    fn fail(&mut self, PublishError { finding, setback }: PublishError) {
        self.pace.failed(setback, since_boot(), fastrand::f64());
        self.trouble.tell(vec![finding.into_warning()]);
    }
}
