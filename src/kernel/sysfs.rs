//! What only sysfs has: CPUs, NUMA nodes, each link's files, and which links are stacked on which.

use std::fs;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use prejoin_core::model::{CpuList, Link, Topology};

use super::error::{KernelError, OsError, ask};
use super::sockets::Kernel;

impl Kernel {
    pub fn topology(&self, link: &Link) -> Result<Topology, KernelError> {
        // A device on no node, as in most VMs, says -1.
        let node = self
            .pci_dir(link)?
            .and_then(|dir| read_number(&dir.join("numa_node")));
        Ok(Topology {
            present: read_cpus("/sys/devices/system/cpu/present")?,
            online: read_cpus("/sys/devices/system/cpu/online")?,
            local: node.and_then(|node| {
                read_cpus(&format!("/sys/devices/system/node/node{node}/cpulist")).ok()
            }),
        })
    }

    /// A virtio device's PCI function is its parent.
    pub fn pci_dir(&self, link: &Link) -> Result<Option<PathBuf>, KernelError> {
        let dir = self.link_dir(link)?;
        let mut candidates = [dir.join("device"), dir.join("device/..")].into_iter();
        Ok(candidates.find(|dir| dir.join("vendor").exists() && dir.join("irq").exists()))
    }

    /// The indexes of the links on top of this one, and of its own ports.
    pub fn stacked_on(&self, link: &Link) -> Vec<u32> {
        let entries = self
            .link_dir(link)
            .into_iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten();
        let stacked = entries.filter(|entry| {
            let name = entry.file_name().into_encoded_bytes();
            name.starts_with(b"upper_")
                || name.starts_with(b"lower_")
                    && read_number(&entry.path().join("master/ifindex")) == Some(link.id.index)
        });
        stacked
            .filter_map(|entry| read_number(&entry.path().join("ifindex")))
            .collect()
    }

    /// sysfs goes by name, and shows the namespace of whoever mounted it. Neither may lead to another link.
    pub fn link_dir(&self, link: &Link) -> Result<PathBuf, KernelError> {
        if let Some(dir) = dir_if_its_own(link) {
            return Ok(dir);
        }
        dir_if_its_own(&self.link(link.id.index)?).ok_or_else(|| {
            let error = OsError::from(Errno::ENOENT)
                .during(format!("find {} in /sys/class/net", link.name));
            error.with_fix(
                "mount this network namespace's own sysfs on /sys, as `ip netns exec` does",
            )
        })
    }
}

fn dir_if_its_own(link: &Link) -> Option<PathBuf> {
    let dir = Path::new("/sys/class/net").join(&link.name);
    let mac = fs::read_to_string(dir.join("address")).ok()?.parse().ok();
    let is_its_own = read_number(&dir.join("ifindex")) == Some(link.id.index) && mac == link.mac;
    if is_its_own { Some(dir) } else { None }
}

pub fn read_cpus(path: &str) -> Result<CpuList, KernelError> {
    ask(format_args!("read {path}"), || {
        Ok(fs::read_to_string(path)?
            .parse()
            .map_err(|_| Errno::EBADMSG)?)
    })
}

fn read_number(path: &Path) -> Option<u32> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}
