//! `offloads`: netdev features, over ethtool's netlink family. Its verbose bitsets carry each bit's name.

use netlink_packet_core::DefaultNla;
use prejoin_core::model::{Allowed, Key, Link, Reading, Readings, Value, Values};

use super::access::Access;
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

pub const ACCESS: Access = Access {
    read,
    values: None,
    write,
};

/// Every feature that the running kernel knows.
fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let reply = kernel.ethtool()?.get(link, MSG_FEATURES_GET, "offloads")?;
    // These two list only the bits that are set. The hardware's lists all, and flags those that are.
    let active: Vec<_> = bits(&reply, A_FEATURES_ACTIVE)
        .map(|(name, _)| name)
        .collect();
    let wanted: Vec<_> = bits(&reply, A_FEATURES_WANTED)
        .map(|(name, _)| name)
        .collect();
    let mut readings = Readings::new();
    for (name, is_changeable) in bits(&reply, A_FEATURES_HW) {
        let is_on = active.contains(&name);
        let is_dormant = is_changeable && !is_on && wanted.contains(&name);
        let value = if is_dormant {
            Value::Dormant
        } else {
            Value::Switch(is_on)
        };
        let allowed = if is_changeable {
            Allowed::Any
        } else {
            Allowed::Fixed
        };
        readings.insert(Key::Offload(name), Reading::new(value, allowed));
    }
    Ok(readings)
}

/// The name of each bit that has one, and whether it is flagged.
fn bits(reply: &[u8], bitset: u16) -> impl Iterator<Item = (String, bool)> {
    Attributes(reply)
        .nested(bitset)
        .nested(A_BITSET_BITS)
        .iter()
        .filter_map(|(_, bit)| {
            let name = Attributes(bit)
                .text(A_BIT_NAME)
                .filter(|name| !name.is_empty())?;
            Some((name, Attributes(bit).bytes(A_BIT_VALUE).is_some()))
        })
}

/// This succeeds even for a feature that does not take, so only reading back tells.
fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let mut bits = Vec::new();
    for (key, value) in values {
        let mut bit = vec![attribute::text(A_BIT_NAME, &key.short_name())];
        if *value != Value::Switch(false) {
            bit.push(DefaultNla::new(A_BIT_VALUE, Vec::new()));
        }
        bits.push(attribute::nest(A_BITS_BIT, &bit));
    }
    let bits = attribute::nest(A_BITSET_BITS, &bits);
    kernel.ethtool()?.set(
        link,
        MSG_FEATURES_SET,
        vec![attribute::nest(A_FEATURES_WANTED, &[bits])],
        values,
    )
}
