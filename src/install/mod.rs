//! `install` and `uninstall`: the files, and what systemd must be told of them.

mod files;

use std::path::Path;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, any_error};
use prejoin_core::model::OnFailure;
use serde::Serialize;

pub use self::files::Installation;
use self::files::UNITS;
use crate::apply::{Consent, Host, METRICS_FILE, NodeError, Restored, is_serving, tune};
use crate::gate::kubelet_flags;
use crate::pods::cni;
use crate::state::{RELEASED, TAINT_MISSING, VERDICT, verdict};
use crate::system::{DAEMON, GATE, NRI_PLUGIN, PUBLISHER, Systemd, tool};
use crate::{publish, status};

const TIME_TO_RELABEL: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub on_failure: OnFailure,
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Uninstalled {
    pub revert: Option<Restored>,
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub was_held: bool,
    #[serde(skip)]
    pub has_package: bool,
}

pub fn install(host: &dyn Host, root: &Path, policy: Option<OnFailure>, now: bool) -> Result<Installed, NodeError> {
    let (mut installation, systemd) = open(host, root)?;
    if now && systemd.is_none() {
        let fix = "leave out --now: prejoin then runs at the next boot";
        return Err(Finding::error("--now needs a running systemd, and there is none here", fix).into());
    }
    let on_failure = policy.or_else(|| installation.policy()).unwrap_or(OnFailure::Join);
    let note = installation.install(on_failure)?;
    let findings = note.into_iter().chain(relabel(host, &installation)).collect();
    if let Some(systemd) = systemd {
        systemd.systemctl(&["daemon-reload"])?;
        // It runs once a boot, and an upgrade must not run the hooks again.
        if now && host.store().read_plain(VERDICT).is_none() {
            // The gate comes after cloud-final, so waiting for it from a user-data script would never end.
            systemd.systemctl(&["start", "--no-block", GATE])?;
        }
        if now {
            systemd.systemctl(&["restart", "--no-block", DAEMON])?;
            systemd.systemctl(&["try-restart", "--no-block", PUBLISHER, NRI_PLUGIN])?;
        }
    }
    Ok(Installed { on_failure, files: installation.files, findings })
}

/// With `revert`, the links are put back too, under that consent.
pub fn uninstall(
    host: &dyn Host,
    root: &Path,
    revert: Option<&Consent>,
    purge: bool,
) -> Result<Uninstalled, NodeError> {
    revert.map(|consent| tune::prepare_revert(host, consent)).transpose()?;
    let (mut installation, systemd) = open(host, root)?;
    let was_held = installation.is_this_machines() && verdict::is_held(host) && !is_serving(host);

    // First, so that nothing which is left over can hold a later join.
    installation.remove_drop_ins()?;
    systemd.map(stop_units).transpose()?;
    installation.remove_units()?;
    if let Some(systemd) = systemd {
        systemd.systemctl(&["daemon-reload"])?;
        [VERDICT, RELEASED, TAINT_MISSING, kubelet_flags::ADDITIONS_FILE]
            .iter()
            .try_for_each(|name| host.store().remove_plain(name))?;
    }
    // With no daemon to refresh them, they would go on saying that the node is ready.
    let named = status::repair_history(host).metrics_file.filter(|_| installation.is_this_machines());
    named
        .iter()
        .filter_map(|path| path.to_str())
        .chain([METRICS_FILE])
        .try_for_each(|path| installation.remove_metrics(path))?;

    // Before the revert, which may take the network away for a moment.
    let left_on_node = installation.is_this_machines().then(|| publish::withdraw(host).err()).flatten();

    let revert = revert.map(|consent| tune::revert(host, consent)).transpose()?;
    let mut findings: Vec<_> = revert.iter().flat_map(|restored| restored.findings.clone()).collect();
    if revert.is_none() && installation.is_this_machines() {
        findings.extend(cni::unpin_if_told(host)?);
    }
    findings.extend(left_on_node.map(|finding| *finding));
    // What could not be put back needs the binary for another try.
    if !any_error(&findings) {
        installation.remove_binary(purge)?;
    }
    Ok(Uninstalled { revert, findings, was_held, has_package: installation.has_package(), files: installation.files })
}

fn open<'a>(host: &'a dyn Host, root: &Path) -> Result<(Installation, Option<Systemd<'a>>), NodeError> {
    let installation = host.installation(root)?;
    let systemd = Systemd::of(host).filter(|_| installation.is_this_machines());
    Ok((installation, systemd))
}

fn stop_units(systemd: Systemd<'_>) -> Result<(), NodeError> {
    systemd.systemctl(&["daemon-reload"])?;
    for (name, _) in UNITS {
        if name.contains('@') {
            systemd.systemctl(&["stop", &name.replace('@', "@*")])?;
        } else if systemd.unit(name)?.exists {
            systemd.systemctl(&["stop", name])?;
            // Only a unit that has failed is still there to be reset.
            let _ = systemd.systemctl(&["reset-failed", name]);
        }
    }
    Ok(())
}

/// With a wrong SELinux label systemd cannot execute the binary. Each file was made in its own directory,
/// and so has that one's label, which is the best that can be done under another root.
fn relabel(host: &dyn Host, installation: &Installation) -> Option<Finding> {
    let arguments: Vec<_> = ["-F"].into_iter().chain(installation.files.iter().map(String::as_str)).collect();
    let is_due = installation.is_this_machines() && !installation.files.is_empty();
    let error = is_due.then(|| tool(host, "restorecon", &arguments, Deadline::after(TIME_TO_RELABEL)))?.err()?;
    (!error.cause.is_missing()).then(|| error.warning())
}
