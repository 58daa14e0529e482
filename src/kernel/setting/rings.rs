//! `rings`: ethtool's ring sizes.

use prejoin_core::model::{Direction, Key};

use super::access::Access;
use super::table::{Shape, Table};

const MSG_RINGS_GET: u8 = 15;
const MSG_RINGS_SET: u8 = 16;
const A_RX_MAX: u16 = 2;
const A_TX_MAX: u16 = 5;
const A_RX: u16 = 6;
const A_TX: u16 = 9;

pub const ACCESS: Access = Access {
    read: |kernel, link| table().read(kernel, link),
    values: None,
    write: |kernel, link, values| table().write(kernel, link, values),
};

fn table() -> Table {
    let (rx, tx) = (Key::Rings(Direction::Rx), Key::Rings(Direction::Tx));
    let fields = vec![
        (rx, A_RX, Shape::UpTo(A_RX_MAX)),
        (tx, A_TX, Shape::UpTo(A_TX_MAX)),
    ];
    Table {
        what: "rings",
        get: MSG_RINGS_GET,
        set: MSG_RINGS_SET,
        fields,
    }
}
