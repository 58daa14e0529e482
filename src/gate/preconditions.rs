//! What must hold before a node can join. Checking it here names the cause, where kubelet would show only a symptom.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, list};
use prejoin_core::model::CONFIG_FAILED;

use super::kubelet_flags;
use crate::apply::Host;
use crate::status::explain_this_node;
use crate::system::{KUBELET, NODEADM_CONFIG, Systemd, Unit};

/// nodeadm and the user's scripts have both ended by now, so only a straggler could still write a file.
const TIME_FOR_FILES: Duration = Duration::from_secs(20);
const UNIT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIME_TO_DIAGNOSE: Duration = Duration::from_secs(15);

/// Without systemd there is only the file to go by.
pub fn check(host: &dyn Host, deadline: Deadline) -> Result<(), Box<Finding>> {
    let mut files = vec![kubelet_flags::ENVIRONMENT_FILE.to_owned()];
    if let Some(systemd) = Systemd::of(host).map(|systemd| systemd.until(deadline)) {
        // The file is in /etc and may be left from an earlier boot, so the unit is asked first.
        nodeadm_config(host, systemd, deadline)?;
        let kubelet = systemd.unit(KUBELET).map_err(|error| error.error())?;
        if kubelet.exists {
            files = kubelet.environment_files;
        }
    }
    let waited = deadline.within(TIME_FOR_FILES).wait_for(|| {
        files.retain(|file| !host.exists(file));
        files.is_empty().then_some(())
    });
    let fix = "find what removed it, or remove the kubelet drop-in that asks for it: `systemctl cat kubelet`";
    waited.map_err(|_| {
        Finding::error(format!("kubelet cannot start without {}, which is missing", list(files)), fix).into()
    })
}

/// nodeadm-run requires it, so the node then cannot join under any policy.
pub fn nodeadm_config_has_failed(host: &dyn Host, deadline: Deadline) -> bool {
    let unit = Systemd::of(host).and_then(|systemd| systemd.until(deadline).unit(NODEADM_CONFIG).ok());
    unit.is_some_and(|unit| unit.result != "success")
}

fn nodeadm_config(host: &dyn Host, systemd: Systemd<'_>, deadline: Deadline) -> Result<(), Box<Finding>> {
    // Where it failed or hangs, its logs say why. The gate's own time may have run out.
    let diagnosed = |message: String, fix: &str| {
        let explanation = explain_this_node(host, Deadline::after(TIME_TO_DIAGNOSE));
        explanation.first_cause(CONFIG_FAILED).unwrap_or_else(|| Finding::error(message, fix))
    };
    Err(Box::new(loop {
        break match systemd.unit(NODEADM_CONFIG).map_err(|error| error.error())? {
            unit if unit.has_succeeded() => return Ok(()),
            unit if unit.is_starting() => {
                let Err(stopped) = deadline.sleep(UNIT_POLL_INTERVAL) else { continue };
                let fix = "see `journalctl -u nodeadm-config`: it is most often waiting for IMDS or the EC2 API";
                diagnosed(format!("nodeadm-config was still running when {stopped}"), fix)
            }
            Unit { exists: false, .. } => Finding::error(
                format!("there is no {NODEADM_CONFIG} on this machine"),
                "use an EKS image of Amazon Linux 2023; elsewhere, run `prejoin apply` in place of the gate",
            ),
            Unit { result, .. } if result == "success" => Finding::error(
                "nodeadm-config has not run in this boot",
                "check that it is enabled, and look in the journal for an ordering cycle",
            ),
            Unit { result, exit_status, .. } => diagnosed(
                format!(
                    "nodeadm-config failed ({result}, status {exit_status}), so kubelet has no config and the node cannot join"
                ),
                "fix the NodeConfig in the user data, and launch a new node; see `journalctl -u nodeadm-config`",
            ),
        };
    }))
}
