//! Shows the report on the Node, with kubelet's own credentials.
//!
//! The daemon has no network, so it only leaves a record. The publisher, in a unit of its own, carries that to the
//! API server. It also speaks for a daemon that has stopped, to the Node and in the metrics.

mod api_server;
mod follow;
mod hand_over;
mod node;
mod own_node;
mod pace;
mod stale_metrics;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{LABELS, Publication, Readiness};
use prejoin_core::plan::Audience;
use serde::Serialize;

pub use self::follow::{follow, note_kubelets_start};
pub use self::hand_over::{confirm, hand_over};
pub use self::node::CONDITION;
use self::node::NodeName;
use self::own_node::{BY_HAND, FOLLOWED, OwnNode, clear_node};
pub use self::own_node::{NodeChange, has_kubeconfig};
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
    let report = status(machine, None, Audience::Anyone)?;
    let publication = Publication::of(&report);
    let node = OwnNode::open()?;
    let mut findings = Vec::new();
    let Some(result) = node
        .update(Some(&publication), false, &mut findings)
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
        findings.push(Finding::warning(
            "there is no active config, or it says `publish: false`, so nothing keeps the Node up to date",
            "run `prejoin apply` with a config that leaves `publish` out",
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
