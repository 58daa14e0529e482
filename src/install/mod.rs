//! `install`: the files, and what systemd must be told of them.

mod files;
mod uninstall;

use std::path::Path;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::OnFailure;
use serde::Serialize;

use self::files::Installation;
pub use self::files::installed_policy;
pub use self::uninstall::{Uninstalled, uninstall};
use crate::state::{State, VERDICT};
use crate::system::{
    DAEMON, GATE, NODEADM_RUN, NRI_PLUGIN, PUBLISHER, Systemd, is_installed, tool,
};

const TIME_TO_RELABEL: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    pub on_failure: OnFailure,
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
}

pub fn install(root: &Path, policy: Option<OnFailure>, now: bool) -> Result<Installed> {
    let mut installation = Installation::at(root)?;
    let systemd = Systemd::find().filter(|_| installation.is_this_machines());
    if now && systemd.is_none() {
        let fix = "leave out --now: prejoin then runs at the next boot";
        return Err(Finding::error(
            "--now needs a running systemd, and there is none here",
            fix,
        ));
    }
    let on_failure = policy
        .or_else(|| installed_policy(root))
        .unwrap_or(OnFailure::Join);
    let mut findings = Vec::from_iter(installation.install(on_failure)?);
    findings.extend(warning_of(relabel(&installation)));
    let had_failed = installation.remove_retry()?;
    if let Some(systemd) = systemd {
        systemd.systemctl(&["daemon-reload"])?;
        // It runs once a boot, and an upgrade must not run the hooks again.
        if now && !State::default().has_mark(VERDICT) {
            // The gate comes after cloud-final, so waiting for it from a user-data script would never end.
            systemd.systemctl(&["start", "--no-block", GATE])?;
        }
        if now {
            systemd.systemctl(&["restart", "--no-block", DAEMON])?;
            systemd.systemctl(&["try-restart", "--no-block", PUBLISHER, NRI_PLUGIN])?;
        }
        // The installer's drop-in has held the join. The gate decides now.
        if now && had_failed && systemd.unit(NODEADM_RUN)?.active_state == "failed" {
            systemd.start_the_join()?;
        }
    }
    Ok(Installed {
        on_failure,
        files: installation.files,
        findings,
    })
}

/// With a wrong SELinux label systemd cannot execute the binary. Each file was made in its own directory,
/// and so has that one's label, which is the best that can be done under another root.
fn relabel(installation: &Installation) -> Result<()> {
    if installation.is_this_machines()
        && !installation.files.is_empty()
        && is_installed("restorecon")
    {
        let arguments: Vec<_> = ["-F"]
            .into_iter()
            .chain(installation.files.iter().map(String::as_str))
            .collect();
        tool("restorecon", &arguments, Deadline::after(TIME_TO_RELABEL))?;
    }
    Ok(())
}
