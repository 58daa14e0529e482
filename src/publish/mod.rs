//! Shows the report on the Node, with kubelet's own credentials.
//!
//! The daemon has no network, so it only leaves a record. The publisher, in a unit of its own, carries that to the
//! API server.

mod api_server;
mod follow;
mod kubeconfig;
mod node;
mod own_node;
mod pace;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{LABELS, NodeReport, Publication, Readiness};
use serde::Serialize;

pub use self::follow::{follow, note_kubelets_start};
pub use self::node::CONDITION;
use self::node::NodeName;
pub use self::own_node::NodeChange;
use self::own_node::{BY_HAND, FOLLOWED, OwnNode, clear_node};
use crate::apply::Machine;
use crate::state::{State, ToPublish};
use crate::status::status;

#[derive(Debug, Serialize)]
pub struct Published {
    pub result: NodeChange,
    pub node: NodeName,
    #[serde(flatten)]
    pub readiness: Readiness,
    pub labels: BTreeMap<&'static str, String>,
    pub findings: Vec<Finding>,
}

/// Once, from a fresh report, and whatever the config says.
pub fn publish(machine: &Machine) -> Result<Published> {
    let report = status(machine, None)?;
    let publication = Publication::of(&report);
    let node = OwnNode::open()?;
    let mut findings = Vec::new();
    let Some(result) = node
        .update(Some(&publication), &mut findings)
        .map_err(|error| error.finding)?
    else {
        return Err(Finding::error(
            format!("the cluster has no Node {}", node.name),
            "wait for kubelet to register it; if the Node was deleted, `systemctl restart kubelet` registers it anew",
        ));
    };
    findings.extend(warning_of(State::lasting().mark(BY_HAND)));
    findings.extend(warning_of(hand_over(&machine.state, &report)));
    if report.publish != Some(true) {
        let message =
            "the active config does not say `publish: true`, so nothing keeps the Node up to date";
        findings.push(Finding::warning(
            message,
            "add `publish: true` to it, and run `prejoin apply`",
        ));
    }
    let labels = publication.labels().collect();
    Ok(Published {
        result,
        node: node.name,
        readiness: publication.readiness,
        labels,
        findings,
    })
}

/// Leaves the report for the publisher, or leaves nothing where the publisher has no work.
pub fn hand_over(state: &State, report: &NodeReport) -> Result<()> {
    // A Node that has said "ready" must not go on saying so once the config is gone.
    let is_followed = State::lasting().has_mark(FOLLOWED);
    if report.publish.unwrap_or(is_followed) {
        state.replace(&ToPublish {
            publication: Some(Publication::of(report)),
        })
    } else if is_followed {
        state.replace(&ToPublish { publication: None })
    } else {
        state.remove::<ToPublish>()
    }
}

/// For `uninstall`, once the daemon and the publisher have stopped. A node that never published asks nothing.
pub fn withdraw(state: &State) -> Result<()> {
    state.remove::<ToPublish>()?;
    if !State::lasting().has_mark(FOLLOWED) && !State::lasting().has_mark(BY_HAND) {
        return Ok(());
    }
    let Err(error) = clear_node() else {
        return Ok(());
    };
    let labels = LABELS.map(|label| format!("{label}-")).join(" ");
    Err(Finding::error(
        format!(
            "the Node keeps prejoin's labels and its condition {CONDITION}: {}",
            error.finding.message
        ),
        format!("remove the labels with `kubectl label node NODE {labels}`, or replace the node"),
    ))
}
