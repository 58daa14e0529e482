//! What only sysfs has: CPUs, NUMA nodes, and each queue's steering masks.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use nix::errno::Errno;
use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

use super::{Fault, Kernel, KernelError};
use crate::cpus::{CpuList, Topology};
use crate::link::Link;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steering {
    Rps,
    Xps,
}

/// A link's directory, held open: walking to it costs more than reading a file in it.
struct LinkDir {
    path: PathBuf,
    handle: File,
}

impl Kernel {
    pub fn topology(&self, link: &Link) -> Result<Topology, KernelError> {
        // A card on no node, as in most VMs, says -1.
        let node = self
            .pci_dir(link)?
            .and_then(|dir| fs::read_to_string(dir.join("numa_node")).ok()?.trim().parse::<u32>().ok());
        Ok(Topology {
            present: read_cpus(Path::new("/sys/devices/system/cpu/present"))?,
            online: read_cpus(Path::new("/sys/devices/system/cpu/online"))?,
            local: node
                .and_then(|node| read_cpus(Path::new(&format!("/sys/devices/system/node/node{node}/cpulist"))).ok()),
        })
    }

    /// By queue. A link with one TX queue has no XPS: reading its file gives ENOENT.
    pub fn steering(&self, link: &Link, steering: Steering) -> Result<Vec<CpuList>, KernelError> {
        let dir = self.link_dir(link)?;
        Ok((0..).map_while(|queue| CpuList::from_mask(&dir.read(&steering.file(queue))?)).collect())
    }

    pub fn steer(&self, link: &Link, steering: Steering, queue: usize, cpus: &CpuList) -> Result<(), KernelError> {
        fs::write(self.link_dir(link)?.path.join(steering.file(queue)), cpus.to_mask())
            .map_err(|error| Fault::from(error).during(format!("set {steering}.{queue} {cpus} on {}", link.name)))
    }

    /// A virtio card's PCI function is its device's parent.
    pub(super) fn pci_dir(&self, link: &Link) -> Result<Option<PathBuf>, KernelError> {
        let dir = self.link_dir(link)?;
        Ok(["device", "device/.."]
            .iter()
            .map(|path| dir.path.join(path))
            .find(|dir| dir.join("vendor").exists() && dir.join("irq").exists()))
    }

    /// sysfs goes by name, and shows the namespace of whoever mounted it. Neither may lead to another link.
    fn link_dir(&self, link: &Link) -> Result<LinkDir, KernelError> {
        let checked = |link: &Link| {
            let path = Path::new("/sys/class/net").join(&link.name);
            let dir = LinkDir { handle: File::open(&path).ok()?, path };
            let read = |file| dir.read(file).unwrap_or_default();
            (read("ifindex").trim().parse() == Ok(link.id.index) && read("address").parse().ok() == link.mac)
                .then_some(dir)
        };
        if let Some(dir) = checked(link) {
            return Ok(dir);
        }
        checked(&self.link(link.id.index)?).ok_or_else(|| {
            let error = Fault::from(Errno::ENOENT).during(format!("find {} in /sys/class/net", link.name));
            error.with_fix("mount this network namespace's own sysfs on /sys, as `ip netns exec` does".to_owned())
        })
    }
}

impl LinkDir {
    /// sysfs gives a whole attribute in one read.
    fn read(&self, file: &str) -> Option<String> {
        let mut page = [0; 4096];
        let file = openat(&self.handle, file, OFlag::O_RDONLY | OFlag::O_CLOEXEC, Mode::empty()).ok()?;
        let length = nix::unistd::read(file, &mut page).ok()?;
        str::from_utf8(&page[..length]).ok().map(str::to_owned)
    }
}

/// Those named by `isolcpus=` or `nohz_full=`. The second file may be missing, or say `(null)`.
pub fn isolated_cpus() -> CpuList {
    let lists = ["isolated", "nohz_full"]
        .map(|file| read_cpus(&Path::new("/sys/devices/system/cpu").join(file)).unwrap_or_default());
    lists.iter().flat_map(CpuList::iter).collect()
}

impl Steering {
    fn file(self, queue: usize) -> String {
        match self {
            Self::Rps => format!("queues/rx-{queue}/rps_cpus"),
            Self::Xps => format!("queues/tx-{queue}/xps_cpus"),
        }
    }
}

impl fmt::Display for Steering {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rps => "rps",
            Self::Xps => "xps",
        })
    }
}

pub(super) fn read_cpus(path: &Path) -> Result<CpuList, KernelError> {
    let cpus =
        fs::read_to_string(path).map_err(Fault::from).and_then(|text| text.parse().map_err(|_| Errno::EBADMSG.into()));
    cpus.map_err(|fault| fault.during(format!("read {}", path.display())))
}
