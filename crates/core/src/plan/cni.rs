//! The MTU that the CNI must have: what the config needs, what aws-node may be told now, and whether it has it.

use std::fmt;

use super::possible_links::later_links;
use super::{LinkPlan, Observed};
use crate::config::Config;
use crate::config::setting::IPV6_MINIMUM;
use crate::driver::ena_model;
use crate::finding::{Explain, Finding, count, list};
use crate::model::{CniMode, ENI_MTU_VARIABLE, Key, ObservedLink, PodNetwork, VPC_MTU, Why};

/// By these words in the logs of the plugin and the daemon, `explain` knows what became of aws-node.
pub const TOLD: &str = "told aws-node MTU";
pub const FITS: &str = "aws-node has a fitting MTU";
pub const REFUSED: &str = "aws-node is being refused";

/// aws-node does not start with less, nor with less than IPv6's minimum in an IPv6 cluster.
const SMALLEST_FOR_AWS_NODE: u32 = 576;

/// What becomes of the CNI's MTU under a config that needs a lower one.
#[derive(Debug)]
pub struct CniAdvice {
    pub mode: CniMode,
    pub mtu: u32,
}

/// The smallest MTU that the config wants for an interface whose MTU the CNI sets, if that is below the CNI's own.
/// `observed` needs no reading but the MTU.
pub fn wanted_mtu(config: &Config, observed: &Observed, network: &PodNetwork) -> Option<u32> {
    let tells = config.cni() == CniMode::Tell;
    let used: Vec<_> = network.used_by_pods.iter().map(|link| link.id).collect();
    let mut links = observed.links.clone();
    links.retain(|each| used.contains(&each.link.id) || (tells && ena_model::is_ena(&each.link)));
    if tells {
        links.extend(later_links(config, &observed.links));
    }
    let wanted = links
        .iter()
        .filter_map(|link| largest_allowed(config, observed, link))
        .min()?;
    let smallest = if links.iter().any(uses_ipv6) {
        IPV6_MINIMUM
    } else {
        SMALLEST_FOR_AWS_NODE
    };
    if wanted < VPC_MTU {
        Some(wanted.max(smallest))
    } else {
        None
    }
}

fn largest_allowed(config: &Config, observed: &Observed, link: &ObservedLink) -> Option<u32> {
    let plan = LinkPlan::of(config, observed, link, &[])?;
    let target = plan.mtu_target()?;
    match target.why {
        Why::XdpCeiling(_, ceiling) => Some(ceiling),
        _ => target.value.number(),
    }
}

fn uses_ipv6(link: &ObservedLink) -> bool {
    link.reading(&Key::Mtu)
        .is_some_and(|reading| *reading.range().start() == IPV6_MINIMUM)
}

/// aws-node sets every interface to its MTU as it starts, so it is told no less than running pods use of them now.
pub fn mtu_to_tell(wanted: u32, network: &PodNetwork) -> u32 {
    let of_pods = network.largest_pod_mtu().unwrap_or(0);
    // Routes are no guide here: they are gone for a moment while networkd reloads.
    let up = network.open_to_pods.iter().filter(|link| link.is_up());
    wanted.max(of_pods.min(up.map(|link| link.mtu).max().unwrap_or(0)))
}

pub fn pods_cut_off(mode: CniMode, network: &PodNetwork) -> Option<Finding> {
    let mtu = network.used_by_pods.iter().map(|link| link.mtu).min()?;
    let largest = network.largest_pod_mtu().filter(|largest| *largest > mtu)?;
    let pods = network.pods.iter().filter(|pod| pod.mtu > mtu).count();
    let smaller = network
        .used_by_pods
        .iter()
        .filter(|link| link.mtu < largest);
    let message = format!(
        "the MTU of {} is up to {largest}, above that of {}, so large packets to them are lost",
        count(pods, "running pod"),
        list(smaller.map(|link| format!("{} ({})", link.name, link.mtu))),
    );
    Some(Finding::error(message, remedy(mode, mtu)))
}

pub fn cni_mtu_differs(mode: CniMode, wanted: u32, network: &PodNetwork) -> Option<Finding> {
    let mtus = network.aws_node.as_ref()?.mtus;
    // A program caps the MTU, and aws-node exits when the kernel refuses its own.
    let capped = network
        .used_by_pods
        .iter()
        .find(|link| link.native_program().is_some());
    let message = match (mtus, capped) {
        (Some(mtus), _) if mtus.largest() <= wanted => return None,
        (Some(mtus), Some(link)) if link.mtu < mtus.eni_mtu => {
            format!(
                "{REFUSED} MTU {} on {}, which runs an XDP program at {}",
                mtus.eni_mtu, link.name, link.mtu
            )
        }
        (Some(mtus), _) => format!(
            "aws-node has MTU {}, and the config needs {wanted}",
            mtus.largest()
        ),
        (None, Some(link)) => {
            format!(
                "most likely {REFUSED} its MTU: it has exited, and {} runs an XDP program",
                link.name
            )
        }
        (None, None) => return None,
    };
    Some(Finding::error(message, remedy(mode, wanted)))
}

/// For a node whose CNI has started with a larger MTU. The order matters: see [`mtu_to_tell`].
pub fn remedy(mode: CniMode, mtu: u32) -> String {
    let restart = "replace the node; or drain it, run `prejoin apply --allow-disruption`, and restart the CNI's pod \
                   here and then the other pods";
    match mode {
        CniMode::Tell => {
            format!("{restart}. A CNI other than the VPC CNI must first be given MTU {mtu}")
        }
        CniMode::Leave => format!(
            "remove `cni: leave`, or set {ENI_MTU_VARIABLE}={mtu} on aws-node. Then {restart}"
        ),
    }
}

impl CniAdvice {
    pub fn for_mtu(config: &Config, mtu: u32) -> Option<Self> {
        if mtu < VPC_MTU {
            Some(Self {
                mode: config.cni(),
                mtu,
            })
        } else {
            None
        }
    }
}

impl fmt::Display for CniAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mtu = self.mtu;
        match self.mode {
            CniMode::Tell => {
                write!(
                    f,
                    "prejoin gives the VPC CNI MTU {mtu} on this node alone, so its pods get that too"
                )
            }
            CniMode::Leave => {
                write!(
                    f,
                    "the CNI must agree on MTU {mtu}: the VPC CNI otherwise sets {VPC_MTU} on interfaces and pods"
                )
            }
        }
    }
}

impl Explain for CniAdvice {
    fn fix(&self) -> String {
        match self.mode {
            CniMode::Tell => {
                "nothing, with containerd 2 (EKS AMIs since v20250915); `cni: leave` turns this off"
                    .into()
            }
            CniMode::Leave => format!(
                "VPC CNI: remove `cni: leave`, or set {ENI_MTU_VARIABLE}={0} on aws-node, which changes every node. \
                 Cilium: leave the Helm value MTU unset, or set MTU={0}",
                self.mtu
            ),
        }
    }
}
