//! What a setting resolves to on one card, and the arithmetic that settings share.

use std::fmt;

use serde::Serialize;

use super::{Reading, Readings, Value};
use crate::config::{Amount, XdpMode};
use crate::finding::{Explain, list};
use crate::link::Link;
use crate::plan::drivers::{Cap, XdpLimits};

pub type Resolved = Vec<Result<Target, Refusal>>;

/// All that a setting may know when it resolves.
#[derive(Debug)]
pub struct Context<'a> {
    pub link: &'a Link,
    /// The readings of this kind.
    pub readings: &'a Readings,
    /// Set where the rule asks for XDP and the driver is in the table.
    pub xdp: Option<XdpLimits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Target {
    pub setting: String,
    pub value: Value,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Configured,
    CardMaximum,
    HalfOf(u32),
    /// The config says `max`, and XDP allows less than the card.
    XdpMaximum(XdpMode),
    /// The config gives no value, and any up to this one will do.
    XdpCeiling(XdpMode, u32),
    Original,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{link} has no {setting}")]
    Unsupported { link: String, setting: String, supported: Vec<String> },
    #[error("{setting} cannot be {wanted} on {link}, which takes {min} to {max}")]
    OutOfRange { link: String, setting: String, wanted: u32, min: u32, max: u32 },
    #[error("{link} cannot run {mode} XDP with {setting} {wanted}: the limit is {}", cap.limit)]
    ContradictsXdp { link: String, setting: String, wanted: u32, mode: XdpMode, cap: Cap },
    #[error(
        "{link} cannot run XDP in driver mode: it has one queue, and before release 2.17 its driver needs a second for XDP"
    )]
    SingleQueue { link: String },
    #[error("mtu {wanted} would make the kernel delete the IPv6 addresses and routes of {link}")]
    BelowIpv6 { link: String, wanted: u32 },
    #[error("{link} is down after having been up, and changing its queues in that state can crash the ena driver")]
    DownEna { link: String },
}

impl Context<'_> {
    pub fn reading(&self, setting: &str) -> Result<&Reading, Refusal> {
        self.readings.get(setting).ok_or_else(|| Refusal::Unsupported {
            link: self.link.name.clone(),
            setting: setting.to_owned(),
            supported: self.readings.keys().cloned().collect(),
        })
    }

    /// Resolves an amount that the config gives, within the card's limits and XDP's `cap`.
    pub fn amount(&self, setting: &str, amount: Amount, cap: Option<Cap>) -> Result<Target, Refusal> {
        let reading = self.reading(setting)?;
        let (min, max) = reading.allowed.clone().into_inner();
        let xdp = self.xdp.map(|limits| limits.mode).zip(cap);
        let (wanted, why) = match (amount, xdp) {
            (Amount::Exactly(number), _) => (number, Why::Configured),
            (Amount::Half, _) => ((max / 2).max(1), Why::HalfOf(max)),
            (Amount::Max, Some((mode, cap))) if cap.ceiling < max => (cap.ceiling, Why::XdpMaximum(mode)),
            (Amount::Max, _) => (max, Why::CardMaximum),
        };
        let (link, setting) = (self.link.name.clone(), setting.to_owned());
        match xdp {
            Some((mode, cap)) if wanted > cap.limit && cap.limit <= max => {
                Err(Refusal::ContradictsXdp { link, setting, wanted, mode, cap })
            }
            _ if !reading.allowed.contains(&wanted) => Err(Refusal::OutOfRange { link, setting, wanted, min, max }),
            _ => Ok(Target { setting, value: Value::Number(wanted), why }),
        }
    }

    /// Resolves a value that the config leaves to `xdp`: it is lowered only if above the ceiling.
    pub fn at_most(&self, setting: &str, cap: Cap) -> Option<Target> {
        let present = self.readings.get(setting)?.value.number()?;
        Some(Target {
            setting: setting.to_owned(),
            value: Value::Number(present.min(cap.ceiling)),
            why: Why::XdpCeiling(self.xdp?.mode, cap.ceiling),
        })
    }
}

impl Refusal {
    /// Whether a probe would only be refused as well.
    pub fn rules_out_xdp(&self) -> bool {
        matches!(self, Self::ContradictsXdp { .. } | Self::SingleQueue { .. } | Self::DownEna { .. })
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Configured => f.write_str("as configured"),
            Self::CardMaximum => f.write_str("the card's maximum"),
            Self::HalfOf(max) => write!(f, "half of the card's {max}"),
            Self::XdpMaximum(mode) => write!(f, "the most that {mode} XDP allows"),
            Self::XdpCeiling(mode, ceiling) => write!(f, "{mode} XDP allows up to {ceiling}"),
            Self::Original => f.write_str("as it was before prejoin"),
        }
    }
}

impl Serialize for Why {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Explain for Refusal {
    fn fix(&self) -> String {
        match self {
            Self::Unsupported { supported, .. } if supported.is_empty() => {
                "remove it, or give this link a rule of its own: its driver has no setting of that kind".to_owned()
            }
            Self::Unsupported { supported, .. } => format!("use what the card has: {}", list(supported)),
            Self::OutOfRange { min, max, .. } => format!("give a value from {min} to {max}"),
            Self::ContradictsXdp { setting, cap, .. } if setting == super::mtu::MTU => {
                format!("remove `mtu` to get {0}, and set AWS_VPC_ENI_MTU={0} on the VPC CNI", cap.ceiling)
            }
            Self::ContradictsXdp { setting, cap, .. } => format!("remove `{setting}` to get {}", cap.ceiling),
            Self::SingleQueue { .. } => {
                "use an instance type with two or more queues or an AMI with ENA 2.17, or set `required: false`"
                    .to_owned()
            }
            Self::BelowIpv6 { .. } => "give an MTU of 1280 or more".to_owned(),
            Self::DownEna { link } => format!("bring it up with `ip link set {link} up`, and run prejoin again"),
        }
    }
}
