//! `probe`: attaches to links as they are, with no config, checks the data path, and counts what arrives.

mod meter;
mod object;

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::driver;
use prejoin_core::finding::{Finding, Result, Severity, count, list};
use prejoin_core::model::{AttachMode, Check, CheckResult, Link, PortAction, XdpReport};
use prejoin_core::plan::Disruption;
use serde::Serialize;

use self::meter::Meter;
use self::object::try_object;
use crate::apply::{Consent, Host, Machine, NotBegun, check_findings, noting_restarts, probe_link};
use crate::bpf::{Attachment, ObjectFile, ProbeTask, load_for_a_trial, with_program_name};
use crate::hooks::lock_state;
use crate::kernel::Kernel;

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct ProbeRequest<'a> {
    /// Without any, every hardware link.
    pub links: &'a [String],
    pub task: ProbeTask,
    /// Those that were named. For another, not being supported is no failure.
    pub required_checks: Vec<Check>,
    /// The operator's object and the program in it, to try in place of the probe.
    pub object: Option<(&'a str, Option<&'a str>)>,
    pub duration: Option<Duration>,
}

#[derive(Debug, Default, Serialize)]
pub struct Probed {
    pub links: Vec<XdpReport>,
    /// For how long traffic was counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds: Option<f64>,
    pub findings: Vec<Finding>,
}

/// With a duration, stays attached and shows `watch` the counts as they grow, with their latest rates.
pub fn run_probe(
    machine: &Machine,
    request: &ProbeRequest<'_>,
    consent: &Consent,
    watch: &mut dyn FnMut(&[XdpReport]),
) -> Result<Probed, NotBegun> {
    let links = choose(&machine.kernel, request.links)?;
    let mut program = None;
    if let Some((path, name)) = request.object {
        program = Some(ObjectFile::read(path, None)?.program(name)?);
    }
    let mut disruptions = Vec::new();
    for link in &links {
        check_room_for_action(link, &request.task)?;
        if link
            .program
            .as_ref()
            .is_none_or(|program| program.mode == AttachMode::Offload)
        {
            disruptions.push(Disruption::Probe(link.name.clone()));
        }
    }
    consent.check(&machine.state, &disruptions)?;
    let loaded = match &program {
        Some(program) => load_for_a_trial(program).map(|loaded| Some((program, loaded))),
        None => machine.load_probe(&request.task).map(|()| None),
    };
    let object = match loaded {
        Ok(object) => object,
        Err(finding) => {
            return Ok(Probed {
                findings: vec![finding],
                ..Probed::default()
            });
        }
    };

    let mut probed = Probed::default();
    let mut counted = Vec::new();
    beside_hooks(machine, || {
        for link in &links {
            let (report, attachment) = match &object {
                Some((program, loaded)) => {
                    try_object(machine, link, program, loaded, &mut probed.findings)
                }
                None => probe(machine, link, request, &mut probed.findings),
            };
            // Without a duration there is no reason to keep a link's XDP hook taken.
            if request.duration.is_some() && (attachment.is_some() || report.program.is_some()) {
                counted.push((probed.links.len(), link, attachment));
            }
            probed.links.push(report);
        }
    });
    if let Some(duration) = request.duration {
        count_traffic(machine, counted, duration, &mut probed, watch);
    }
    Ok(probed)
}

/// Hooks that are running must not take the probe's restarts for their own. Only then does it need the lock.
fn beside_hooks(machine: &Machine, work: impl FnOnce()) {
    if let Ok(runs) = machine.state.hook_runs()
        && runs.affected_by_own_restarts().next().is_some()
        && let Ok(lock) = lock_state(&machine.state)
    {
        noting_restarts(machine, &lock, &runs, &|_| false, work);
    } else {
        work();
    }
}

fn probe<'a>(
    machine: &'a Machine,
    link: &Link,
    request: &ProbeRequest<'_>,
    findings: &mut Vec<Finding>,
) -> (XdpReport, Option<Attachment<'a>>) {
    let (report, attachment) = probe_link(machine, link, &request.task).unwrap_or_else(|finding| {
        findings.push(finding);
        let results = request
            .task
            .checks
            .iter()
            .map(|check| (*check, CheckResult::NotTried))
            .collect();
        (
            XdpReport::unproved(&link.name, request.task.mode).with_results(&results),
            None,
        )
    });
    findings.extend(check_findings(link, &report, |check, result| {
        let is_excused =
            result == CheckResult::Unsupported && !request.required_checks.contains(&check);
        if is_excused {
            None
        } else {
            Some(Severity::Error)
        }
    }));
    (report, attachment)
}

/// Each of `counted` has its position in the report.
fn count_traffic(
    machine: &Machine,
    counted: Vec<(usize, &Link, Option<Attachment<'_>>)>,
    duration: Duration,
    probed: &mut Probed,
    watch: &mut dyn FnMut(&[XdpReport]),
) {
    let mut meters = Vec::new();
    for (position, link, attachment) in counted {
        let meter = Meter::start(&machine.kernel, link, attachment, &probed.links[position]);
        if meter.has_something_to_count() {
            meters.push((position, meter));
        } else {
            let message = format!(
                "packets on {} cannot be counted: its driver has no XDP counters",
                link.name
            );
            probed.findings.push(Finding::warning(
                message,
                "read the attached program's own counters",
            ));
        }
    }
    tracing::debug!("counting traffic on {}", count(meters.len(), "interface"));
    let deadline = Deadline::after(duration);
    let mut is_over = meters.is_empty();
    while !is_over {
        watch(&probed.links);
        is_over = deadline.sleep(REFRESH_INTERVAL).is_err();
        for (position, meter) in &mut meters {
            meter.read_into(&mut probed.links[*position], is_over);
        }
    }
    beside_hooks(machine, || drop(meters));
    probed.seconds = probed
        .links
        .iter()
        .find_map(|link| Some(link.growth.as_ref()?.seconds));
}

/// Counting alone would pass for a test that had dropped or reflected the port.
fn check_room_for_action(link: &Link, task: &ProbeTask) -> Result<()> {
    let Some((action, _)) = task.port else {
        return Ok(());
    };
    if let Some(release) =
        driver::known_to_crash(&link.driver, Check::Tx).filter(|_| action == PortAction::Tx)
    {
        let message = format!(
            "{} has {release}, which can crash the kernel when XDP transmits",
            link.name
        );
        return Err(Finding::error(message, driver::FIX_FOR_A_CRASH));
    }
    if let Some(program) = with_program_name(link.clone()).native_program() {
        return Err(Finding::error(
            format!(
                "{} runs XDP {program}, so the probe cannot act on a port there",
                link.name
            ),
            "leave out --action, or have that program detached; prejoin never displaces one",
        ));
    }
    Ok(())
}

fn choose(kernel: &Kernel, names: &[String]) -> Result<Vec<Link>> {
    let all = kernel.links()?;
    let mut chosen = all.clone();
    chosen.retain(|link| {
        if names.is_empty() {
            link.hardware
        } else {
            names.contains(&link.name)
        }
    });
    let message = match names
        .iter()
        .find(|name| chosen.iter().all(|link| link.name != **name))
    {
        Some(name) => format!(
            "there is no interface {name}; the interfaces here are {}",
            list(&all)
        ),
        None if chosen.is_empty() => {
            format!(
                "no interface here has hardware behind it; the interfaces are {}",
                list(&all)
            )
        }
        None => return Ok(chosen),
    };
    Err(Finding::error(message, "name one of those interfaces"))
}
