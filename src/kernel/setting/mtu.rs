//! `mtu`: `IFLA_MTU`.

use std::net::IpAddr;

use netlink_packet_route::link::LinkAttribute;
use prejoin_core::config::setting::IPV6_MINIMUM;
use prejoin_core::model::{Key, Link, Reading, Readings, Value};

use super::access::Access;
use crate::kernel::error::KernelError;
use crate::kernel::sockets::Kernel;

pub const ACCESS: Access = Access {
    read,
    values: Some(|kernel, link| {
        Ok([(
            Key::Mtu,
            Value::Number(kernel.link_without_driver(link.id.index)?.mtu),
        )]
        .into())
    }),
    write: |kernel, link, values| kernel.set_link(link, values, &Key::Mtu, LinkAttribute::Mtu),
};

fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let smallest = if uses_ipv6(kernel, link)? {
        link.min_mtu.max(IPV6_MINIMUM)
    } else {
        link.min_mtu
    };
    let allowed = smallest..=link.max_mtu.unwrap_or(u16::MAX.into());
    Ok([(Key::Mtu, Reading::number(link.mtu, allowed))].into())
}

pub fn uses_ipv6(kernel: &Kernel, link: &Link) -> Result<bool, KernelError> {
    let addresses = kernel.addresses(link.id.index)?;
    Ok(addresses
        .iter()
        .any(|address| matches!(address, IpAddr::V6(address) if !address.is_unicast_link_local())))
}
