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
        let action = |number| {
            Some((number, fs::read_to_string(format!("/sys/kernel/irq/{number}/actions")).ok()?.trim().to_owned()))
        };
        Ok(self.vectors(link)?.into_iter().filter_map(action).collect())
    }

    /// Those of the card's vectors that a running irqbalance has not been told to leave alone.
    pub fn balanced_interrupts(&self, link: &Link) -> Result<Vec<u32>, KernelError> {
        let Some(arguments) = irqbalance() else { return Ok(Vec::new()) };
        let bans = arguments.windows(2).filter(|pair| ["--banirq", "-i"].contains(&&*pair[0]));
        let banned: Vec<u32> = bans.filter_map(|pair| pair[1].parse().ok()).collect();
        Ok(self.vectors(link)?.into_iter().filter(|number| !banned.contains(number)).collect())
    }

    fn vectors(&self, link: &Link) -> Result<Vec<u32>, KernelError> {
        let mut numbers = self.pci_dir(link)?.map(|dir| numbered_entries(&dir.join("msi_irqs"))).unwrap_or_default();
        numbers.sort_unstable();
        Ok(numbers)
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

/// The arguments of irqbalance, if it is running.
fn irqbalance() -> Option<Vec<String>> {
    let is_irqbalance = |pid: &u32| fs::read(format!("/proc/{pid}/comm")).is_ok_and(|name| name == b"irqbalance\n");
    let pid = numbered_entries(Path::new("/proc")).into_iter().find(is_irqbalance)?;
    Some(fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?.split(['\0', '=']).map(str::to_owned).collect())
}

fn numbered_entries(dir: &Path) -> Vec<u32> {
    fs::read_dir(dir).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
