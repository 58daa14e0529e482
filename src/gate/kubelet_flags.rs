//! What kubelet's drop-in runs: gives the Node its labels and its taint from its first registration.
//!
//! nodeadm's own drop-in directory would not do. Old releases ignore it, and new ones answer a file there by writing
//! all their files again, which wipes what scripts and hooks have changed in them.

use std::path::Path;

use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{OnFailure, Publication};
use prejoin_core::plan::Audience;
use serde::Serialize;

use crate::apply::Machine;
use crate::publish::{has_kubeconfig, note_kubelets_start};
use crate::state::{KUBELET_ENVIRONMENT, PRIVATE, State};
use crate::status::status;
use crate::system::{KUBELET, KubeletArguments, Systemd, TAINT};

#[derive(Debug, Default, Serialize)]
pub struct AddedFlags {
    pub flags: Vec<String>,
    pub findings: Vec<Finding>,
}

/// `given` is the variable as systemd has it for kubelet, where this runs in kubelet's unit.
pub fn add_flags(machine: &Machine, given: Option<&str>) -> Result<AddedFlags> {
    let state = &machine.state;
    state.remove_plain(KUBELET_ENVIRONMENT)?;
    let has_failed = state.verdict() == Some(OnFailure::Taint);
    let mut added = AddedFlags::default();
    let report = status(machine, None, Audience::Anyone)?;
    if !has_failed && report.publish != Some(true) {
        return Ok(added);
    }
    let arguments = match given.map_or_else(KubeletArguments::read, KubeletArguments::new) {
        Err(_) if !has_failed && !has_kubeconfig() => return Ok(added),
        read => read?,
    };
    if report.publish == Some(true) {
        // Labels that nothing can take back must not be given. The publisher sets them once it can.
        if is_within_the_publishers_reach(&arguments) {
            added
                .flags
                .push(KubeletArguments::labels_flag(&Publication::of(&report)));
        }
        added
            .findings
            .extend(warning_of(note_kubelets_start(state)));
    }
    // A node that has been put right since, and registers anew, has no failure left to tell of.
    if has_failed && !(report.serving && report.readiness.ready) {
        match taints_flag(state, &arguments) {
            Ok(flag) => added.flags.push(flag),
            Err(finding) => {
                let message = format!("the taint {TAINT} cannot be set: {}", finding.message);
                added.findings.push(Finding { message, ..finding });
            }
        }
    }
    if !added.flags.is_empty() {
        state.write_plain(
            KUBELET_ENVIRONMENT,
            &arguments.environment_with(&added.flags),
            PRIVATE,
        )?;
    }
    Ok(added)
}

/// Its unit lets it see no more of `/var` and `/run`, unless the operator has added to that.
fn is_within_the_publishers_reach(arguments: &KubeletArguments) -> bool {
    let kubeconfig = Path::new(arguments.value_of("--kubeconfig").unwrap_or_default());
    kubeconfig.starts_with("/var/lib/kubelet")
        || !kubeconfig.starts_with("/var") && !kubeconfig.starts_with("/run")
}

fn taints_flag(state: &State, arguments: &KubeletArguments) -> Result<String> {
    if let Some(systemd) = Systemd::find() {
        let unit = systemd.unit(KUBELET)?;
        if !unit
            .optional_environment_files
            .iter()
            .any(|file| state.path(KUBELET_ENVIRONMENT) == *file)
        {
            return Err(Finding::error(
                "kubelet's unit does not have prejoin's drop-in",
                "run `prejoin install`",
            ));
        }
        KubeletArguments::check_command(&unit.command)?;
    }
    arguments.taints_flag(&arguments.read_configs()?)
}
