//! `mtu`: the largest packet, in bytes.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use super::{Context, Resolved, Setting, SettingIssue};
use crate::config::Amount;
use crate::model::{Expected, Key, Reading, Scalar, scalar};

/// Below it the kernel deletes an interface's IPv6 addresses and routes, which no undo brings back.
pub const IPV6_MINIMUM: u32 = 1280;
/// The least that IPv4 works with, and the most that it can use.
const SANE: RangeInclusive<u32> = 68..=65535;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mtu(Amount);

impl Mtu {
    pub fn bytes(self) -> Option<u32> {
        if let Amount::Exactly(bytes) = self.0 { Some(bytes) } else { None }
    }
}

impl Setting for Mtu {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let cap = context.xdp.and_then(|limits| limits.mtu);
        let Some(given) = given else {
            return cap.and_then(|cap| context.at_most(Key::Mtu, cap)).map(Ok).into_iter().collect();
        };
        let issue = given.bytes().and_then(|mtu| below_ipv6(&context.link.name, context.readings.get(&Key::Mtu)?, mtu));
        vec![issue.map_or_else(|| context.amount(Key::Mtu, given.0, cap), Err)]
    }
}

/// The reading of an interface that uses IPv6 has IPv6's minimum for its own.
pub fn below_ipv6(link: &str, reading: &Reading, mtu: u32) -> Option<SettingIssue> {
    (mtu < IPV6_MINIMUM && *reading.range().start() == IPV6_MINIMUM).then(|| {
        let message = format!("mtu {mtu} would make the kernel delete the IPv6 addresses and routes of {link}");
        SettingIssue::refusal(message, format!("give an MTU of {IPV6_MINIMUM} or more"))
    })
}

impl FromStr for Mtu {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text.parse()? {
            Amount::Exactly(bytes) if SANE.contains(&bytes) => Ok(Self(Amount::Exactly(bytes))),
            Amount::Max => Ok(Self(Amount::Max)),
            _ => Err(Expected),
        }
    }
}

impl fmt::Display for Mtu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for Mtu {
    const EXPECTED: &str = "a whole number from 68 to 65535, or max";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({
            "type": ["integer", "string"],
            "minimum": SANE.start(),
            "maximum": SANE.end(),
            "pattern": "^([0-9]+|max)$",
        })
    }
}
scalar!(Mtu as number);
