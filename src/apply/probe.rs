//! The one way in which a link is probed, for `apply` and for `probe` alike.

use prejoin_core::finding::{Explain, Finding, Result};
use prejoin_core::model::{Link, Observation, XdpMode, XdpReport};
use prejoin_core::plan::occupied;

use super::checks::{each_check, run_checks};
use super::host::Host;
use super::refusal::take_refusal;
use crate::bpf::{AttachError, Attachment, ProbeTask};

/// Another program in driver mode is proof in itself, and then nothing is attached.
pub fn probe_link<'a>(
    host: &'a dyn Host,
    link: &Link,
    task: &ProbeTask,
) -> Result<(XdpReport, Option<Attachment<'a>>)> {
    let link = host.with_program_name(link.clone());
    let report = XdpReport::unproved(&link.name, task.mode);
    if let Some(program) = link.native_program().filter(|_| task.in_place_of.is_none()) {
        let not_tried = each_check(&task.checks, |_| Observation::Occupied(program.clone()));
        return Ok((report.in_use(program.clone()).checked(not_tried), None));
    }
    if let Some(finding) = occupied(&link) {
        return Err(finding);
    }
    let attachment = host
        .attach_probe(&link, task)
        .map_err(|error| not_attached(host, &link, task.mode, error))?;
    let observations = run_checks(attachment.as_ref(), &link, &task.checks);
    Ok((
        report.probed(attachment.traffic()).checked(observations),
        Some(attachment),
    ))
}

pub fn not_attached(host: &dyn Host, link: &Link, mode: XdpMode, error: AttachError) -> Finding {
    match error {
        AttachError::Refused(cause) => {
            take_refusal(host, link, mode, &cause).unwrap_or_else(|| {
                cause
                    .during(format!("attach an XDP program to {}", link.name))
                    .error()
            })
        }
        AttachError::Other(finding) => finding,
    }
}
