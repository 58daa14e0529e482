//! `mtu`: the largest packet, in bytes.

use std::ops::RangeInclusive;

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::Amount;
use crate::driver::Cap;
use crate::model::{Key, Reading, one_word};

/// Below it the kernel deletes an interface's IPv6 addresses and routes, which no undo brings back.
pub const IPV6_MINIMUM: u32 = 1280;
/// The least that IPv4 works with, and the most that it can use.
const SANE: RangeInclusive<u32> = 68..=65535;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mtu(Amount);

impl Mtu {
    pub fn bytes(self) -> Option<u32> {
        if let Amount::Exactly(bytes) = self.0 {
            Some(bytes)
        } else {
            None
        }
    }
}

impl Setting for Mtu {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        if let Some(mtu) = self.bytes()
            && let Some(reading) = context.readings.get(&Key::Mtu)
            && let Some(issue) = below_ipv6(&context.link.name, reading, mtu)
        {
            return vec![Err(issue)];
        }
        vec![context.amount(Key::Mtu, self.0, xdp_cap(context))]
    }

    fn resolve_unset(context: &SettingContext<'_>) -> Resolved {
        context
            .at_most(Key::Mtu, xdp_cap(context))
            .map(Ok)
            .into_iter()
            .collect()
    }
}

fn xdp_cap(context: &SettingContext<'_>) -> Option<Cap> {
    context.xdp?.mtu
}

/// The reading of an interface that uses IPv6 has IPv6's minimum for its own.
pub fn below_ipv6(link: &str, reading: &Reading, mtu: u32) -> Option<SettingIssue> {
    if mtu >= IPV6_MINIMUM || *reading.range().start() != IPV6_MINIMUM {
        return None;
    }
    let message =
        format!("mtu {mtu} would make the kernel delete the IPv6 addresses and routes of {link}");
    Some(SettingIssue::refusal(
        message,
        format!("give an MTU of {IPV6_MINIMUM} or more"),
    ))
}

one_word! {
    Mtu as number,
    expected: "a whole number from 68 to 65535, or max",
    schema: {
        "type": ["integer", "string"],
        "minimum": SANE.start(),
        "maximum": SANE.end(),
        "pattern": "^([0-9]+|max)$",
    },
    parse: |text| match text.parse().ok()? {
        Amount::Half => None,
        Amount::Exactly(bytes) if !SANE.contains(&bytes) => None,
        amount => Some(Self(amount)),
    },
    show: |Self(amount)| amount,
}
