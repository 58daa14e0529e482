//! `txQueueLength`: `IFLA_TXQLEN`.

use netlink_packet_route::link::LinkAttribute;
use prejoin_core::model::{Key, Reading};

use super::access::Access;

pub const ACCESS: Access = Access {
    read: |kernel, link| {
        let packets = kernel.link_without_driver(link.id.index)?.tx_queue_length;
        Ok([(Key::TxQueueLength, Reading::number(packets, 0..=u32::MAX))].into())
    },
    values: None,
    write: |kernel, link, values| {
        kernel.set_link(link, values, &Key::TxQueueLength, LinkAttribute::TxQueueLen)
    },
};
