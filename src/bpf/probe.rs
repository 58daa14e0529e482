//! The probe: a real XDP program, attached in driver mode, that counts every packet.
//!
//! Its objects are built from `ebpf/` by `ebpf/build`, and committed so that stable Rust builds the product. The plain
//! one can only pass packets. The acting one is loaded only for checks and for an action on a port.

use std::cell::RefCell;
use std::error::Error;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::EbpfLoader;
use aya::maps::{MapData, PerCpuArray, ProgramArray};
use aya::programs::Xdp;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{Check, Link, Observation, PortAction, QueueCount, Traffic, XdpMode};

use super::attach::Trial;
use super::checks::Controls;
use super::errors::{common_fix, load_despite_signals, root_cause};
use super::guard::Witness;
use super::orders::{Counts, MOST_QUEUES, Orders};
use super::pins::{self, PinnedProgram};
use super::solicit::Asker;
use super::syscall::{self, Map};
use crate::kernel::{Kernel, OsError, ask};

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
    /// The label of a program that prejoin has attached, for which the probe stands in.
    pub in_place_of: Option<String>,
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
    /// Where the acting probe looks for the program that gets the packets which it does not act on.
    next: Option<ProgramArray<MapData>>,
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

#[derive(Debug)]
pub enum AttachError {
    /// By the driver, whose limits may say why.
    Refused(OsError),
    Other(Finding),
}

impl ProbeTask {
    pub fn plain(mode: XdpMode) -> Self {
        Self {
            mode,
            checks: Vec::new(),
            port: None,
            in_place_of: None,
        }
    }
}

impl ProbeLoader {
    pub fn load(&self, task: &ProbeTask) -> Result<Probe> {
        tracing::debug!("kernel: load the {} probe", task.mode);
        self.try_load(task).map_err(|cause| not_loaded(&*cause))
    }

    fn try_load(&self, task: &ProbeTask) -> Result<Probe, Box<dyn Error>> {
        let acts = !task.checks.is_empty() || task.port.is_some();
        let mut object = self
            .0
            .borrow_mut()
            .load(if acts { ACTING } else { PLAIN })?;
        let seen = object
            .take_map("SEEN")
            .expect("the probe has this map")
            .try_into()?;
        let mut controls = None;
        if let (Some(orders), Some(sockets)) =
            (object.take_map("ORDERS"), object.take_map("SOCKETS"))
        {
            controls = Some(Controls {
                orders: RefCell::new(orders.try_into()?),
                sockets: RefCell::new(sockets.try_into()?),
            });
        }
        let next = object.take_map("NEXT").map(TryInto::try_into).transpose()?;
        let program = object
            .program_mut(&format!("prejoin_{}", task.mode))
            .expect("the probe has each mode");
        let program: &mut Xdp = program.try_into()?;
        load_despite_signals(program)?;
        Ok(Probe {
            program: program.fd()?.as_fd().try_clone_to_owned()?,
            seen,
            controls,
            next,
        })
    }
}

impl Probe {
    /// Hands each packet that it does not act on to the program with this label, so that a firewall stays one while the
    /// probe has its place. It is pinned, since the kernel empties a table of programs that no one holds.
    pub fn put_before(&mut self, label: &str, mode: XdpMode) -> Result<PinnedProgram> {
        let id = syscall::program_info(&self.program)
            .map_err(|errno| not_loaded(&errno))?
            .id;
        let own_label = format!("probe@{id}");
        pins::make_room(&own_label)?;
        let path = pins::program_dir(&own_label).join("next");
        let next = self.next.take().expect("a probe with checks has this map");
        next.pin(&path).map_err(|cause| not_loaded(&cause))?;
        let handed_on = pins::open_program(label).and_then(|program| {
            Ok(Map::open(&path)?.set(&[0; 4], &program.as_raw_fd().to_ne_bytes())?)
        });
        if let Err(cause) = handed_on {
            return Err(Finding::error(
                format!(
                    "the checks cannot run in front of program {label}: the kernel allows no tail call to it ({})",
                    cause.errno
                ),
                "take `prove` out of the rule, and check an interface that has no program with `prejoin probe --prove`",
            ));
        }
        pins::pin_program(&own_label, "probe", mode, &self.program)
    }

    /// Also asks the link's gateway, or else a neighbour, for a reply. A silent network does not disprove the attach.
    pub fn attach<'a>(
        self,
        kernel: &'a Kernel,
        link: &Link,
        task: &ProbeTask,
    ) -> Result<Attachment<'a>, AttachError> {
        let asked = kernel.someone_to_ask(link);
        let replied_before = !task.checks.is_empty() && answers(kernel, link, asked, TRIES);
        if let Some(controls) = &self.controls {
            let request = asked.and_then(|asked| Asker::new(kernel, link, asked).ok());
            controls
                .prepare(link, request.as_ref(), task.port)
                .map_err(|cause| not_loaded(&*cause))?;
        }
        let trial = attach(kernel, link, &self.program, task.in_place_of.as_deref())?;
        let replied = answers(
            kernel,
            link,
            asked,
            if replied_before {
                TRIES_IF_EXPECTED
            } else {
                TRIES
            },
        );
        Ok(Box::new(AttachedProbe {
            _trial: trial,
            kernel,
            probe: self,
            link: link.clone(),
            task: task.clone(),
            asked,
            replied_before,
            replied,
        }))
    }
}

/// With a socket of its own each time, so that no earlier reply counts.
fn answers(kernel: &Kernel, link: &Link, neighbour: Option<IpAddr>, tries: u32) -> bool {
    let Some(Ok(asker)) = neighbour.map(|neighbour| Asker::new(kernel, link, neighbour)) else {
        return false;
    };
    kernel.ask_with_carrier(link, || asker.ask(tries) == Ok(true))
}

fn not_loaded(cause: &(dyn Error + 'static)) -> Finding {
    let fix = "use a kernel with BPF: Linux 5.9 or later, or 5.18 and AF_XDP for frags, checks and actions";
    Finding::error(
        format!("cannot load the XDP probe: {}", root_cause(cause)),
        common_fix(cause).unwrap_or(fix),
    )
}

impl Kernel {
    /// The traffic names someone only if they answered before the attach.
    pub fn try_object(
        &self,
        link: &Link,
        program: &OwnedFd,
    ) -> Result<Attachment<'static>, AttachError> {
        let witnesses = self.witnesses(link);
        let trial = attach(self, link, program, None)?;
        let lost = self.first_lost(link, &witnesses);
        let asked = lost.or(witnesses.first().copied()).map(Witness::address);
        let replied = lost.is_none() && !witnesses.is_empty();
        Ok(Box::new(AttachedObject {
            _trial: trial,
            traffic: Traffic {
                asked,
                replied,
                queues: Vec::new(),
            },
        }))
    }
}

fn attach(
    kernel: &Kernel,
    link: &Link,
    program: &OwnedFd,
    in_place_of: Option<&str>,
) -> Result<Trial, AttachError> {
    let name = &link.name;
    let trial = ask(format_args!("attach the probe to {name}"), || {
        kernel.try_program(link, program, in_place_of)
    });
    let trial = trial.map_err(|error| AttachError::Refused(error.cause))?;
    // The kernel gives a link one program, so this one is ours.
    if kernel.link(link.id.index)?.native_program().is_none() {
        let message = format!(
            "{name} took the XDP program, but the kernel does not report it in driver mode"
        );
        return Err(Finding::error(message, "look in `dmesg` for the driver's reason").into());
    }
    Ok(trial)
}

impl<E: Into<Finding>> From<E> for AttachError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl Attached for AttachedProbe<'_> {
    fn traffic(&self) -> Traffic {
        let mut queues = Vec::new();
        for queue in 0..MOST_QUEUES {
            let Ok(per_cpu) = self.probe.seen.get(&queue, 0) else {
                continue;
            };
            queues.push(QueueCount {
                queue,
                packets: per_cpu.iter().map(|counts| counts.packets).sum(),
                bytes: per_cpu.iter().map(|counts| counts.bytes).sum(),
                largest_frame: per_cpu
                    .iter()
                    .map(|counts| counts.largest_frame)
                    .max()
                    .unwrap_or(0),
                matched: self
                    .task
                    .port
                    .map(|_| per_cpu.iter().map(|counts| counts.matched).sum()),
                rate: None,
            });
        }
        queues.retain(|count| count.packets > 0);
        Traffic {
            asked: self.asked,
            replied: self.replied,
            queues,
        }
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
