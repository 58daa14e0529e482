//! Packet steering in software (`Documentation/networking/scaling.rst`): the files of each queue in sysfs.

use std::fs;
use std::path::Path;

use prejoin_core::model::{Allowed, CpuList, Key, Link, Reading, Readings, Value, Values};

use super::access::Access;
use crate::kernel::error::{KernelError, ask, set};
use crate::kernel::sockets::Kernel;
use crate::kernel::sysfs::read_cpus;

pub const RPS: Access = Access {
    // `store_rps_map` drops isolated CPUs without a word.
    read: |kernel, link| read(kernel, link, &[Key::Rps], &isolated_cpus()),
    values: Some(|kernel, link| values(kernel, link, &[Key::Rps])),
    write,
};

pub const XPS: Access = Access {
    read: |kernel, link| read(kernel, link, &[Key::Xps], &CpuList::default()),
    values: Some(|kernel, link| values(kernel, link, &[Key::Xps])),
    write,
};

pub const FLOWS: Access = Access {
    read: |kernel, link| {
        read(
            kernel,
            link,
            &[Key::RpsFlowCount, Key::XpsRxQueues],
            &CpuList::default(),
        )
    },
    values: Some(|kernel, link| values(kernel, link, &[Key::RpsFlowCount, Key::XpsRxQueues])),
    write,
};

fn read(
    kernel: &Kernel,
    link: &Link,
    keys: &[fn(u32) -> Key],
    unusable: &CpuList,
) -> Result<Readings, KernelError> {
    let mut topology = kernel.topology(link)?;
    topology.online = topology.online.without(unusable);
    let allowed = Allowed::Among(topology.into());
    Ok(values(kernel, link, keys)?
        .into_iter()
        .map(|(key, value)| (key, Reading::new(value, allowed.clone())))
        .collect())
}

/// A link with one TX queue has no XPS: reading its file gives ENOENT.
fn values(kernel: &Kernel, link: &Link, keys: &[fn(u32) -> Key]) -> Result<Values, KernelError> {
    let dir = kernel.link_dir(link)?;
    let mut values = Values::new();
    for key_of_queue in keys {
        for key in (0..).map(key_of_queue) {
            let Some(value) = value_in(&dir, &key) else {
                break;
            };
            values.insert(key, value);
        }
    }
    Ok(values)
}

fn value_in(dir: &Path, key: &Key) -> Option<Value> {
    let path = dir.join(file(key));
    let text = ask(format_args!("read {}", path.display()), || {
        Ok(fs::read_to_string(&path)?)
    })
    .ok()?;
    Some(match key {
        Key::RpsFlowCount(_) => Value::Number(text.trim().parse().ok()?),
        Key::XpsRxQueues(_) => Value::List(CpuList::from_mask(&text)?.iter().collect()),
        _ => Value::Cpus(CpuList::from_mask(&text)?),
    })
}

fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    let dir = kernel.link_dir(link)?;
    for (key, value) in values {
        let text = match value {
            Value::Cpus(cpus) => cpus.to_mask(),
            Value::List(queues) => queues.iter().copied().collect::<CpuList>().to_mask(),
            number => number.to_string(),
        };
        set(format_args!("set {key} {value} on {}", link.name), || {
            Ok(fs::write(dir.join(file(key)), text)?)
        })?;
    }
    Ok(())
}

fn file(key: &Key) -> String {
    match key {
        Key::Rps(queue) => format!("queues/rx-{queue}/rps_cpus"),
        Key::RpsFlowCount(queue) => format!("queues/rx-{queue}/rps_flow_cnt"),
        Key::Xps(queue) => format!("queues/tx-{queue}/xps_cpus"),
        Key::XpsRxQueues(queue) => format!("queues/tx-{queue}/xps_rxqs"),
        other => other.to_string(),
    }
}

/// Those named by `isolcpus=` or `nohz_full=`. The second file may be missing, or say `(null)`.
fn isolated_cpus() -> CpuList {
    let lists =
        ["isolated", "nohz_full"].map(|file| read_cpus(&format!("/sys/devices/system/cpu/{file}")));
    lists.iter().flatten().flat_map(CpuList::iter).collect()
}
