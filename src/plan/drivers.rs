//! What each driver demands before it takes an XDP program in driver mode.
//!
//! The rules follow `ena_xdp_set`, `virtnet_xdp_set` and `veth_xdp_set`. They only pick values:
//! the probe is the judge, and a driver that is not here gets no ceilings.

use crate::config::XdpMode;
use crate::link::{Driver, Platform, Release};

/// `XDP_PACKET_HEADROOM`, `skb_shared_info` with 17 frags, and the Ethernet header.
const BUFFER_OVERHEAD: u32 = 256 + 320 + 14;
const VLAN_TAG: u32 = 4;
const FCS: u32 = 4;
/// The device cannot fill a larger buffer.
const ENA_LARGEST_PAGE: u32 = 16384;
pub const ENA_CEILING: u32 = ena_ceiling(4096);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct XdpLimits {
    pub mode: XdpMode,
    pub mtu: Option<Cap>,
    /// Whether XDP takes a TX queue of its own for each queue in use.
    doubles_queues: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cap {
    /// What prejoin picks.
    pub ceiling: u32,
    /// What the driver would still take.
    pub limit: u32,
}

struct DriverRule {
    mtu: Cap,
    takes_frags: bool,
    doubles_queues: bool,
}

impl XdpLimits {
    pub fn of(driver: &Driver, platform: Platform, mode: XdpMode) -> Option<Self> {
        let one_page = Cap::exactly(platform.page_size - BUFFER_OVERHEAD);
        let rule = match driver.name.as_str() {
            "ena" => ena(&driver.version, platform),
            "virtio_net" => {
                DriverRule { mtu: one_page, takes_frags: platform.kernel >= Release(6, 3, 0), doubles_queues: false }
            }
            // The kernel weighs the peer's MTU, but the two ends of a pair want the same one.
            "veth" => DriverRule { mtu: one_page, takes_frags: true, doubles_queues: false },
            _ => return None,
        };
        // A driver without multi-buffer support still takes a frags program, under its usual limit.
        let any_mtu = mode == XdpMode::Frags && rule.takes_frags;
        Some(Self { mode, mtu: (!any_mtu).then_some(rule.mtu), doubles_queues: rule.doubles_queues })
    }

    pub fn combined_queues(self, card_maximum: u32) -> Option<Cap> {
        self.doubles_queues.then_some(Cap::exactly(card_maximum / 2))
    }
}

impl Cap {
    fn exactly(limit: u32) -> Self {
        Self { ceiling: limit, limit }
    }
}

/// The same on every release, so that a mixed fleet agrees on one MTU.
const fn ena_ceiling(buffer: u32) -> u32 {
    buffer - BUFFER_OVERHEAD - VLAN_TAG - FCS
}

fn ena(version: &str, platform: Platform) -> DriverRule {
    // AWS's own releases end in `g`. The in-tree driver reports the kernel's release, and is the strictest.
    let is_aws =
        version.strip_suffix('g').is_some_and(|numbers| numbers.split('.').all(|number| number.parse::<u32>().is_ok()));
    let since = |release| is_aws && Release::parse(version) >= release;
    let ceiling = ena_ceiling(platform.page_size.min(ENA_LARGEST_PAGE));
    DriverRule {
        mtu: Cap { ceiling, limit: if since(Release(2, 13, 3)) { ceiling + FCS } else { ceiling } },
        takes_frags: since(Release(2, 14, 0)),
        doubles_queues: !since(Release(2, 17, 0)),
    }
}
