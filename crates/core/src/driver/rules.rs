//! What there is to know of a driver.

use super::xdp::{Obstacle, XdpLimits, own_obstacles};
use crate::finding::Finding;
use crate::model::{Driver, Key, Kind, Link, ObservedLink, Platform, XdpUse};

#[expect(clippy::struct_excessive_bools, reason = "a table of unrelated facts")]
pub struct DriverRules {
    /// The kinds whose change makes the driver tear down its queues and build them again.
    pub restarting: &'static [Kind],
    /// The kinds that such a restart can reset, or give other keys. They are set last, after the probe.
    pub reset_by_restart: &'static [Kind],
    pub probe_restarts_queues: bool,
    /// Why no write of this kind, not even an undo, may be tried on the link now.
    pub hazard: fn(&Link, Kind) -> Option<Finding>,
    /// These only pick values: the probe is the judge.
    pub(super) xdp_limits: fn(&Driver, Platform, XdpUse) -> Option<XdpLimits>,
    /// What stands in the way of an attach.
    pub xdp_obstacles: fn(&ObservedLink, XdpLimits) -> Vec<Obstacle>,
    /// Set where a ring must be a power of two, and any other size is rounded without a word.
    pub smallest_ring: Option<u32>,
    /// The key of the interrupt with this handler, given the number of queues. It goes by the end of the handler's
    /// name, since the start is the link's name at the time that it came up.
    pub irq_key: fn(&str, u32) -> Option<Key>,
    /// Whether only the queues in use, of a link that is up, have interrupts.
    pub frees_idle_irqs: bool,
    /// Whether it has the device counters of [`super::ena::Counter`].
    pub has_counters: bool,
    /// Ample room for `ethtool -S` with the most queues. Without it, no counter is read.
    pub most_counters: Option<usize>,
    /// Whether the counter of this name is one of what XDP programs did.
    pub counts_xdp: fn(&str) -> bool,
    /// Whether this release can crash the kernel when an XDP program transmits.
    pub(super) crashes_on_xdp_tx: fn(&Driver) -> bool,
    /// What to try where frames that an XDP program transmits are lost.
    pub fix_for_lost_frames: &'static str,
    pub has_peer: bool,
}

/// For a driver that is not known: the careful guess, and no ceilings.
pub(super) const GENERIC: DriverRules = DriverRules {
    restarting: &[Kind::Queues, Kind::Rings, Kind::Program],
    reset_by_restart: &[
        Kind::Rss,
        Kind::Coalesce,
        Kind::Irq,
        Kind::Rps,
        Kind::Xps,
        Kind::FlowSteering,
    ],
    probe_restarts_queues: false,
    hazard: |_, _| None,
    xdp_limits: |_, _, _| None,
    xdp_obstacles: own_obstacles,
    smallest_ring: None,
    irq_key: |_, _| None,
    frees_idle_irqs: false,
    has_counters: false,
    most_counters: None,
    counts_xdp: |name| name.contains("xdp"),
    crashes_on_xdp_tx: |_| false,
    fix_for_lost_frames: "look for errors in `ethtool -S` and `dmesg`, and try a newer release of the driver",
    has_peer: false,
};

pub(super) fn number_after(marker: &str, handler: &str) -> Option<u32> {
    handler.rsplit_once(marker)?.1.parse().ok()
}
