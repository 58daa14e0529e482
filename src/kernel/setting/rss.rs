//! `rss`: ethtool's ioctl, since netlink can set RSS only from Linux 6.17.
//!
//! Nothing here reaches the driver of a link that is down: on ENA even a read can then crash the kernel.

use nix::errno::Errno;
use prejoin_core::model::{
    Allowed, Flow, HashFields, Key, Link, Reading, Readings, RssTable, Value, Values,
};

use super::access::Access;
use crate::kernel::error::{KernelError, ask, set};
use crate::kernel::ioctl::Rss;
use crate::kernel::sockets::Kernel;

/// With their numbers in `linux/ethtool.h`, from `TCP_V4_FLOW` to `AH_ESP_V6_FLOW`.
const FLOWS: [(Flow, u32); 8] = [
    (Flow::Tcp4, 1),
    (Flow::Udp4, 2),
    (Flow::Sctp4, 3),
    (Flow::Ah4, 4),
    (Flow::Tcp6, 5),
    (Flow::Udp6, 6),
    (Flow::Sctp6, 7),
    (Flow::Ah6, 8),
];

pub const ACCESS: Access = Access {
    read,
    values: None,
    write,
};

fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    if !kernel.link_without_driver(link.id.index)?.is_up() {
        return Ok(Readings::new());
    }
    ask(
        format_args!("read the RSS of {}", link.name),
        || match readings(&while_up(kernel, link)) {
            Err(Errno::ENETDOWN) => Ok(Readings::new()),
            read => Ok(read?),
        },
    )
}

fn readings(rss: &Rss<'_>) -> Result<Readings, Errno> {
    let mut readings = Readings::new();
    let (table, key) = if_supported(rss.table_and_key())?.unwrap_or_default();
    if let Some(queues @ 1..) = if_supported(rss.queue_count())?.filter(|_| !table.is_empty()) {
        let reading = Reading::new(
            RssTable(table).value(queues),
            Allowed::Between(0..=queues - 1),
        );
        readings.insert(Key::RssQueues, reading);
    }
    // ENA gives zeros for a device whose key cannot be set.
    if key.iter().any(|byte| *byte != 0) {
        readings.insert(Key::RssKey, Reading::new(Value::Bytes(key), Allowed::Any));
    }
    for (flow, number) in FLOWS {
        let fields = if_supported(rss.fields(number))?.map(|bits| HashFields(bits).value());
        readings
            .extend(fields.map(|value| (Key::RssFields(flow), Reading::new(value, Allowed::Any))));
    }
    Ok(readings)
}

fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let rss = while_up(kernel, link);
    for (key, value) in values {
        set(format_args!("set {key} {value} on {}", link.name), || {
            Ok(match (key, value) {
                (Key::RssKey, Value::Bytes(key)) => rss.set_key(key),
                (Key::RssFields(flow), _) => {
                    let number = FLOWS
                        .iter()
                        .find(|(each, _)| each == flow)
                        .ok_or(Errno::EINVAL)?
                        .1;
                    rss.set_fields(
                        number,
                        value
                            .to_string()
                            .parse::<HashFields>()
                            .map_err(|_| Errno::EINVAL)?
                            .0,
                    )
                }
                _ => rss.set_table(
                    &RssTable::of_value(value, rss.sizes()?.0)
                        .map(|table| table.0)
                        .unwrap_or_default(),
                ),
            }?)
        })?;
    }
    Ok(())
}

/// The link may go down or be renamed at any time, and the kernel has no request that depends on its being up.
fn while_up<'a>(kernel: &'a Kernel, link: &Link) -> Rss<'a> {
    let index = link.id.index;
    Rss::new(&kernel.route, move || {
        let now = kernel
            .link_without_driver(index)
            .map_err(|error| error.cause.errno)?;
        if now.is_up() {
            Ok(now.name)
        } else {
            Err(Errno::ENETDOWN)
        }
    })
}

/// Drivers differ in how they say that they lack a kind of flow.
fn if_supported<T>(answer: Result<T, Errno>) -> Result<Option<T>, Errno> {
    match answer {
        Err(Errno::EOPNOTSUPP | Errno::EINVAL) => Ok(None),
        answer => answer.map(Some),
    }
}
