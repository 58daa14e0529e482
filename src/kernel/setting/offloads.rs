//! `offloads`: netdev features, over ethtool's netlink family. Its verbose bitsets carry each bit's name.

use netlink_packet_core::DefaultNla;
use prejoin_core::model::{Allowed, Key, Link, Reading, Readings, Value, Values};

use super::Access;
use crate::kernel::attribute::{self, Attributes};
use crate::kernel::error::KernelError;
use crate::kernel::sockets::Kernel;

const MSG_FEATURES_GET: u8 = 11;
const MSG_FEATURES_SET: u8 = 12;
const A_FEATURES_HW: u16 = 2;
const A_FEATURES_WANTED: u16 = 3;
const A_FEATURES_ACTIVE: u16 = 4;
const A_BITSET_BITS: u16 = 3;
const A_BITS_BIT: u16 = 1;
const A_BIT_NAME: u16 = 2;
const A_BIT_VALUE: u16 = 3;

pub const ACCESS: Access = Access { read, values: None, write };

/// Every feature that the running kernel knows.
fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let reply = kernel.ethtool()?.get(link, MSG_FEATURES_GET, "offloads")?;
    let bits = |bitset| Attributes(&reply).nested(bitset).nested(A_BITSET_BITS).iter().map(|(_, bit)| Attributes(bit));
    // These two list only the bits that are set. The hardware's lists all, and flags those that are.
    let [active, wanted] = [A_FEATURES_ACTIVE, A_FEATURES_WANTED]
        .map(|bitset| bits(bitset).filter_map(|bit| bit.text(A_BIT_NAME)).collect::<Vec<_>>());
    let feature = |bit: Attributes<'_>| {
        let name = bit.text(A_BIT_NAME).filter(|name| !name.is_empty())?;
        let (is_on, is_changeable) = (active.contains(&name), bit.bytes(A_BIT_VALUE).is_some());
        let value =
            if is_changeable && !is_on && wanted.contains(&name) { Value::Dormant } else { Value::Switch(is_on) };
        Some((Key::Offload(name), Reading::new(value, if is_changeable { Allowed::Any } else { Allowed::Fixed })))
    };
    Ok(bits(A_FEATURES_HW).filter_map(feature).collect())
}

/// This succeeds even for a feature that does not take, so only reading back tells.
fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let bit = |(key, value): (&Key, &Value)| {
        let mut bit = vec![attribute::text(A_BIT_NAME, &key.short_name())];
        bit.extend((*value != Value::Switch(false)).then(|| DefaultNla::new(A_BIT_VALUE, Vec::new())));
        attribute::nest(A_BITS_BIT, &bit)
    };
    let bits = attribute::nest(A_BITSET_BITS, &values.iter().map(bit).collect::<Vec<_>>());
    kernel.ethtool()?.set(link, MSG_FEATURES_SET, vec![attribute::nest(A_FEATURES_WANTED, &[bits])], values)
}
