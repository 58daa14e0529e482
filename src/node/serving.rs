//! A node is *serving* from kubelet's first start until reboot. Disturbing it then needs consent.

use std::path::Path;

use super::systemd::{KUBELET, Systemd};
use crate::finding::{Explain, list};
use crate::store::Store;

/// Made by nodeadm-run's drop-in.
const MARKER: &str = "serving";
/// Made by kubelet, and still there when systemd has forgotten a kubelet that was stopped.
const POD_CGROUP: &str = "/sys/fs/cgroup/kubepods.slice";
/// To go by when systemd does not answer.
const KUBELET_INVOCATION: &str = "/run/systemd/units/invocation:kubelet.service";

/// Whether the operator has passed `--allow-disruption`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Consent(pub bool);

/// What would be disturbed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("this node is serving, and its pods could be disturbed by {}", list(.0))]
pub struct NeedsConsent(Vec<String>);

pub fn is_serving(store: &Store) -> bool {
    let kubelet_has_started = |systemd: Systemd| {
        let is_running = || Path::new(KUBELET_INVOCATION).is_symlink();
        Path::new(POD_CGROUP).exists() || systemd.unit(KUBELET).map_or_else(|_| is_running(), |unit| unit.has_started)
    };
    store.path(MARKER).exists() || Systemd::here().is_some_and(kubelet_has_started)
}

impl Consent {
    pub fn check(self, store: &Store, mut disruptions: Vec<String>) -> Result<(), NeedsConsent> {
        disruptions.dedup();
        if self.0 || disruptions.is_empty() || !is_serving(store) { Ok(()) } else { Err(NeedsConsent(disruptions)) }
    }
}

impl Explain for NeedsConsent {
    fn fix(&self) -> String {
        "drain the node if a short interruption matters, then pass --allow-disruption".to_owned()
    }
}
