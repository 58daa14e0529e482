//! Netdev features, over ethtool's netlink family. Its verbose bitsets carry each bit's name.

use netlink_packet_core::DefaultNla;

use super::attribute::{self, Attributes};
use super::{Kernel, KernelError};
use crate::link::Link;

const MSG_FEATURES_GET: u8 = 11;
const MSG_FEATURES_SET: u8 = 12;
const A_FEATURES_HW: u16 = 2;
const A_FEATURES_WANTED: u16 = 3;
const A_FEATURES_ACTIVE: u16 = 4;
const A_BITSET_BITS: u16 = 3;
const A_BITS_BIT: u16 = 1;
const A_BIT_NAME: u16 = 2;
const A_BIT_VALUE: u16 = 3;

#[derive(Debug)]
pub struct Feature {
    pub name: String,
    pub is_on: bool,
    pub is_requested: bool,
    pub is_changeable: bool,
}

impl Kernel {
    /// Every feature that the running kernel knows.
    pub fn features(&self, link: &Link) -> Result<Vec<Feature>, KernelError> {
        let reply = self.ethtool_get(link, MSG_FEATURES_GET, "offloads")?;
        let bits =
            |bitset| Attributes(&reply).nested(bitset).nested(A_BITSET_BITS).iter().map(|(_, bit)| Attributes(bit));
        // These two list only the bits that are set. The hardware's lists all, and flags those that are.
        let [active, wanted] = [A_FEATURES_ACTIVE, A_FEATURES_WANTED]
            .map(|bitset| bits(bitset).filter_map(|bit| bit.text(A_BIT_NAME)).collect::<Vec<_>>());
        let feature = |bit: Attributes<'_>| {
            let name = bit.text(A_BIT_NAME).filter(|name| !name.is_empty())?;
            Some(Feature {
                is_on: active.contains(&name),
                is_requested: wanted.contains(&name),
                is_changeable: bit.bytes(A_BIT_VALUE).is_some(),
                name,
            })
        };
        Ok(bits(A_FEATURES_HW).filter_map(feature).collect())
    }

    /// This succeeds even for a feature that does not take, so only reading back tells.
    pub fn set_features(&self, link: &Link, features: &[(&str, bool)]) -> Result<(), KernelError> {
        let bit = |(name, is_on): &(&str, bool)| {
            let value = is_on.then(|| DefaultNla::new(A_BIT_VALUE, Vec::new()));
            attribute::nest(
                A_BITS_BIT,
                &[attribute::text(A_BIT_NAME, name)].into_iter().chain(value).collect::<Vec<_>>(),
            )
        };
        let bits = attribute::nest(A_BITSET_BITS, &features.iter().map(bit).collect::<Vec<_>>());
        self.ethtool_set(link, MSG_FEATURES_SET, vec![attribute::nest(A_FEATURES_WANTED, &[bits])], "offloads")
    }
}
