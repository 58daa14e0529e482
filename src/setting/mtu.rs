//! `mtu`: `IFLA_MTU`. On ENA it is one admin command, and the queues keep running.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use super::{Context, Reading, Readings, Remark, Resolved, Setting, Unfit, Value, Values};
use crate::config::{Amount, Expected, Scalar, scalar};
use crate::finding::Explain;
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

pub const MTU: &str = "mtu";

const IPV6_MINIMUM: u32 = 1280;
/// The least that IPv4 works with, and the most that it can use.
const SANE: std::ops::RangeInclusive<u32> = 68..=65535;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mtu(Amount);

#[derive(Debug, thiserror::Error)]
#[error("mtu {wanted} would make the kernel delete the IPv6 addresses and routes of {link}")]
struct BelowIpv6 {
    link: String,
    wanted: u32,
}

impl Mtu {
    pub fn bytes(self) -> Option<u32> {
        if let Amount::Exactly(bytes) = self.0 { Some(bytes) } else { None }
    }
}

impl Setting for Mtu {
    const LIMITS_XDP: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let cap = context.xdp.and_then(|limits| limits.mtu);
        match given {
            Some(Self(amount)) => vec![context.amount(MTU, *amount, cap).map_err(|unfit| match unfit {
                Unfit::OutOfRange { link, wanted: wanted @ ..IPV6_MINIMUM, min: IPV6_MINIMUM, .. } => {
                    BelowIpv6 { link, wanted }.into()
                }
                other => other.into(),
            })],
            None => cap.and_then(|cap| context.at_most(MTU, cap)).map(Ok).into_iter().collect(),
        }
    }

    /// Below IPv6's minimum the kernel deletes a link's IPv6 addresses and routes, which no undo brings back.
    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        let is_routable = |address: &IpAddr| matches!(address, IpAddr::V6(address) if !address.is_unicast_link_local());
        let uses_ipv6 = kernel.addresses(link.id.index)?.iter().any(is_routable);
        let allowed = link.min_mtu.max(if uses_ipv6 { IPV6_MINIMUM } else { 0 })..=link.max_mtu.unwrap_or(*SANE.end());
        Ok([(MTU.to_owned(), Reading::number(link.mtu, allowed))].into())
    }

    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        Ok([(MTU.to_owned(), Value::Number(kernel.link_without_driver(link.id.index)?.mtu))].into())
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        values.get(MTU).and_then(Value::number).map_or(Ok(()), |mtu| kernel.set_mtu(link, mtu))
    }
}

impl Remark for BelowIpv6 {}

impl Explain for BelowIpv6 {
    fn fix(&self) -> String {
        format!("give an MTU of {IPV6_MINIMUM} or more")
    }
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
