//! What each command does on a node: its boot, its hooks, its installation, and the report on it.

pub mod cluster;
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
use prejoin_core::finding::Finding;

/// Where the metrics are written unless the daemon is told otherwise.
pub const METRICS_FILE: &str = "/run/prejoin/metrics/prejoin.prom";

/// A command that did not get as far as its report.
#[derive(Debug)]
pub struct NodeError {
    pub finding: Box<Finding>,
    pub needs_consent: bool,
}

impl<E: Into<Finding>> From<E> for NodeError {
    fn from(error: E) -> Self {
        Self { finding: Box::new(error.into()), needs_consent: false }
    }
}
