//! Why a command did not get as far as its report.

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
