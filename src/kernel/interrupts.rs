//! A card's interrupts, and their affinity.

use std::fs;
use std::path::Path;

use super::sysfs::read_cpus;
use super::{Fault, Kernel, KernelError};
use crate::cpus::CpuList;
use crate::link::Link;

impl Kernel {
    /// The card's MSI-X vectors, each with the name of its handler. `/proc/interrupts` has the same,
    /// but is a megabyte on a machine with 96 CPUs.
    pub fn interrupts(&self, link: &Link) -> Result<Vec<(u32, String)>, KernelError> {
        let numbers = self.pci_dir(link)?.into_iter().flat_map(|dir| numbered_entries(&dir.join("msi_irqs")));
        let action = |number| {
            Some((number, fs::read_to_string(format!("/sys/kernel/irq/{number}/actions")).ok()?.trim().to_owned()))
        };
        Ok(numbers.filter_map(action).collect())
    }
}

/// As set, and as in effect where the architecture tells.
pub fn affinity(number: u32) -> Result<(CpuList, Option<CpuList>), KernelError> {
    let read = |file| read_cpus(Path::new(&format!("/proc/irq/{number}/{file}")));
    Ok((read("smp_affinity_list")?, read("effective_affinity_list").ok().filter(|cpus| !cpus.is_empty())))
}

pub fn set_affinity(number: u32, cpus: &CpuList) -> Result<(), KernelError> {
    fs::write(format!("/proc/irq/{number}/smp_affinity_list"), cpus.to_string())
        .map_err(|error| Fault::from(error).during(format!("move IRQ {number} to CPU {cpus}")))
}

pub fn irqbalance_is_running() -> bool {
    let is_irqbalance = |pid| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"irqbalance\n");
    numbered_entries(Path::new("/proc")).into_iter().any(is_irqbalance)
}

fn numbered_entries(dir: &Path) -> Vec<u32> {
    fs::read_dir(dir).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
