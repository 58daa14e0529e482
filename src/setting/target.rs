//! What a setting resolves to on one card, and the arithmetic that settings share.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::{AnyRemark, Kind, Reading, Readings, Unfit, Value};
use crate::config::{Amount, XdpMode};
use crate::link::Link;
use crate::plan::drivers::{Cap, XdpLimits};

pub type Resolved = Vec<Result<Target, AnyRemark>>;

/// All that a setting may know when it resolves.
#[derive(Debug)]
pub struct Context<'a> {
    pub link: &'a Link,
    /// The readings of this kind.
    pub readings: &'a Readings,
    /// Set where the rule asks for XDP and the driver is in the table.
    pub xdp: Option<XdpLimits>,
    /// What the kinds before this one have resolved to.
    pub earlier: &'a BTreeMap<Kind, Vec<Target>>,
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
    LocalCpus,
    Original,
}

impl Context<'_> {
    pub fn reading(&self, setting: &str) -> Result<&Reading, Unfit> {
        self.readings.get(setting).ok_or_else(|| Unfit::Unsupported {
            link: self.link.name.clone(),
            setting: setting.to_owned(),
            supported: self.readings.keys().cloned().collect(),
        })
    }

    /// Resolves a value that only the kernel can judge.
    pub fn exactly(&self, setting: &str, value: Value) -> Result<Target, Unfit> {
        self.reading(setting).map(|_| Target { setting: setting.to_owned(), value, why: Why::Configured })
    }

    /// Resolves an amount that the config gives, within the card's limits and XDP's `cap`.
    pub fn amount(&self, setting: &str, amount: Amount, cap: Option<Cap>) -> Result<Target, Unfit> {
        let reading = self.reading(setting)?;
        let (min, max) = reading.range().into_inner();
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
                Err(Unfit::ContradictsXdp { link, setting, wanted, mode, cap })
            }
            _ if !reading.range().contains(&wanted) => Err(Unfit::OutOfRange { link, setting, wanted, min, max }),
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

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Configured => f.write_str("as configured"),
            Self::CardMaximum => f.write_str("the card's maximum"),
            Self::HalfOf(max) => write!(f, "half of the card's {max}"),
            Self::XdpMaximum(mode) => write!(f, "the most that {mode} XDP allows"),
            Self::XdpCeiling(mode, ceiling) => write!(f, "{mode} XDP allows up to {ceiling}"),
            Self::LocalCpus => f.write_str("of the CPUs local to the card"),
            Self::Original => f.write_str("as it was before prejoin"),
        }
    }
}

impl Serialize for Why {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
