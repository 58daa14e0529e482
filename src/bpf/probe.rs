//! The probe: a real XDP program, attached in driver mode, that counts every packet.
//!
//! Its objects are built from `ebpf/` by `ebpf/build`, and committed so that stable Rust builds the product. The plain
//! one can only pass packets. The acting one is loaded only for checks and for an action on a port.

use std::cell::RefCell;
use std::error::Error;
use std::net::IpAddr;
use std::os::fd::{AsFd, OwnedFd};

use aya::EbpfLoader;
use aya::maps::{MapData, PerCpuArray};
use aya::programs::Xdp;
use prejoin_core::finding::Explain;
use prejoin_core::model::{Check, Link, Observation, PortAction, QueueCount, Traffic, XdpMode};

use super::attach::Trial;
use super::checks::Controls;
use super::orders::{Counts, MOST_QUEUES, Orders};
use super::solicit::Asker;
use super::{common_fix, load_despite_signals, root_cause};
use crate::kernel::{Kernel, KernelError, OsError, ask};

static PLAIN: &[u8] = aya::include_bytes_aligned!("probe.o");
static ACTING: &[u8] = aya::include_bytes_aligned!("acting-probe.o");

const TRIES: u32 = 5;
/// Where the neighbour answered before the attach, its silence is a failure, and so is waited out for longer.
const TRIES_IF_EXPECTED: u32 = 20;

#[derive(Clone, Debug)]
pub struct ProbeTask {
    pub mode: XdpMode,
    /// Besides `pass`.
    pub checks: Vec<Check>,
    pub port: Option<(PortAction, u16)>,
    /// Whether the probe may stand in for a program that prejoin has attached.
    pub may_swap: bool,
}

/// A program on one interface. Dropping it takes the program off, and so does the death of the process.
pub trait Attached {
    /// What it has seen so far.
    fn traffic(&self) -> Traffic;

    fn check(&self, _: Check) -> Observation {
        Observation::NothingToRestOn
    }
}

pub type Attachment<'a> = Box<dyn Attached + 'a>;

/// Parses the kernel's BTF once, however many interfaces get a probe.
#[derive(Default)]
pub struct ProbeLoader(RefCell<EbpfLoader<'static>>);

pub struct Probe {
    program: OwnedFd,
    seen: PerCpuArray<MapData, Counts>,
    controls: Option<Controls>,
}

struct AttachedProbe<'a> {
    _trial: Trial,
    kernel: &'a Kernel,
    probe: Probe,
    link: Link,
    task: ProbeTask,
    asked: Option<IpAddr>,
    replied_before: bool,
    replied: bool,
}

/// The operator's program, of whose packets nothing is known.
struct AttachedObject {
    _trial: Trial,
    traffic: Traffic,
}

#[expect(unsafe_code, reason = "aya's marker for the values of maps")]
// SAFETY: it is `repr(C)`, and has only integers and no padding.
unsafe impl aya::Pod for Counts {}
#[expect(unsafe_code, reason = "aya's marker for the values of maps")]
// SAFETY: as above.
unsafe impl aya::Pod for Orders {}

#[derive(Debug, thiserror::Error)]
pub enum ProbeError {
    #[error("cannot load the XDP probe: {}", root_cause(.0.as_ref()))]
    Load(Box<dyn Error>),
    #[error("the driver refused the XDP program: {}", .0.errno.desc())]
    Refused(OsError),
    #[error("{link} took the XDP program, but the kernel does not report it in driver mode")]
    NotInDriverMode { link: String },
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

impl ProbeTask {
    pub fn plain(mode: XdpMode) -> Self {
        Self { mode, checks: Vec::new(), port: None, may_swap: false }
    }
}

impl ProbeLoader {
    pub fn load(&self, task: &ProbeTask) -> Result<Probe, ProbeError> {
        tracing::debug!("kernel: load the {} probe", task.mode);
        let acts = !task.checks.is_empty() || task.port.is_some();
        let load = || -> Result<Probe, Box<dyn Error>> {
            let mut object = self.0.borrow_mut().load(if acts { ACTING } else { PLAIN })?;
            let mut map = |name| object.take_map(name).expect("the probe has this map");
            let seen = map("SEEN").try_into()?;
            let mut controls = None;
            if acts {
                let (orders, sockets) = (map("ORDERS").try_into()?, map("SOCKETS").try_into()?);
                controls = Some(Controls { orders: RefCell::new(orders), sockets: RefCell::new(sockets) });
            }
            let program = object.program_mut(&format!("prejoin_{}", task.mode)).expect("the probe has each mode");
            let program: &mut Xdp = program.try_into()?;
            load_despite_signals(program)?;
            Ok(Probe { program: program.fd()?.as_fd().try_clone_to_owned()?, seen, controls })
        };
        load().map_err(ProbeError::Load)
    }
}

impl Probe {
    /// Also asks the link's gateway, or else a neighbour, for a reply. A silent network does not disprove the attach.
    pub fn attach<'a>(self, kernel: &'a Kernel, link: &Link, task: &ProbeTask) -> Result<Attachment<'a>, ProbeError> {
        let asked = kernel.someone_to_ask(link);
        let new_asker = || asked.and_then(|asked| Asker::new(kernel, link, asked).ok());
        let answers =
            |tries| new_asker().is_some_and(|asker| kernel.ask_with_carrier(link, || asker.ask(tries) == Ok(true)));
        let replied_before = !task.checks.is_empty() && answers(TRIES);
        if let Some(controls) = &self.controls {
            controls.prepare(link, new_asker().as_ref(), task.port).map_err(ProbeError::Load)?;
        }
        let trial = attach(kernel, link, &self.program, task.may_swap)?;
        let replied = answers(if replied_before { TRIES_IF_EXPECTED } else { TRIES });
        let (link, task) = (link.clone(), task.clone());
        Ok(Box::new(AttachedProbe { _trial: trial, kernel, probe: self, link, task, asked, replied_before, replied }))
    }
}

impl Kernel {
    /// The traffic names the gateway only if it answered before the attach.
    pub fn try_object(&self, link: &Link, program: &OwnedFd) -> Result<Attachment<'static>, ProbeError> {
        let gateways = self.answering_gateways(link);
        let trial = attach(self, link, program, false)?;
        let silent = self.first_silent(link, &gateways);
        let (asked, replied) = (silent.or(gateways.first().copied()), silent.is_none() && !gateways.is_empty());
        Ok(Box::new(AttachedObject { _trial: trial, traffic: Traffic { asked, replied, queues: Vec::new() } }))
    }
}

fn attach(kernel: &Kernel, link: &Link, program: &OwnedFd, may_swap: bool) -> Result<Trial, ProbeError> {
    let attach =
        || if may_swap { kernel.try_in_place_of_ours(link, program) } else { kernel.try_program(link, program) };
    let trial = ask(format_args!("attach the probe to {}", link.name), attach);
    let trial = trial.map_err(|error| ProbeError::Refused(error.cause))?;
    // The kernel gives a link one program, so this one is ours.
    match kernel.link(link.id.index)?.native_program() {
        Some(_) => Ok(trial),
        None => Err(ProbeError::NotInDriverMode { link: link.name.clone() }),
    }
}

impl Attached for AttachedProbe<'_> {
    fn traffic(&self) -> Traffic {
        let count = |queue| {
            let per_cpu = self.probe.seen.get(&queue, 0).ok()?;
            let sum = |field: fn(&Counts) -> u64| per_cpu.iter().map(field).sum();
            Some(QueueCount {
                queue,
                packets: sum(|counts| counts.packets),
                bytes: sum(|counts| counts.bytes),
                largest_frame: per_cpu.iter().map(|counts| counts.largest_frame).max()?,
                matched: self.task.port.map(|_| sum(|counts| counts.matched)),
                rate: None,
            })
        };
        let queues = (0..MOST_QUEUES).filter_map(count).filter(|count| count.packets > 0).collect();
        Traffic { asked: self.asked, replied: self.replied, queues }
    }

    fn check(&self, check: Check) -> Observation {
        let Some((controls, neighbour)) = self.probe.controls.as_ref().zip(self.asked) else {
            return Observation::NoOneToAsk;
        };
        match (check, self.replied && controls.has_seen_a_reply()) {
            _ if !self.replied && !self.replied_before => Observation::Silent(neighbour),
            (Check::Pass, true) => Observation::EffectSeen,
            (Check::Pass, false) => Observation::EffectMissing,
            (_, true) => controls.check(self.kernel, &self.link, neighbour, check),
            (_, false) => Observation::NothingToRestOn,
        }
    }
}

impl Attached for AttachedObject {
    fn traffic(&self) -> Traffic {
        self.traffic.clone()
    }
}

impl Explain for ProbeError {
    fn fix(&self) -> String {
        const IN_DMESG: &str = "look in `dmesg` for the driver's reason";
        match self {
            Self::Load(error) => common_fix(error.as_ref())
                .unwrap_or(
                    "use a kernel with BPF: Linux 5.9 or later, or 5.18 and AF_XDP for frags, checks and actions",
                )
                .to_owned(),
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
