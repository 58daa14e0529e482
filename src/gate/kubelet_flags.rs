//! What kubelet's drop-in runs: gives the Node its labels and its taint from its first registration.
//!
//! nodeadm's own drop-in directory would not do. Old releases ignore it, and new ones answer a file there by writing
//! all their files again, which wipes what scripts and hooks have changed in them.

use prejoin_core::config::yaml;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{OnFailure, Publication};
use serde::Serialize;

use crate::apply::{Host, NodeError};
use crate::state::verdict;
use crate::system::{KUBELET, KubeletArguments, KubeletConfig, Systemd, TAINT};
use crate::{publish, status};

/// nodeadm's.
pub const ENVIRONMENT_FILE: &str = "/etc/eks/kubelet/environment";
/// Ours, in the store.
pub const ADDITIONS_FILE: &str = "kubelet.env";

#[derive(Debug, Default, Serialize)]
pub struct AddedFlags {
    pub flags: Vec<String>,
    pub findings: Vec<Finding>,
}

/// `given` is the variable as systemd has it for kubelet, where this runs in kubelet's unit.
pub fn add_flags(host: &dyn Host, given: Option<&str>) -> Result<AddedFlags, NodeError> {
    host.store().remove_plain(ADDITIONS_FILE)?;
    let has_failed = verdict::read(host) == Some(OnFailure::Taint);
    let mut added = AddedFlags::default();
    let report = status::status(host, None)?;
    if !has_failed && report.publish != Some(true) {
        return Ok(added);
    }
    let arguments = given.map_or_else(|| arguments(host), |text| Ok(KubeletArguments::new(text)?))?;
    if report.publish == Some(true) {
        added.flags.push(KubeletArguments::labels_flag(&Publication::of(&report)));
        added.findings.extend(publish::note_kubelets_start(host).err().map(|error| error.warning()));
    }
    // A node that has been put right since, and registers anew, has no failure left to tell of.
    if has_failed && !(report.serving && report.readiness.ready) {
        match taints_flag(host, &arguments) {
            Ok(flag) => added.flags.push(flag),
            Err(NodeError { finding, .. }) => {
                let message = format!("the taint {TAINT} cannot be set: {}", finding.message);
                added.findings.push(Finding { message, ..*finding });
            }
        }
    }
    if !added.flags.is_empty() {
        host.store().write_private(ADDITIONS_FILE, &arguments.environment_with(&added.flags))?;
    }
    Ok(added)
}

/// As nodeadm, and any script after it, has left them.
pub fn arguments(host: &dyn Host) -> Result<KubeletArguments, NodeError> {
    Ok(KubeletArguments::in_environment_file(&read(host, ENVIRONMENT_FILE)?)?)
}

fn taints_flag(host: &dyn Host, arguments: &KubeletArguments) -> Result<String, NodeError> {
    if let Some(systemd) = Systemd::of(host) {
        let unit = systemd.unit(KUBELET)?;
        if !unit.optional_environment_files.iter().any(|file| host.store().path(ADDITIONS_FILE) == *file) {
            return Err(
                Finding::error("kubelet's unit does not have prejoin's drop-in", "run `prejoin install`").into()
            );
        }
        KubeletArguments::check_command(&unit.command)?;
    }
    let directory = arguments.value_of("--config-dir").filter(|directory| !directory.is_empty());
    // kubelet walks the directory, in the order of the names.
    let drop_ins = directory.map(|directory| host.matching(&format!("{}/**/*.conf", glob::Pattern::escape(directory))));
    let main = arguments.value_of("--config").filter(|path| !path.is_empty()).map(str::to_owned);
    let configs = main.into_iter().chain(drop_ins.unwrap_or_default()).map(|path| config(host, &path));
    Ok(arguments.taints_flag(&configs.collect::<Result<Vec<_>, _>>()?)?)
}

fn config(host: &dyn Host, path: &str) -> Result<KubeletConfig, NodeError> {
    yaml::parse_like_nodeadm(&read(host, path)?).map_err(|error| error.error().at(path, error.mark).into())
}

fn read(host: &dyn Host, path: &str) -> Result<String, NodeError> {
    let missing = || Finding::error(format!("there is no {path}"), "run this on an EKS node, after nodeadm-config");
    Ok(String::from_utf8_lossy(&host.read_file(path)?.ok_or_else(missing)?).into_owned())
}
