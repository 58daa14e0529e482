//! All that is known of each driver. Nothing outside this module goes by a driver's name.

pub mod ena;
pub mod ena_model;
mod instance;
mod stacked;
mod veth;
mod virtio_net;
mod xdp;

pub use self::ena_model::EnaRelease;
pub use self::instance::{InstanceType, UnknownInstanceType};
pub use self::stacked::{Coupling, Follower, followers, may_follow};
pub use self::xdp::{Cap, Obstacle, XdpLimits};
use crate::finding::Finding;
use crate::model::{Check, Driver, Key, Kind, Link, Mac, ObservedLink, Platform, XdpUse};

pub const FIX_FOR_A_CRASH: &str = "use an AMI with ENA 2.13.1 or later";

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
    xdp_limits: fn(&Driver, Platform, XdpUse) -> Option<XdpLimits>,
    /// What stands in the way of an attach.
    pub xdp_obstacles: fn(&ObservedLink, XdpLimits) -> Vec<Obstacle>,
    /// Set where a ring must be a power of two, and any other size is rounded without a word.
    pub smallest_ring: Option<u32>,
    /// The key of the interrupt with this handler, given the number of queues. It goes by the end of the handler's
    /// name, since the start is the link's name at the time that it came up.
    pub irq_key: fn(&str, u32) -> Option<Key>,
    /// Whether only the queues in use, of a link that is up, have interrupts.
    pub frees_idle_irqs: bool,
    /// Whether it has the device counters of [`ena::Counter`].
    pub has_counters: bool,
    /// Ample room for `ethtool -S` with the most queues. Without it, no counter is read.
    pub most_counters: Option<usize>,
    /// Whether the counter of this name is one of what XDP programs did.
    pub counts_xdp: fn(&str) -> bool,
    /// Whether this release can crash the kernel when an XDP program transmits.
    crashes_on_xdp_tx: fn(&Driver) -> bool,
    /// What to try where frames that an XDP program transmits are lost.
    pub fix_for_lost_frames: &'static str,
    pub has_peer: bool,
    pub coupling: Option<Coupling>,
    /// Whether it takes its address from another link.
    borrows_mac: bool,
}

/// For a driver that is not known: the careful guess, and no ceilings.
const GENERIC: DriverRules = DriverRules {
    restarting: &[Kind::Queues, Kind::Rings, Kind::Program],
    reset_by_restart: &[Kind::Rss, Kind::Coalesce, Kind::Irq, Kind::Rps, Kind::Xps, Kind::FlowSteering],
    probe_restarts_queues: false,
    hazard: |_, _| None,
    xdp_limits: |_, _, _| None,
    xdp_obstacles: xdp::own_obstacles,
    smallest_ring: None,
    irq_key: |_, _| None,
    frees_idle_irqs: false,
    has_counters: false,
    most_counters: None,
    counts_xdp: |name| name.contains("xdp"),
    crashes_on_xdp_tx: |_| false,
    fix_for_lost_frames: "look for errors in `ethtool -S` and `dmesg`, and try a newer release of the driver",
    has_peer: false,
    coupling: None,
    borrows_mac: false,
};

pub fn of(driver: &Driver) -> DriverRules {
    match driver.name.as_str() {
        "ena" => ena::RULES,
        "virtio_net" => virtio_net::RULES,
        "veth" => veth::RULES,
        "netkit" => DriverRules { has_peer: true, ..GENERIC },
        other => stacked::rules(other),
    }
}

/// Whether the kind is set after everything that could undo it. networkd writes some sysctls at each reload.
pub fn is_set_last(driver: &Driver, kind: Kind) -> bool {
    kind == Kind::Sysctl || of(driver).reset_by_restart.contains(&kind)
}

/// The driver and its release, if they must not be put through this check.
pub fn known_to_crash(driver: &Driver, check: Check) -> Option<String> {
    let crashes = matches!(check, Check::Tx | Check::Redirect) && (of(driver).crashes_on_xdp_tx)(driver);
    crashes.then(|| format!("{} {}", driver.name, driver.version))
}

/// Whether it is the host's end of a pair that leads into a pod.
pub fn is_pod_link(link: &Link) -> bool {
    link.reaches_other_namespace && of(&link.driver).has_peer
}

/// As the VPC CNI, Cilium, Calico and the reference plugins name the host's end of a pod's link.
pub fn is_named_by_a_cni(link: &Link) -> bool {
    ["eni", "vlan", "lxc", "cali", "veth"].iter().any(|prefix| link.name.starts_with(prefix))
}

/// The address that tells the link from others when it returns from another namespace, perhaps with a new index.
pub fn own_mac(link: &Link) -> Option<Mac> {
    link.id.permanent_mac.or(link.mac.filter(|_| !of(&link.driver).borrows_mac))
}

fn number_after(marker: &str, handler: &str) -> Option<u32> {
    handler.rsplit_once(marker)?.1.parse().ok()
}
