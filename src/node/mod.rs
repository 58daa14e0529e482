//! What each command does on a node: its boot, its hooks, its installation, and the report on it.

pub mod cni;
mod consent;
pub mod demo;
mod evidence;
pub mod gate;
mod hook_environment;
mod hooks;
pub mod install;
mod instance;
pub mod kubelet;
pub mod link_hooks;
mod meter;
mod primary;
pub mod probe;
pub mod publish;
pub mod status;
pub mod tune;

pub use self::consent::{Consent, is_serving};
pub use self::evidence::explain_this_node;
use crate::finding::{Explain, Finding};

/// Where the metrics are written unless the daemon is told otherwise.
pub const METRICS_FILE: &str = "/run/prejoin/metrics/prejoin.prom";

/// A command that did not get as far as its report.
#[derive(Debug)]
pub struct NodeError {
    pub finding: Box<Finding>,
    pub needs_consent: bool,
}

impl From<Finding> for NodeError {
    fn from(finding: Finding) -> Self {
        Self { finding: finding.into(), needs_consent: false }
    }
}

impl<E: Explain> From<E> for NodeError {
    fn from(error: E) -> Self {
        error.error().into()
    }
}
