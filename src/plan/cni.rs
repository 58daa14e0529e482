//! What the CNI must be told, and whether it has been.

use std::fmt;

use crate::driver;
use crate::finding::{Explain, Finding, count, list};
use crate::model::Link;

/// What the VPC CNI and networkd set unless told otherwise.
const VPC_MTU: u32 = 9001;

/// The CNI sets the MTU too, and must be told the same value.
#[derive(Debug)]
pub struct CniAdvice {
    pub mtu: u32,
}

impl CniAdvice {
    pub fn for_mtu(mtu: u32) -> Option<Self> {
        (mtu < VPC_MTU).then_some(Self { mtu })
    }
}

impl fmt::Display for CniAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the CNI must agree on MTU {}: the VPC CNI otherwise sets {VPC_MTU} on interfaces and pods", self.mtu)
    }
}

impl Explain for CniAdvice {
    fn fix(&self) -> String {
        format!(
            "VPC CNI: set AWS_VPC_ENI_MTU={0} on aws-node, which lowers the interfaces of every node at once, and \
             restart the running pods. Cilium: leave the Helm value MTU unset, or set MTU={0}",
            self.mtu
        )
    }
}

/// A warning if running pods have a larger MTU than an interface. An interface that is down carries nothing.
pub fn pods_above(links: &[Link], is_managed: impl Fn(&Link) -> bool) -> Option<Finding> {
    let (interfaces, others): (Vec<_>, Vec<_>) = links.iter().partition(|link| link.hardware || is_managed(link));
    let mtu = interfaces.iter().filter(|link| link.is_up()).map(|link| link.mtu).min()?;
    let pods: Vec<_> = others.into_iter().filter(|link| driver::is_pod_link(link) && link.mtu > mtu).collect();
    let largest = pods.iter().map(|pod| pod.mtu).max()?;
    let smaller = interfaces.iter().filter(|link| link.is_up() && link.mtu < largest);
    let message = format!(
        "the MTU of {} is up to {largest}, above that of {}, so their largest packets may be dropped",
        count(pods.len(), "pod interface"),
        list(smaller.map(|link| format!("{} ({})", link.name, link.mtu))),
    );
    let fix = format!(
        "give the CNI MTU {mtu}, and then restart those pods. VPC CNI: AWS_VPC_ENI_MTU={mtu} on aws-node, and no \
         larger POD_MTU. Cilium: the Helm value MTU={mtu}, or none"
    );
    Some(Finding::warning(message, fix))
}
