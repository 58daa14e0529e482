//! `probe`: attaches to links as they are, with no config, checks the data path, and counts what arrives.

mod meter;

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::driver;
use prejoin_core::finding::{Explain, Finding, Severity, list};
use prejoin_core::model::{AttachMode, Check, CheckResult, Link, PortAction, XdpReport};
use prejoin_core::plan::Disruption;
use serde::Serialize;

use self::meter::Meter;
use crate::apply::{self, Consent, Host, NodeError};
use crate::bpf::{Attachment, ProbeTask};
use crate::hooks::excusing_probe;

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub struct Request<'a> {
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
pub fn run(
    host: &dyn Host,
    request: &Request<'_>,
    consent: &Consent,
    watch: &mut dyn FnMut(&[XdpReport]),
) -> Result<Probed, NodeError> {
    let (links, task) = (choose(host, request.links)?, &request.task);
    let program = request.object.map(|(path, name)| host.inspect_object(path, name, None)).transpose()?;
    if task.port.is_some() {
        links.iter().try_for_each(|link| check_room_for_action(host, link, task))?;
    }
    let free =
        links.iter().filter(|link| link.program.as_ref().is_none_or(|program| program.mode == AttachMode::Offload));
    consent.check(host, &free.map(|link| Disruption::Probe(link.name.clone())).collect::<Vec<_>>())?;
    let loaded = match &program {
        Some(program) => host.load_object(program).map(|attach| Some((program, attach))).map_err(|error| error.error()),
        None => host.load_probe(task).map(|()| None).map_err(|error| error.error()),
    };
    let object = match loaded {
        Ok(object) => object,
        Err(finding) => return Ok(Probed { findings: vec![finding], ..Probed::default() }),
    };

    let (mut probed, mut counted) = (Probed::default(), Vec::new());
    excusing_probe(host, || {
        for link in &links {
            let (report, attachment) = match &object {
                Some((program, attach)) => apply::try_object(host, link, program, attach, &mut probed.findings),
                None => probe(host, link, request, &mut probed.findings),
            };
            // Without a duration there is no reason to keep a link's XDP hook taken.
            if request.duration.is_some() && (attachment.is_some() || report.program.is_some()) {
                counted.push((probed.links.len(), link, attachment));
            }
            probed.links.push(report);
        }
    });
    if let Some(duration) = request.duration {
        count(host, counted, duration, &mut probed, watch);
    }
    Ok(probed)
}

fn probe<'a>(
    host: &'a dyn Host,
    link: &Link,
    request: &Request<'_>,
    findings: &mut Vec<Finding>,
) -> (XdpReport, Option<Attachment<'a>>) {
    let (report, attachment) = apply::probe(host, link, &request.task).unwrap_or_else(|finding| {
        findings.push(*finding);
        let results = request.task.checks.iter().map(|check| (*check, CheckResult::NotTried)).collect();
        (XdpReport::unproved(&link.name, request.task.mode).with_results(&results), None)
    });
    findings.extend(apply::check_findings(link, &report, |check, result| {
        (result != CheckResult::Unsupported || request.required_checks.contains(&check)).then_some(Severity::Error)
    }));
    (report, attachment)
}

/// Each of `counted` has its position in the report.
fn count(
    host: &dyn Host,
    counted: Vec<(usize, &Link, Option<Attachment<'_>>)>,
    duration: Duration,
    probed: &mut Probed,
    watch: &mut dyn FnMut(&[XdpReport]),
) {
    let mut meters = Vec::new();
    for (position, link, attachment) in counted {
        let meter = Meter::start(host, link, attachment, &probed.links[position]);
        if meter.has_something_to_count() {
            meters.push((position, meter));
        } else {
            let message = format!("packets on {} cannot be counted: its driver has no XDP counters", link.name);
            probed.findings.push(Finding::warning(message, "read the attached program's own counters"));
        }
    }
    tracing::debug!("counting traffic on {}", prejoin_core::finding::count(meters.len(), "interface"));
    let mut deadline = (!meters.is_empty()).then(|| Deadline::after(duration));
    while let Some(running) = deadline {
        watch(&probed.links);
        deadline = running.sleep(REFRESH_INTERVAL).is_ok().then_some(running);
        for (position, meter) in &mut meters {
            meter.read_into(&mut probed.links[*position], deadline.is_none());
        }
    }
    excusing_probe(host, || drop(meters));
    probed.seconds = probed.links.iter().find_map(|link| Some(link.growth.as_ref()?.seconds));
}

/// Counting alone would pass for a test that had dropped or reflected the port.
fn check_room_for_action(host: &dyn Host, link: &Link, task: &ProbeTask) -> Result<(), NodeError> {
    let transmits = task.port.is_some_and(|(action, _)| action == PortAction::Tx);
    if let Some(release) = driver::known_to_crash(&link.driver, Check::Tx).filter(|_| transmits) {
        let message = format!("{} has {release}, which can crash the kernel when XDP transmits", link.name);
        return Err(Finding::error(message, driver::FIX_FOR_A_CRASH).into());
    }
    apply::with_program_name(host, link.clone()).native_program().map_or(Ok(()), |program| {
        let message = format!("{} runs XDP {program}, so the probe cannot act on a port there", link.name);
        Err(Finding::error(message, "leave out --action, or have that program detached; prejoin never displaces one")
            .into())
    })
}

fn choose(host: &dyn Host, names: &[String]) -> Result<Vec<Link>, NodeError> {
    let all = host.links()?;
    let is_chosen = |link: &&Link| if names.is_empty() { link.hardware } else { names.contains(&link.name) };
    let chosen: Vec<_> = all.iter().filter(is_chosen).cloned().collect();
    let message = match names.iter().find(|name| chosen.iter().all(|link| link.name != **name)) {
        Some(name) => format!("there is no interface {name}; the interfaces here are {}", list(&all)),
        None if chosen.is_empty() => {
            format!("no interface here has hardware behind it; the interfaces are {}", list(&all))
        }
        None => return Ok(chosen),
    };
    Err(Finding::error(message, "name one of those interfaces").into())
}
