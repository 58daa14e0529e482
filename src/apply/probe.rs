//! The one way in which a link is probed, for `apply` and for `probe` alike, and the proofs that it leaves.

use std::time::SystemTime;

use prejoin_core::driver::{self, Obstacle, XdpLimits};
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{
    CheckResult, CheckResults, Conditions, Link, ObjectProgram, ObjectReport, Observation, Proof, XdpMode, XdpReport,
    XdpUse,
};
use prejoin_core::plan::occupied;
use serde::{Deserialize, Serialize};

use super::checks;
use super::host::{Attacher, Host};
use super::observe::{read_for_xdp, with_program_name};
use super::refusal::take_refusal;
use crate::bpf::{Attachment, PASS_REPLIES, ProbeError, ProbeTask};
use crate::state::{Record, Store};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<Proof>,
}

impl Record for Proofs {
    const FILE: &str = "proofs.json";
}

/// Another program in driver mode is proof in itself, and then nothing is attached.
pub fn probe<'a>(
    host: &'a dyn Host,
    link: &Link,
    task: &ProbeTask,
) -> Result<(XdpReport, Option<Attachment<'a>>), Box<Finding>> {
    let (link, report) = (with_program_name(host, link.clone()), XdpReport::unproved(&link.name, task.mode));
    if let Some(program) = link.native_program().filter(|_| !task.may_swap) {
        let not_tried = checks::each(&task.checks, |_| Observation::Occupied(program.clone()));
        return Ok((report.in_use(program.clone()).checked(not_tried), None));
    }
    occupied(&link).map_or(Ok(()), Err)?;
    let attachment = host.attach_probe(&link, task).map_err(|error| explain(host, &link, task.mode, &error))?;
    let observations = checks::run(attachment.as_ref(), &link, &task.checks);
    Ok((report.probed(attachment.traffic()).checked(observations), Some(attachment)))
}

/// Attaches the operator's program for a trial. One that cuts the link off is taken off at once.
pub fn try_object<'a>(
    host: &'a dyn Host,
    link: &Link,
    program: &ObjectProgram,
    attach: &Attacher<'a>,
    findings: &mut Vec<Finding>,
) -> (XdpReport, Option<Attachment<'a>>) {
    let (link, ObjectProgram { name, sha256, mode, .. }) = (with_program_name(host, link.clone()), program.clone());
    let needs_frags = XdpLimits::of(&link.driver, host.platform(), XdpUse::Native).and_then(|limits| {
        let obstacles = (driver::of(&link.driver).xdp_obstacles)(&read_for_xdp(host, link.id.index).ok()?, limits);
        Some(obstacles.iter().any(|found| matches!(found, Obstacle::Mtu { .. } | Obstacle::PeerMtu { .. })))
    });
    let object = Some(ObjectReport { name, sha256, has_frags: mode == XdpMode::Frags, needs_frags });
    let report = XdpReport { object, ..XdpReport::unproved(&link.name, mode) };
    let attached = match &link.program {
        Some(other) => Err(Box::new(Finding::error(
            format!("{} runs XDP {other}, so there is no room to try {}", link.name, program.name),
            "try it on another interface, or have that program detached; prejoin never displaces one",
        ))),
        None => attach(&link).map_err(|error| explain(host, &link, mode, &error)),
    };
    let Ok(attachment) = attached.map_err(|finding| findings.push(*finding)) else { return (report, None) };
    let report = report.probed(attachment.traffic());
    let lost = report.traffic.asked.filter(|_| !report.traffic.replied);
    findings.extend(lost.map(|gateway| {
        let message =
            format!("program {} cut {} off from {gateway}, and was taken off at once", program.name, link.name);
        Finding::error(message, PASS_REPLIES)
    }));
    (report, lost.is_none().then_some(attachment))
}

fn explain(host: &dyn Host, link: &Link, mode: XdpMode, error: &ProbeError) -> Box<Finding> {
    let refusal = match error {
        ProbeError::Refused(cause) => take_refusal(host, link, mode, cause),
        _ => None,
    };
    Box::new(refusal.unwrap_or_else(|| error.error()))
}

impl Proofs {
    /// A proof that cannot be read only costs another probe.
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    /// Takes the place of the last one for that link and mode, but for the checks that worked and were not tried again.
    pub fn add(&mut self, conditions: Conditions, results: &CheckResults) {
        let earlier = self.proofs.iter().find(|old| old.conditions == conditions);
        let mut checks = earlier.map(|old| old.checks.clone()).unwrap_or_default();
        checks.retain(|_, result| *result == CheckResult::Works);
        checks.extend(results.iter().filter(|(_, result)| **result != CheckResult::NotTried));
        self.proofs.retain(|old| (old.conditions.link, old.conditions.mode) != (conditions.link, conditions.mode));
        self.proofs.push(Proof {
            at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            conditions,
            checks,
        });
    }
}
