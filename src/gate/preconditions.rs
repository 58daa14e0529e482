//! What must hold before a node can join. Checking it here names the cause, where kubelet would show only a symptom.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, list};
use prejoin_core::model::CONFIG_FAILED;

use crate::system::{Answer, ENVIRONMENT_FILE, KUBELET, NODEADM_CONFIG, Systemd, Unit, exists};

/// nodeadm and the user's scripts have both ended by now, so only a straggler could still write a file.
const TIME_FOR_FILES: Duration = Duration::from_secs(20);
const UNIT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIME_TO_DIAGNOSE: Duration = Duration::from_secs(15);

/// Without systemd there is only the file to go by.
pub fn check_preconditions(deadline: Deadline) -> Result<()> {
    let mut files = vec![ENVIRONMENT_FILE.to_owned()];
    if let Some(systemd) = Systemd::find().map(|systemd| systemd.until(deadline)) {
        // The file is in /etc and may be left from an earlier boot, so the unit is asked first.
        check_nodeadm_config(systemd, deadline)?;
        let kubelet = systemd.unit(KUBELET)?;
        if kubelet.exists {
            files = kubelet.environment_files;
        }
    }
    if deadline
        .within(TIME_FOR_FILES)
        .wait_until(|| files.iter().all(|file| exists(file)))
        .is_err()
    {
        files.retain(|file| !exists(file));
        return Err(Finding::error(
            format!(
                "kubelet cannot start without {}, which is missing",
                list(files)
            ),
            "find what removed it, or remove the kubelet drop-in that asks for it: `systemctl cat kubelet`",
        ));
    }
    Ok(())
}

/// nodeadm-run requires it, so the node then cannot join under any policy.
pub fn nodeadm_config_has_failed(deadline: Deadline) -> bool {
    let unit =
        Systemd::find().and_then(|systemd| systemd.until(deadline).unit(NODEADM_CONFIG).ok());
    unit.is_some_and(|unit| unit.result != "success")
}

fn check_nodeadm_config(systemd: Systemd, deadline: Deadline) -> Result<()> {
    let mut unit = systemd.unit(NODEADM_CONFIG)?;
    while unit.is_starting() {
        if let Err(stopped) = deadline.sleep(UNIT_POLL_INTERVAL) {
            let fix = "see `journalctl -u nodeadm-config`: it is most often waiting for IMDS or the EC2 API";
            return Err(diagnosed(
                format!("nodeadm-config was still running when {stopped}"),
                fix,
            ));
        }
        unit = systemd.unit(NODEADM_CONFIG)?;
    }
    if unit.has_succeeded() {
        return Ok(());
    }
    let Unit {
        exists,
        result,
        exit_status,
        ..
    } = unit;
    Err(if !exists {
        Finding::error(
            format!("there is no {NODEADM_CONFIG} on this machine"),
            "use an EKS image of Amazon Linux 2023; elsewhere, run `prejoin apply` in place of the gate",
        )
    } else if result == "success" {
        Finding::error(
            "nodeadm-config has not run in this boot",
            "check that it is enabled, and look in the journal for an ordering cycle",
        )
    } else {
        diagnosed(
            format!(
                "nodeadm-config failed ({result}, status {exit_status}), so kubelet has no config and the node cannot join"
            ),
            "fix the NodeConfig in the user data, and launch a new node; see `journalctl -u nodeadm-config`",
        )
    })
}

/// Where it failed or hangs, its logs say why. The gate's own time may have run out.
fn diagnosed(message: String, fix: &str) -> Finding {
    let cause = Answer::ask(TIME_TO_DIAGNOSE).and_then(|answer| answer.first_cause(CONFIG_FAILED));
    cause.unwrap_or_else(|| Finding::error(message, fix))
}
