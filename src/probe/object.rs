//! `probe --object`: tries the operator's program in place of the probe.

use std::os::fd::OwnedFd;

use prejoin_core::driver::{self, Obstacle, XdpLimits};
use prejoin_core::finding::Finding;
use prejoin_core::model::{Link, ObjectProgram, ObjectReport, Traffic, XdpMode, XdpReport, XdpUse};

use crate::apply::{Machine, not_attached, read_for_xdp};
use crate::bpf::{Attachment, PASS_REPLIES, with_program_name};

/// One that cuts the link off is taken off at once.
pub fn try_object(
    machine: &Machine,
    link: &Link,
    program: &ObjectProgram,
    loaded: &OwnedFd,
    findings: &mut Vec<Finding>,
) -> (XdpReport, Option<Attachment<'static>>) {
    let link = with_program_name(link.clone());
    let object = ObjectReport {
        name: program.name.clone(),
        sha256: program.sha256.clone(),
        has_frags: program.mode == XdpMode::Frags,
        needs_frags: needs_frags(machine, &link),
    };
    let report = XdpReport {
        object: Some(object),
        ..XdpReport::unproved(&link.name, program.mode)
    };
    if let Some(other) = &link.program {
        findings.push(Finding::error(
            format!("{} runs XDP {other}, so there is no room to try {}", link.name, program.name),
            "try it on another interface, or have that program detached; prejoin never displaces one",
        ));
        return (report, None);
    }
    let attachment = match machine.kernel.try_object(&link, loaded) {
        Ok(attachment) => attachment,
        Err(error) => {
            findings.push(not_attached(machine, &link, program.mode, error));
            return (report, None);
        }
    };
    let report = report.probed(attachment.traffic());
    if let Traffic {
        asked: Some(gateway),
        replied: false,
        ..
    } = report.traffic
    {
        let message = format!(
            "program {} cut {} off from {gateway}, and was taken off at once",
            program.name, link.name
        );
        findings.push(Finding::error(message, PASS_REPLIES));
        return (report, None);
    }
    (report, Some(attachment))
}

fn needs_frags(machine: &Machine, link: &Link) -> Option<bool> {
    let limits = XdpLimits::of(&link.driver, machine.kernel.platform, XdpUse::Native)?;
    let obstacles = (driver::of(&link.driver).xdp_obstacles)(
        &read_for_xdp(machine, link.id.index).ok()?,
        limits,
    );
    Some(
        obstacles
            .iter()
            .any(|found| matches!(found, Obstacle::Mtu { .. } | Obstacle::PeerMtu { .. })),
    )
}
