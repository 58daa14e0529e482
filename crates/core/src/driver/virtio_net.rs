//! The network device of most hypervisors other than EC2's. The limits follow `virtnet_xdp_set`.

use super::rules::{DriverRules, GENERIC, number_after};
use super::xdp::{Cap, XdpLimits};
use crate::model::{IrqRole, Key, Release};

/// It keeps the interrupts of queues that are not in use, and XDP transmits on those.
pub(super) const RULES: DriverRules = DriverRules {
    xdp_limits: |_, platform, usage| {
        Some(XdpLimits::new(
            usage,
            Cap::one_page(platform),
            platform.kernel >= Release(6, 3, 0),
        ))
    },
    irq_key: |handler, _| match number_after("-input.", handler) {
        Some(queue) => Some(Key::Irq(queue, Some(IrqRole::Rx))),
        None => Some(Key::Irq(
            number_after("-output.", handler)?,
            Some(IrqRole::Tx),
        )),
    },
    // Under 64 for each of the 1024 queues that hypervisors give at most.
    most_counters: Some(1 << 16),
    ..GENERIC
};
