//! What the CNI must be told.

use std::fmt;

use crate::config::{Config, Rule};
use crate::driver::ena;
use crate::finding::Explain;
use crate::model::XdpMode;

/// What the VPC CNI and networkd set unless told otherwise.
const VPC_MTU: u32 = 9001;

/// The CNI sets the MTU too, and must be told the same value.
#[derive(Debug)]
pub struct CniAdvice {
    pub mtu: u32,
}

impl CniAdvice {
    /// With no interface to look at, for ENA on 4K pages. Whether `frags` lowers the MTU depends on the driver's release.
    pub fn for_config(config: &Config) -> Option<Self> {
        let derived = |rule: &Rule| (rule.xdp == Some(XdpMode::Native)).then_some(ena::MTU_ON_4K_PAGES);
        config
            .interfaces
            .iter()
            .filter_map(|rule| rule.mtu.as_ref().and_then(|mtu| mtu.bytes()).or(derived(rule)))
            .min()
            .and_then(Self::for_mtu)
    }

    pub fn for_mtu(mtu: u32) -> Option<Self> {
        (mtu < VPC_MTU).then_some(Self { mtu })
    }
}

impl fmt::Display for CniAdvice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the CNI must agree on MTU {}, or it will put the interfaces back to {VPC_MTU}", self.mtu)
    }
}

impl Explain for CniAdvice {
    fn fix(&self) -> String {
        format!("VPC CNI: set AWS_VPC_ENI_MTU={0} on aws-node. Cilium: set the Helm value MTU={0}", self.mtu)
    }
}
