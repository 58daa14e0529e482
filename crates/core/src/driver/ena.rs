//! AWS's Elastic Network Adapter, with the driver in Linux's tree or with one of AWS's own releases.

use super::rules::{DriverRules, GENERIC, number_after};
use super::xdp::{BUFFER_OVERHEAD, Cap, XdpLimits};
use crate::finding::Finding;
use crate::model::{AdminState, Driver, IrqRole, Key, Kind, Link, Platform, Release, XdpUse};

const VLAN_TAG: u32 = 4;
const FCS: u32 = 4;
/// The device cannot fill a larger buffer.
const LARGEST_PAGE: u32 = 16384;
/// The counter of the times that the link has been brought up.
pub const STARTS: &str = "interface_up";

/// An MTU change is one admin command, and the queues keep running. Linux 6.12's `ena_up` turns `adaptive-rx` on,
/// so a restart does reset coalescing.
pub(super) const RULES: DriverRules = DriverRules {
    probe_restarts_queues: true,
    hazard,
    xdp_limits: |driver, platform, usage| Some(xdp_limits(driver, platform, usage)),
    smallest_ring: Some(256),
    // With XDP attached, ring `queues + n` transmits for queue `n`, and belongs on its CPU.
    irq_key: |handler, queues| {
        let ring = number_after("-Tx-Rx-", handler)?;
        Some(
            ring.checked_sub(queues)
                .map_or(Key::Irq(ring, None), |queue| {
                    Key::Irq(queue, Some(IrqRole::Xdp))
                }),
        )
    },
    frees_idle_irqs: true,
    has_counters: true,
    // Twice what its 128 queues can have.
    most_counters: Some(1 << 14),
    // AWS's commit 3575da0 brought a double completion of NAPI, and 2.13.1 fixed it.
    crashes_on_xdp_tx: |driver| aws_release(driver) == Some(Release(2, 13, 0)),
    ..GENERIC
};

/// What one of `ethtool -S`'s counters says of the device's health.
#[derive(Clone, Copy, Debug)]
pub enum Counter<'a> {
    AllowanceExceeded(&'a str),
    ConnectionsAvailable,
    Resets,
    Fault,
    Other,
}

impl<'a> Counter<'a> {
    pub fn named(name: &'a str) -> Option<Self> {
        match (name, name.strip_suffix("_allowance_exceeded")) {
            (_, Some(allowance)) => Some(Self::AllowanceExceeded(allowance)),
            ("conntrack_allowance_available", _) => Some(Self::ConnectionsAvailable),
            ("total_resets", _) => Some(Self::Resets),
            ("reset_fail" | "tx_timeout" | "wd_expired", _) => Some(Self::Fault),
            _ if name.contains("allowance") || name.contains("reset") => Some(Self::Other),
            _ => None,
        }
    }
}

/// The same on every release, so that a mixed fleet agrees on one MTU.
const fn mtu_ceiling(buffer: u32) -> u32 {
    buffer - BUFFER_OVERHEAD - VLAN_TAG - FCS
}

/// AWS's own releases end in `g`. The in-tree driver reports the kernel's release.
fn aws_release(Driver { version, .. }: &Driver) -> Option<Release> {
    let numbers = version.strip_suffix('g')?;
    if numbers
        .split('.')
        .all(|number| number.parse::<u32>().is_ok())
    {
        Some(Release::parse(numbers))
    } else {
        None
    }
}

/// Follows `ena_xdp_set`. The in-tree driver is the strictest.
fn xdp_limits(driver: &Driver, platform: Platform, usage: XdpUse) -> XdpLimits {
    // The in-tree driver counts as older than any of AWS's.
    let release = aws_release(driver).unwrap_or_default();
    let ceiling = mtu_ceiling(platform.page_size.min(LARGEST_PAGE));
    let mtu = Cap {
        ceiling,
        limit: if release >= Release(2, 13, 3) {
            ceiling + FCS
        } else {
            ceiling
        },
    };
    XdpLimits {
        doubles_queues: release < Release(2, 17, 0),
        ..XdpLimits::new(usage, mtu, release >= Release(2, 14, 0))
    }
}

/// A channel change frees the RSS table, and only the next `ena_up` makes another. Anyone who
/// reads RSS in between oopses the kernel, as does a second change once a table has been set.
fn hazard(Link { name, state, .. }: &Link, kind: Kind) -> Option<Finding> {
    if kind != Kind::Queues || *state != AdminState::Down {
        return None;
    }
    let message = format!(
        "{name} is down after having been up, and changing its queues in that state can crash the ena driver"
    );
    Some(Finding::error(
        message,
        format!("bring it up with `ip link set {name} up`, and run prejoin again"),
    ))
}
