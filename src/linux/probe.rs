//! The probe: a real XDP program, attached in driver mode, that passes and counts every packet.
//!
//! `probe.o` is built from `ebpf/` by `ebpf/build`, and committed so that stable Rust builds the product.

use std::error::Error;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};

use aya::Ebpf;
use aya::maps::{MapData, PerCpuHashMap};
use aya::programs::{ProgramError, ProgramFd, Xdp};

use super::error::ask;
use super::solicit::solicit;
use super::{Kernel, KernelError, OsError};
use crate::finding::Explain;
use crate::model::{Link, QueueCount, Traffic, XdpMode};

static OBJECT: &[u8] = aya::include_bytes_aligned!("probe.o");

/// One of the two programs, loaded. It can be attached to several links at once.
pub struct Probe {
    program: ProgramFd,
    /// `[ifindex, RX queue]` to `[packets, largest frame]`.
    seen: PerCpuHashMap<MapData, [u32; 2], [u64; 2]>,
}

/// The probe on one link, which gives what it has seen so far. Dropping it detaches the probe, and so does the death
/// of the process.
pub type Attachment<'a> = Box<dyn Fn() -> Traffic + 'a>;

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("cannot load the XDP probe: {}", root_cause(.0.as_ref()))]
    Load(Box<dyn Error>),
    #[error("the driver refused the XDP probe: {}", .0.errno.desc())]
    Refused(OsError),
    #[error("{link} took the XDP probe, but the kernel does not report it in driver mode")]
    NotInDriverMode { link: String },
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

impl Probe {
    pub fn load(mode: XdpMode) -> Result<Self, ProbeError> {
        tracing::debug!("kernel: load the {mode} probe");
        let load = || -> Result<Self, Box<dyn Error>> {
            let mut object = Ebpf::load(OBJECT)?;
            let seen = object.take_map("SEEN").expect("probe.o has this map").try_into()?;
            let program = object.program_mut(&format!("prejoin_{mode}")).expect("probe.o has one for each mode");
            let program: &mut Xdp = program.try_into()?;
            load_despite_signals(program)?;
            Ok(Self { program: program.fd()?.try_clone()?, seen })
        };
        load().map_err(ProbeError::Load)
    }

    /// Also asks the link's gateway, or else a neighbour, for a reply. A silent network does not disprove the attach.
    pub fn attach(&self, kernel: &Kernel, link: &Link) -> Result<Attachment<'_>, ProbeError> {
        let index = link.id.index;
        let attached =
            ask(format_args!("attach the probe to {}", link.name), || kernel.attach_xdp(index, self.program.as_fd()));
        let bpf_link = attached.map_err(|error| ProbeError::Refused(error.cause))?;
        let link = kernel.link(index)?;
        // The kernel gives a link one program, so this one is ours.
        if link.native_program().is_none() {
            return Err(ProbeError::NotInDriverMode { link: link.name });
        }
        let asked = link.is_up().then(|| someone_to_ask(kernel, index)).flatten();
        let own = || kernel.addresses(index).unwrap_or_default();
        let replied = asked.zip(link.mac).is_some_and(|(asked, mac)| solicit(&link, mac, &own(), asked) == Ok(true));
        Ok(Box::new(move || Traffic { asked, replied, queues: self.counts(index, &bpf_link) }))
    }

    fn counts(&self, link: u32, _while_attached: &OwnedFd) -> Vec<QueueCount> {
        let of_link = self.seen.iter().flatten().filter(|([index, _], _)| *index == link);
        let mut queues: Vec<_> = of_link
            .map(|([_, queue], per_cpu)| QueueCount {
                queue,
                packets: per_cpu.iter().map(|[packets, _]| packets).sum(),
                largest_frame: per_cpu.iter().map(|[_, largest]| *largest).max().unwrap_or(0),
            })
            .collect();
        queues.sort_by_key(|count| count.queue);
        queues
    }
}

/// The verifier gives up with EAGAIN whenever a signal is pending.
fn load_despite_signals(program: &mut Xdp) -> Result<(), ProgramError> {
    for _ in 0..4 {
        match program.load() {
            Err(ProgramError::LoadError { io_error, .. }) if io_error.kind() == io::ErrorKind::WouldBlock => {}
            other => return other,
        }
    }
    program.load()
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
        const IN_DMESG: &str = "look in `dmesg` for the driver's reason";
        match self {
            Self::Load(error) => {
                let errno = root_cause(error.as_ref()).downcast_ref::<io::Error>().and_then(io::Error::raw_os_error);
                let fix = errno.and_then(|errno| OsError::from(io::Error::from_raw_os_error(errno)).fix());
                fix.unwrap_or("use a kernel with BPF: Linux 5.9 or later, or 5.18 for frags").to_owned()
            }
            Self::Refused(cause) => cause.fix().unwrap_or(IN_DMESG).to_owned(),
            Self::NotInDriverMode { .. } => IN_DMESG.to_owned(),
            Self::Kernel(error) => error.fix(),
        }
    }

    fn kernel_text(&self) -> Option<&str> {
        match self {
            Self::Refused(cause) | Self::Kernel(KernelError { cause, .. }) => cause.text.as_deref(),
            Self::Load(_) | Self::NotInDriverMode { .. } => None,
        }
    }
}
