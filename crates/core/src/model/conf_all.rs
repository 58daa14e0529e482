//! How the kernel combines an interface's sysctl with the same key under `conf.all`. It follows Linux 6.1's
//! `include/linux/inetdevice.h`, and the uses of `devconf_all` under `net/ipv6`.

use super::{Protocol, SysctlName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    Larger,
    Smaller,
    OnIfEither,
    OnIfBoth,
    /// That of `all`, unless it is zero.
    AllFirst,
    /// Of the IGMP versions that are forced.
    Older,
}

impl Combination {
    /// `None` where only the interface's own value counts.
    pub fn of(name: &SysctlName, forwards: bool) -> Option<Self> {
        use Protocol::{Ipv4, Ipv6};

        Some(match (name.protocol, name.word()) {
            (Ipv4, "rp_filter" | "arp_accept" | "arp_announce" | "arp_ignore" | "arp_notify")
            | (Ipv6, "accept_dad") => Self::Larger,
            (Ipv6, "accept_source_route" | "seg6_enabled" | "rpl_seg_enabled") => Self::Smaller,
            (Ipv4, "accept_redirects") if forwards => Self::OnIfBoth,
            (
                Ipv4,
                "accept_source_route" | "arp_evict_nocarrier" | "bc_forwarding" | "bootp_relay",
            )
            | (Ipv6, "ndisc_evict_nocarrier") => Self::OnIfBoth,
            (
                Ipv4,
                "accept_local"
                | "accept_redirects"
                | "arp_filter"
                | "disable_policy"
                | "disable_xfrm"
                | "drop_gratuitous_arp"
                | "drop_unicast_in_l2_multicast"
                | "ignore_routes_with_linkdown"
                | "log_martians"
                | "promote_secondaries"
                | "proxy_arp"
                | "proxy_arp_pvlan"
                | "route_localnet"
                | "secure_redirects"
                | "send_redirects"
                | "shared_media"
                | "src_valid_mark",
            )
            | (
                Ipv6,
                "disable_policy" | "enhanced_dad" | "ndisc_notify" | "optimistic_dad" | "proxy_ndp"
                | "use_optimistic",
            ) => Self::OnIfEither,
            (Ipv6, "force_mld_version" | "keep_addr_on_down") => Self::AllFirst,
            (Ipv4, "force_igmp_version") => Self::Older,
            _ => return None,
        })
    }

    /// Whether the kernel acts on something other than `own`.
    pub fn overrules(self, all: i32, own: i32) -> bool {
        match self {
            Self::Larger => all > own,
            Self::Smaller => all < own,
            Self::OnIfEither => all != 0 && own == 0,
            Self::OnIfBoth => all == 0 && own != 0,
            Self::AllFirst => all != 0 && all != own,
            Self::Older => matches!(all, 1 | 2) && (own == 0 || own > all),
        }
    }
}
