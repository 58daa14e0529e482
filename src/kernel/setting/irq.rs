//! `irq`: the affinity of each queue's interrupts, through `/proc/irq`.
//!
//! What is compared is the affinity that is set. The effective one follows it, but on x86 without interrupt
//! remapping only at the queue's next interrupt, which an idle queue may not see for hours.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use prejoin_core::driver;
use prejoin_core::model::{Allowed, Interrupt, Key, Kind, Link, Reading, Readings, Value, Values};

use super::access::Access;
use crate::kernel::error::{KernelError, set};
use crate::kernel::sockets::Kernel;
use crate::kernel::sysfs::read_cpus;

pub const ACCESS: Access = Access {
    read,
    values: Some(|kernel, link| {
        in_use(kernel, link)?
            .into_iter()
            .map(|(key, number)| Ok((key, affinity(number)?)))
            .collect()
    }),
    write,
};

fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
    let in_use = in_use(kernel, link)?;
    if in_use.is_empty() {
        return Ok(Readings::new());
    }
    let allowed = Allowed::Among(kernel.topology(link)?.into());
    let balanced = Arc::from(balanced(kernel, link)?);
    let mut readings = Readings::new();
    for (key, number) in in_use {
        // Not every architecture tells.
        let effective = read_cpus(&format!("/proc/irq/{number}/effective_affinity_list"));
        let effective = effective.ok().filter(|cpus| !cpus.is_empty());
        let interrupt = Some(Interrupt {
            number,
            effective,
            balanced: Arc::clone(&balanced),
        });
        readings.insert(
            key,
            Reading {
                value: affinity(number)?,
                allowed: allowed.clone(),
                interrupt,
            },
        );
    }
    Ok(readings)
}

fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
    for (key, number) in in_use(kernel, link)? {
        let Some(Value::Cpus(cpus)) = values.get(&key) else {
            continue;
        };
        set(format_args!("move IRQ {number} to CPU {cpus}"), || {
            Ok(fs::write(
                format!("/proc/irq/{number}/smp_affinity_list"),
                cpus.to_string(),
            )?)
        })?;
    }
    Ok(())
}

fn affinity(number: u32) -> Result<Value, KernelError> {
    read_cpus(&format!("/proc/irq/{number}/smp_affinity_list")).map(Value::Cpus)
}

/// `/proc/interrupts` names the handlers too, but is a megabyte on a machine with 96 CPUs.
fn in_use(kernel: &Kernel, link: &Link) -> Result<Vec<(Key, u32)>, KernelError> {
    if !link.hardware {
        return Ok(Vec::new());
    }
    let queues = kernel.values(link, Kind::Queues)?;
    let Some(&Value::Number(queues)) = queues.get(&Key::COMBINED_QUEUES) else {
        return Ok(Vec::new());
    };
    let mut in_use = Vec::new();
    for number in vectors(kernel, link)? {
        if let Ok(handler) = fs::read_to_string(format!("/sys/kernel/irq/{number}/actions"))
            && let Some(key) = (driver::of(&link.driver).irq_key)(handler.trim(), queues)
        {
            in_use.push((key, number));
        }
    }
    Ok(in_use)
}

/// Those of the device's vectors that a running irqbalance has not been told to leave alone.
fn balanced(kernel: &Kernel, link: &Link) -> Result<Vec<u32>, KernelError> {
    let Some(arguments) = irqbalance() else {
        return Ok(Vec::new());
    };
    let bans = arguments
        .windows(2)
        .filter(|pair| ["--banirq", "-i"].contains(&&*pair[0]));
    let banned: Vec<u32> = bans.filter_map(|pair| pair[1].parse().ok()).collect();
    Ok(vectors(kernel, link)?
        .into_iter()
        .filter(|number| !banned.contains(number))
        .collect())
}

fn vectors(kernel: &Kernel, link: &Link) -> Result<Vec<u32>, KernelError> {
    let mut numbers = kernel
        .pci_dir(link)?
        .map(|dir| numbered_entries(&dir.join("msi_irqs")))
        .unwrap_or_default();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The arguments of irqbalance, if it is running.
fn irqbalance() -> Option<Vec<String>> {
    let mut processes = numbered_entries(Path::new("/proc")).into_iter();
    let pid = processes.find(|pid| {
        fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"irqbalance\n")
    })?;
    Some(
        fs::read_to_string(format!("/proc/{pid}/cmdline"))
            .ok()?
            .split(['\0', '='])
            .map(str::to_owned)
            .collect(),
    )
}

fn numbered_entries(dir: &Path) -> Vec<u32> {
    fs::read_dir(dir)
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect()
}
