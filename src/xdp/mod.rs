//! The probe: a real XDP program, attached in driver mode, that passes and counts every packet.
//!
//! `probe.o` is built from `ebpf/` by `ebpf/build`, and committed so that stable Rust builds the product.

mod report;

use std::collections::BTreeMap;
use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::maps::{Map, MapData, PerCpuHashMap};
use aya_obj::{Object, ProgramSection};

pub use self::report::{Evidence, QueueCount, Traffic, XdpReport};
use crate::config::XdpMode;
use crate::finding::Explain;
use crate::kernel::{Fault, Kernel, KernelError, load_xdp, solicit::solicit};
use crate::link::Link;

static OBJECT: &[u8] = aya::include_bytes_aligned!("probe.o");
const SEEN: &str = "SEEN";

/// One of the two programs, loaded. It can be attached to several links at once.
pub struct Probe {
    program: OwnedFd,
    /// `[ifindex, RX queue]` to `[packets, largest frame]`.
    seen: PerCpuHashMap<MapData, [u32; 2], [u64; 2]>,
}

/// The probe on one link. Dropping this detaches it, and so does the death of the process.
pub struct Attachment<'a> {
    probe: &'a Probe,
    pub link: Link,
    _bpf_link: OwnedFd,
}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("cannot load the XDP probe: {}", root_cause(.0.as_ref()))]
    Load(Box<dyn Error>),
    /// [`crate::plan::XdpRefusal`] has better words for this.
    #[error("the driver refused the XDP probe: {}", .0.errno.desc())]
    Refused(Fault),
    #[error("{link} took the XDP probe, but the kernel does not report it in driver mode")]
    NotInDriverMode { link: String },
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

impl Probe {
    /// Takes the steps of `aya::Ebpf::load` one by one, to leave out its parse of the kernel's BTF. The probe needs
    /// none, and that takes longer than all the rest of an apply.
    pub fn load(mode: XdpMode) -> Result<Self, ProbeError> {
        let load = || -> Result<Self, Box<dyn Error>> {
            let mut object = Object::parse(OBJECT)?;
            let definition = object.maps.remove(SEEN).expect("probe.o has this map");
            let seen = MapData::create(definition.clone(), SEEN, None)?;
            let code_sections = object.functions.keys().map(|(section, _)| *section).collect();
            object.relocate_maps([(SEEN, seen.fd().as_fd().as_raw_fd(), &definition)].into_iter(), &code_sections)?;
            object.relocate_calls(&code_sections)?;

            let program = &object.programs[&format!("prejoin_{mode}")];
            let has_frags = matches!(program.section, ProgramSection::Xdp { frags: true, .. });
            let program = load_xdp(&object.functions[&program.function_key()], &program.license, has_frags)?;
            Ok(Self { program, seen: Map::PerCpuHashMap(seen).try_into()? })
        };
        load().map_err(ProbeError::Load)
    }

    pub fn attach(&self, kernel: &Kernel, link: &Link) -> Result<Attachment<'_>, ProbeError> {
        let bpf_link = kernel.attach_xdp(link.id.index, self.program.as_fd()).map_err(ProbeError::Refused)?;
        let link = kernel.link(link.id.index)?;
        // The kernel gives a link one program, so this one is ours.
        if link.native_program().is_none() {
            return Err(ProbeError::NotInDriverMode { link: link.name });
        }
        Ok(Attachment { probe: self, link, _bpf_link: bpf_link })
    }
}

impl Attachment<'_> {
    /// Asks the link's gateway, or else a neighbour, for a reply. A silent network does not disprove the attach,
    /// so nothing here fails.
    pub fn draw_traffic(&self, kernel: &Kernel) -> Traffic {
        let link = &self.link;
        let asked = link.is_up().then(|| someone_to_ask(kernel, link.id.index)).flatten();
        let own = || kernel.addresses(link.id.index).unwrap_or_default();
        let replied = asked.zip(link.mac).is_some_and(|(asked, mac)| solicit(link, mac, &own(), asked) == Ok(true));
        Traffic { asked, replied, queues: self.counts() }
    }

    pub fn counts(&self) -> Vec<QueueCount> {
        let mut queues = BTreeMap::new();
        for ([index, queue], per_cpu) in self.probe.seen.iter().flatten() {
            if index == self.link.id.index {
                let packets = per_cpu.iter().map(|[packets, _]| packets).sum();
                let largest_frame = per_cpu.iter().map(|[_, largest]| *largest).max().unwrap_or(0);
                queues.insert(queue, QueueCount { queue, packets, largest_frame });
            }
        }
        queues.into_values().collect()
    }
}

fn someone_to_ask(kernel: &Kernel, index: u32) -> Option<IpAddr> {
    let routes = kernel.default_routes().unwrap_or_default();
    // IPv4 addresses sort first, and ARP needs no address of our own.
    let gateway = routes.iter().filter(|route| route.index == index).filter_map(|route| route.gateway).min();
    gateway.or_else(|| kernel.neighbours(index).ok()?.into_iter().min())
}

pub fn program_name(id: u32) -> Option<String> {
    let program = aya::programs::loaded_programs().flatten().find(|program| program.id() == id)?;
    program.name_as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

impl Explain for ProbeError {
    fn fix(&self) -> String {
        match self {
            Self::Load(error) => match root_cause(error.as_ref()).downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(io::ErrorKind::PermissionDenied) => {
                    "run prejoin as root, for example with sudo; it needs CAP_BPF and CAP_NET_ADMIN, outside any user namespace"
                }
                _ => "use a kernel with BPF: Linux 5.9 or later, or 5.18 for frags",
            }
            .to_owned(),
            Self::Refused(_) | Self::NotInDriverMode { .. } => "look in `dmesg` for the driver's reason".to_owned(),
            Self::Kernel(error) => error.fix(),
        }
    }

    fn kernel_text(&self) -> Option<&str> {
        match self {
            Self::Refused(fault) => fault.text.as_deref(),
            Self::Kernel(error) => error.kernel_text(),
            Self::Load(_) | Self::NotInDriverMode { .. } => None,
        }
    }
}
