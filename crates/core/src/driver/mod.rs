//! All that is known of each driver. Nothing outside this module goes by a driver's name.

pub mod ena;
pub mod ena_model;
mod instance;
mod rules;
mod stacked;
mod veth;
mod virtio_net;
mod xdp;

pub use self::ena_model::EnaRelease;
pub use self::instance::{InstanceType, UnknownInstanceType};
pub use self::rules::DriverRules;
use self::rules::GENERIC;
pub use self::stacked::{Follower, followers, may_follow};
pub use self::xdp::{Cap, Obstacle, XdpLimits};
use crate::model::{Check, Driver, Kind, Link, Mac, Platform, XdpUse};

pub const FIX_FOR_A_CRASH: &str = "use an AMI with ENA 2.13.1 or later";

pub fn of(driver: &Driver) -> DriverRules {
    match driver.name.as_str() {
        "ena" => ena::RULES,
        "virtio_net" => virtio_net::RULES,
        "veth" => veth::RULES,
        "netkit" => DriverRules {
            has_peer: true,
            ..GENERIC
        },
        _ => GENERIC,
    }
}

/// Whether the kind is set after everything that could undo it. networkd writes some sysctls at each reload.
pub fn is_set_last(driver: &Driver, kind: Kind) -> bool {
    kind == Kind::Sysctl || of(driver).reset_by_restart.contains(&kind)
}

/// The driver and its release, if they must not be put through this check.
pub fn known_to_crash(driver: &Driver, check: Check) -> Option<String> {
    let crashes =
        matches!(check, Check::Tx | Check::Redirect) && (of(driver).crashes_on_xdp_tx)(driver);
    if crashes {
        Some(format!("{} {}", driver.name, driver.version))
    } else {
        None
    }
}

/// Whether it is the host's end of a pair that leads into a pod.
pub fn is_pod_link(link: &Link) -> bool {
    link.reaches_other_namespace && of(&link.driver).has_peer
}

/// As the VPC CNI, Cilium, Calico and the reference plugins name the host's end of a pod's link.
pub fn is_named_by_a_cni(link: &Link) -> bool {
    ["eni", "vlan", "lxc", "cali", "veth"]
        .iter()
        .any(|prefix| link.name.starts_with(prefix))
}

/// The address that tells the link from others when it returns from another namespace, perhaps with a new index.
pub fn own_mac(link: &Link) -> Option<Mac> {
    link.id
        .permanent_mac
        .or(link.mac.filter(|_| !stacked::borrows_mac(link)))
}

impl XdpLimits {
    pub fn of(driver: &Driver, platform: Platform, usage: XdpUse) -> Option<Self> {
        (of(driver).xdp_limits)(driver, platform, usage)
    }
}
