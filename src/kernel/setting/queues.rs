//! `queues`: ethtool's channels.

use prejoin_core::finding::Explain;
use prejoin_core::model::{Direction, Key, Link, Values};

use super::access::Access;
use super::table::{Shape, Table};
use crate::kernel::error::KernelError;
use crate::kernel::sockets::Kernel;

const MSG_CHANNELS_GET: u8 = 17;
const MSG_CHANNELS_SET: u8 = 18;
const A_RX_MAX: u16 = 2;
const A_TX_MAX: u16 = 3;
const A_COMBINED_MAX: u16 = 5;
const A_RX_COUNT: u16 = 6;
const A_TX_COUNT: u16 = 7;
const A_COMBINED_COUNT: u16 = 9;

pub const ACCESS: Access = Access {
    read: |kernel, link| table().read(kernel, link),
    values: None,
    write,
};

fn table() -> Table {
    let fields = vec![
        (
            Key::Queues(Direction::Rx),
            A_RX_COUNT,
            Shape::UpTo(A_RX_MAX),
        ),
        (
            Key::Queues(Direction::Tx),
            A_TX_COUNT,
            Shape::UpTo(A_TX_MAX),
        ),
        (
            Key::COMBINED_QUEUES,
            A_COMBINED_COUNT,
            Shape::UpTo(A_COMBINED_MAX),
        ),
    ];
    Table {
        what: "queues",
        get: MSG_CHANNELS_GET,
        set: MSG_CHANNELS_SET,
        fields,
    }
}

fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let name = &link.name;
    table().write(kernel, link, values).map_err(|error| match error.kernel_text().unwrap_or_default() {
        text if text.contains("indirection table") => error.with_fix(format!(
            "someone has set an RSS table that uses the queues to be removed, and the rule has no `rss`. \
             Give it `rss.queues`; or, while the interface is up, run `ethtool -X {name} default` and apply again"
        )),
        text if text.contains("ntuple") => {
            error.with_fix(format!("delete the filters that use the queues to be removed: see `ethtool -n {name}`"))
        }
        _ => error,
    })
}
