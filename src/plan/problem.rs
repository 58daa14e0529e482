//! What the planner has to say about rules and links, as opposed to single values.

use std::fmt;

use super::drivers::ENA_CEILING;
use crate::config::{Config, Rule, XdpMode};
use crate::finding::{Explain, list};
use crate::link::{Link, Program};

/// What the VPC CNI and networkd set unless told otherwise.
const VPC_MTU: u32 = 9001;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    #[error("no link matches {selector}; the links here are {links}")]
    NoMatch { selector: String, links: String },
    #[error("the rule for {selector} governs nothing now: earlier rules take every link that it matches")]
    Shadowed { selector: String },
    #[error("{link} runs XDP {program} in {} mode, and the kernel allows none in driver mode beside it", program.mode)]
    Occupied { link: String, program: Program },
    #[error("networkd has one file, {file}, for links that want different MTUs: {wishes}")]
    SharedNetworkFile { file: String, wishes: String },
}

impl Problem {
    pub fn no_match<'a>(selector: String, links: impl Iterator<Item = &'a Link>) -> Self {
        let mut links: Vec<_> = links.collect();
        links.sort_by_key(|link| !link.hardware);
        Self::NoMatch { selector, links: list(links) }
    }
}

impl Explain for Problem {
    fn fix(&self) -> String {
        match self {
            Self::NoMatch { .. } => "correct the `match`, or set `required: false` if such a link may be absent",
            Self::SharedNetworkFile { .. } => "give them all one MTU, or give each a .network file of its own",
            Self::Shadowed { .. } => "if it is meant for these links, move it up",
            Self::Occupied { .. } => {
                "have its owner detach it, or attach it in driver mode; prejoin never displaces a program"
            }
        }
        .to_owned()
    }
}

/// The CNI sets the MTU too, and must be told the same value.
#[derive(Debug)]
pub struct CniAdvice {
    pub mtu: u32,
}

impl CniAdvice {
    /// With no card to look at, for ENA on 4K pages. Whether `frags` lowers the MTU depends on the driver's release.
    pub fn for_config(config: &Config) -> Option<Self> {
        let derived = |rule: &Rule| (rule.xdp == Some(XdpMode::Native)).then_some(ENA_CEILING);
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
        write!(f, "the CNI must agree on MTU {}, or it will put the cards back to {VPC_MTU}", self.mtu)
    }
}

impl Explain for CniAdvice {
    fn fix(&self) -> String {
        format!("VPC CNI: set AWS_VPC_ENI_MTU={0} on aws-node. Cilium: set the Helm value MTU={0}", self.mtu)
    }
}
