//! A node is *serving* from kubelet's first start until reboot. Disturbing it then needs consent.

use std::cell::OnceCell;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, list};
use prejoin_core::plan::Disruption;

use crate::state::{SERVING, State};
use crate::system::{KUBELET, Systemd, exists};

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

/// Why work that could disturb a node did not begin.
#[derive(Debug)]
pub enum NotBegun {
    NeedsConsent(Finding),
    Failed(Finding),
}

pub fn is_serving(state: &State) -> bool {
    Consent::default().is_serving(state, Deadline::after(TIME_TO_ASK))
}

impl Consent {
    pub fn new(is_given: bool) -> Self {
        Self {
            is_given,
            ..Self::default()
        }
    }

    pub fn is_serving(&self, state: &State, deadline: Deadline) -> bool {
        *self
            .is_serving
            .get_or_init(|| state.has_mark(SERVING) || has_kubelet_started(deadline))
    }

    pub fn may_disturb(&self, state: &State) -> bool {
        self.is_given || !self.is_serving(state, Deadline::after(TIME_TO_ASK))
    }

    pub fn check(&self, state: &State, disruptions: &[Disruption]) -> Result<(), NotBegun> {
        let what = list(disruptions);
        tracing::debug!("what would disturb a serving node: {what}");
        if disruptions.is_empty() || self.may_disturb(state) {
            return Ok(());
        }
        Err(NotBegun::NeedsConsent(Finding::error(
            format!(
                "this node is serving (kubelet has started), and its pods could be disturbed by {what}"
            ),
            "drain the node if a short interruption matters, then pass --allow-disruption",
        )))
    }
}

fn has_kubelet_started(deadline: Deadline) -> bool {
    let Some(systemd) = Systemd::find() else {
        return false;
    };
    if exists(POD_CGROUP) {
        return true;
    }
    match systemd.until(deadline.within(TIME_TO_ASK)).unit(KUBELET) {
        Ok(unit) => unit.has_started,
        Err(_) => exists(KUBELET_INVOCATION),
    }
}

impl<E: Into<Finding>> From<E> for NotBegun {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
