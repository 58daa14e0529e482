//! What must hold before a node can join. Checking it here names the cause, where kubelet would show only a symptom.

use std::path::Path;
use std::time::Duration;

use crate::deadline::{Deadline, Stopped};
use crate::explain::{self, CONFIG_FAILED};
use crate::finding::{Explain, Finding, list};
use crate::node::process::ToolError;
use crate::node::systemd::{KUBELET, NODEADM_CONFIG, Systemd, Unit};

const KUBELET_ENVIRONMENT: &str = "/etc/eks/kubelet/environment";
/// nodeadm and the user's scripts have both ended by now, so only a straggler could still write a file.
const TIME_FOR_FILES: Duration = Duration::from_secs(20);
const UNIT_POLL_INTERVAL: Duration = Duration::from_millis(500);
const TIME_TO_DIAGNOSE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
enum Unmet {
    #[error("nodeadm-config failed ({}, status {}), so kubelet has no config and the node cannot join", .0.result, .0.exit_status)]
    ConfigFailed(Unit),
    #[error("nodeadm-config has not run in this boot")]
    ConfigNeverRan,
    #[error("there is no {NODEADM_CONFIG} on this machine")]
    NoNodeadm,
    #[error("nodeadm-config was still running when {0}")]
    ConfigUnfinished(Stopped),
    #[error("kubelet cannot start without {}, which is missing", list(.0))]
    MissingFiles(Vec<String>),
    #[error(transparent)]
    Tool(#[from] ToolError),
}

/// Without systemd there is only the file to go by.
pub fn check(deadline: Deadline) -> Result<(), Box<Finding>> {
    let mut files = vec![KUBELET_ENVIRONMENT.to_owned()];
    if let Some(systemd) = Systemd::here() {
        // The file is in /etc and may be left from an earlier boot, so the unit is asked first.
        nodeadm_config(systemd.until(deadline), deadline).map_err(|unmet| diagnosed(&unmet))?;
        let kubelet = systemd.until(deadline).unit(KUBELET).map_err(|error| error.error())?;
        if kubelet.exists {
            files = kubelet.environment_files;
        }
    }
    let waited = deadline.within(TIME_FOR_FILES).wait_for(|| {
        files.retain(|file| !is_present(file));
        files.is_empty().then_some(())
    });
    waited.map_err(|_| Unmet::MissingFiles(files).error().into())
}

/// `EnvironmentFile=` takes patterns too.
fn is_present(file: &str) -> bool {
    Path::new(file).exists() || glob::glob(file).is_ok_and(|mut matches| matches.next().is_some())
}

fn nodeadm_config(systemd: Systemd, deadline: Deadline) -> Result<(), Unmet> {
    loop {
        match systemd.unit(NODEADM_CONFIG)? {
            unit if unit.has_succeeded() => return Ok(()),
            unit if unit.is_starting() => deadline.sleep(UNIT_POLL_INTERVAL).map_err(Unmet::ConfigUnfinished)?,
            unit if !unit.exists => return Err(Unmet::NoNodeadm),
            unit if unit.result == "success" => return Err(Unmet::ConfigNeverRan),
            unit => return Err(Unmet::ConfigFailed(unit)),
        }
    }
}

/// Where nodeadm-config failed or hangs, its logs say why.
fn diagnosed(unmet: &Unmet) -> Finding {
    let has_run = matches!(unmet, Unmet::ConfigFailed(_) | Unmet::ConfigUnfinished(_));
    // The gate's own time may have run out.
    let explanation = has_run.then(|| explain::this_node(Deadline::after(TIME_TO_DIAGNOSE)));
    explanation.and_then(|explanation| explanation.first_cause(CONFIG_FAILED)).unwrap_or_else(|| unmet.error())
}

impl Explain for Unmet {
    fn fix(&self) -> String {
        match self {
            Self::ConfigFailed(_) => {
                "mend the NodeConfig in the user data, and launch a new node; see `journalctl -u nodeadm-config`"
            }
            Self::ConfigNeverRan => "check that it is enabled, and look in the journal for an ordering cycle",
            Self::NoNodeadm => {
                "use an EKS image of Amazon Linux 2023; elsewhere, run `prejoin apply` in place of the gate"
            }
            Self::ConfigUnfinished(_) => {
                "see `journalctl -u nodeadm-config`: it is most often waiting for IMDS or the EC2 API"
            }
            Self::MissingFiles(_) => {
                "find what removed it, or remove the kubelet drop-in that asks for it: `systemctl cat kubelet`"
            }
            Self::Tool(error) => return error.fix(),
        }
        .to_owned()
    }
}
