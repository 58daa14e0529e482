//! `uninstall`: takes the files away, and what prejoin has left elsewhere.

use std::path::Path;

use prejoin_core::finding::{Finding, Result, any_error, warning_of};
use serde::Serialize;

use super::files::{Installation, UNITS};
use crate::apply::{Consent, Machine, NotBegun, Restored, Revert, indexes_of, is_serving, revert};
use crate::kernel::{Kernel, check_privilege};
use crate::publish::withdraw;
use crate::state::{
    KUBELET_ENVIRONMENT, METRICS_FILE, PluginRecord, RELEASED, RepairHistory, State, TAINT_MISSING,
    VERDICT,
};
use crate::system::Systemd;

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

/// With `consent_to_revert`, the links are put back too.
pub fn uninstall(
    root: &Path,
    consent_to_revert: Option<&Consent>,
    purge: bool,
) -> Result<Uninstalled, NotBegun> {
    if let Some(consent) = consent_to_revert {
        check_privilege()?;
        Revert::with_consent(&Machine::open()?, consent)?;
    }
    let state = State::default();
    let mut installation = Installation::at(root)?;
    let is_this_machines = installation.is_this_machines();
    let was_held = is_this_machines && state.is_held() && !is_serving(&state);

    // First, so that nothing which is left over can hold a later join.
    installation.remove_drop_ins()?;
    installation.remove_retry()?;
    if let Some(systemd) = Systemd::find().filter(|_| is_this_machines) {
        stop_units(systemd)?;
        installation.remove_units()?;
        systemd.systemctl(&["daemon-reload"])?;
        for name in [VERDICT, RELEASED, TAINT_MISSING, KUBELET_ENVIRONMENT] {
            state.remove_plain(name)?;
        }
    } else {
        installation.remove_units()?;
    }

    // With no daemon to refresh them, the metrics and the Node would go on saying that the node is ready.
    installation.remove_metrics(METRICS_FILE)?;
    let mut findings = Vec::new();
    let mut restored = None;
    if is_this_machines {
        match state.find::<RepairHistory>() {
            Ok(Some(history)) => {
                installation.remove_metrics(&history.metrics_file.to_string_lossy())?
            }
            other => findings.extend(warning_of(other)),
        }
        // Before the revert, which may take the network away for a moment.
        findings.extend(warning_of(withdraw(&state)));
        match consent_to_revert {
            Some(consent) => restored = Some(revert(&Machine::open()?, consent)?),
            None => findings.extend(unpin_if_told(&state)?),
        }
    }
    findings.splice(
        ..0,
        restored
            .iter()
            .flat_map(|restored| restored.findings.clone()),
    );

    // What could not be put back needs the binary for another try.
    if !any_error(&findings) {
        installation.remove_binary(purge)?;
    }
    let has_package = installation.has_package();
    Ok(Uninstalled {
        revert: restored,
        findings,
        was_held,
        has_package,
        files: installation.files,
    })
}

fn stop_units(systemd: Systemd) -> Result<()> {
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

/// For an uninstall that leaves the interfaces as they are. With no plugin, aws-node's next start gives pods 9001,
/// and with no daemon, networkd would then lower the interfaces under them.
fn unpin_if_told(state: &State) -> Result<Option<Finding>> {
    // If it is not known, leaving the interfaces to networkd is what cuts off no pod.
    if state
        .read::<PluginRecord>()
        .is_ok_and(|record| record.told.is_none())
    {
        return Ok(None);
    }
    for file in state.network_files(&indexes_of(&Kernel::open()?.links()?)) {
        if file.pinned_mtu.is_some() {
            state.pin_mtu(&file.name, None)?;
        }
    }
    Ok(Some(Finding::warning(
        "aws-node has prejoin's MTU only until its next start, and then fails if an XDP program is attached",
        "reboot or replace the node; `uninstall --revert` also takes prejoin's program off",
    )))
}
