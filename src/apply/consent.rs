//! A node is *serving* from kubelet's first start until reboot. Disturbing it then needs consent.

use std::cell::OnceCell;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, list};
use prejoin_core::plan::Disruption;

use super::error::NodeError;
use super::host::Host;
use crate::system::{KUBELET, Systemd};

/// Made by nodeadm-run's drop-in.
const MARKER: &str = "serving";
/// Made by kubelet, and still there when systemd has forgotten a kubelet that was stopped.
const POD_CGROUP: &str = "/sys/fs/cgroup/kubepods.slice";
/// To go by when systemd does not answer.
const KUBELET_INVOCATION: &str = "/run/systemd/units/invocation:kubelet.service";
const TIME_TO_ASK: Duration = Duration::from_secs(5);

/// Asks once whether the node is serving, and holds to that answer for the rest of the command.
#[derive(Debug, Default)]
pub struct Consent {
    /// Whether the operator has passed `--allow-disruption`.
    is_given: bool,
    is_serving: OnceCell<bool>,
}

pub fn is_serving(host: &dyn Host) -> bool {
    Consent::default().is_serving(host, Deadline::after(TIME_TO_ASK))
}

impl Consent {
    pub fn new(is_given: bool) -> Self {
        Self { is_given, ..Self::default() }
    }

    pub fn is_serving(&self, host: &dyn Host, deadline: Deadline) -> bool {
        let kubelet_has_started = |systemd: Systemd<'_>| {
            let unit = || systemd.until(deadline.within(TIME_TO_ASK)).unit(KUBELET);
            host.exists(POD_CGROUP) || unit().map_or_else(|_| host.exists(KUBELET_INVOCATION), |unit| unit.has_started)
        };
        *self.is_serving.get_or_init(|| {
            host.store().read_plain(MARKER).is_some() || Systemd::of(host).is_some_and(kubelet_has_started)
        })
    }

    pub fn may_disturb(&self, host: &dyn Host) -> bool {
        self.is_given || !self.is_serving(host, Deadline::after(TIME_TO_ASK))
    }

    pub fn check(&self, host: &dyn Host, disruptions: &[Disruption]) -> Result<(), NodeError> {
        tracing::debug!("what would disturb a serving node: {}", list(disruptions));
        if disruptions.is_empty() || self.may_disturb(host) {
            return Ok(());
        }
        let message = format!(
            "this node is serving (kubelet has started), and its pods could be disturbed by {}",
            list(disruptions)
        );
        let fix = "drain the node if a short interruption matters, then pass --allow-disruption";
        Err(NodeError { finding: Finding::error(message, fix).into(), needs_consent: true })
    }
}
