//! Puts the binary, the units and nodeadm-run's drop-in in place, or takes them away.
//!
//! The RPM brings a binary and units of its own, and its scripts come here for the rest. Its files are never touched.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use super::NodeError;
use super::gate::verdict::{RELEASED, VERDICT};
use super::hooks::LASTING_DIR;
use super::process::{RunError, tool};
use super::systemd::{AFTER_KUBELET, DAEMON, GATE, Systemd};
use crate::config::OnFailure;
use crate::deadline::Deadline;
use crate::file::{FileError, create_dir, if_present, remove_file, replace_file};
use crate::finding::{Explain, Finding, Severity};
use crate::store::Store;
use crate::userdata::CONFIG_FILE;

const BINARY: &str = "/usr/local/bin/prejoin";
const UNIT_DIR: &str = "/etc/systemd/system";
const PACKAGED_BINARY: &str = "/usr/bin/prejoin";
const PACKAGED_UNIT_DIR: &str = "/usr/lib/systemd/system";
const WANTS_DIR: &str = "/etc/systemd/system/multi-user.target.wants";
const DROP_IN: &str = "/etc/systemd/system/nodeadm-run.service.d/prejoin.conf";
const DROP_IN_TEXT: &str = include_str!("../../units/nodeadm-run.service.d/prejoin.conf");
const POLICY_KEY: &str = "Environment=PREJOIN_ON_FAILURE=";
const TIME_TO_RELABEL: Duration = Duration::from_secs(30);

const UNITS: &[(&str, &str)] = &[
    (GATE, include_str!("../../units/prejoin.service")),
    (DAEMON, include_str!("../../units/prejoin-daemon.service")),
    (AFTER_KUBELET, include_str!("../../units/prejoin-after-kubelet.service")),
];

/// This machine's file system, or that of an image being built.
#[derive(Debug)]
pub struct Installation {
    root: PathBuf,
    /// Only on this machine, and only where systemd is running.
    systemd: Option<Systemd>,
    pub report: InstallReport,
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InstallReport {
    /// The files that were written or removed.
    pub files: Vec<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
#[error("--now needs a running systemd, and there is none here")]
pub struct NoSystemd;

#[derive(Debug, thiserror::Error)]
#[error("the package takes the place of {BINARY} and its units in {UNIT_DIR}, which are removed")]
struct CopyRemoved;

pub fn installed_policy(root: &Path) -> Option<OnFailure> {
    let text = fs::read_to_string(under(root, DROP_IN)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(POLICY_KEY)?.parse().ok())
}

/// An image is often built in a chroot that has no `/proc`.
fn own_binary() -> Result<Vec<u8>, FileError> {
    let running = Path::new("/proc/self/exe");
    let called_as =
        std::env::args_os().next().filter(|path| !running.exists() && path.as_encoded_bytes().contains(&b'/'));
    let path = called_as.as_ref().map_or(running, Path::new);
    fs::read(path).map_err(FileError::of("read", path))
}

fn under(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

impl Installation {
    pub fn at(root: Option<&Path>) -> Result<Self, FileError> {
        let root = root.unwrap_or(Path::new("/"));
        let root = root.read_dir().and_then(|_| root.canonicalize()).map_err(FileError::of("open", root))?;
        let systemd = Systemd::here().filter(|_| root == Path::new("/"));
        Ok(Self { root, systemd, report: InstallReport::default() })
    }

    /// Gives the policy that is in force. The drop-in goes last, so that an install which is cut off holds no join.
    pub fn install(&mut self, policy: Option<OnFailure>, now: bool) -> Result<OnFailure, NodeError> {
        if now && self.systemd.is_none() {
            return Err(NoSystemd.into());
        }
        let policy = policy.or_else(|| installed_policy(&self.root)).unwrap_or(OnFailure::Join);
        let binary = own_binary()?;
        let is_packaged =
            self.has_package() && fs::read(under(&self.root, PACKAGED_BINARY)).is_ok_and(|found| found == binary);
        if is_packaged {
            self.use_package()?;
        } else {
            self.use_copy(&binary)?;
        }
        let drop_in = DROP_IN_TEXT.replace(&format!("{POLICY_KEY}join"), &format!("{POLICY_KEY}{policy}"));
        self.write(DROP_IN, drop_in.as_bytes(), 0o644)?;
        self.relabel();

        if let Some(systemd) = self.systemd {
            systemd.systemctl(&["daemon-reload"])?;
            // It runs once a boot, and an upgrade must not run the hooks again.
            if now && !Store::default().path(VERDICT).exists() {
                // The gate comes after cloud-final, so waiting for it from a user-data script would never end.
                systemd.systemctl(&["start", "--no-block", GATE])?;
            }
            if now {
                systemd.systemctl(&["restart", "--no-block", DAEMON])?;
            }
        }
        Ok(policy)
    }

    pub fn has_package(&self) -> bool {
        under(&self.root, PACKAGED_UNIT_DIR).join(GATE).exists()
    }

    fn use_copy(&mut self, binary: &[u8]) -> Result<(), FileError> {
        self.write(BINARY, binary, 0o755)?;
        for (name, text) in UNITS {
            self.write(&format!("{UNIT_DIR}/{name}"), text.as_bytes(), 0o644)?;
        }
        self.enable_units_of(UNIT_DIR)
    }

    /// A copy from an earlier install would shadow the package, and miss its upgrades.
    fn use_package(&mut self) -> Result<(), FileError> {
        self.enable_units_of(PACKAGED_UNIT_DIR)?;
        for (name, _) in UNITS {
            remove_file(&under(&self.root, UNIT_DIR).join(name))?;
        }
        let was_there = remove_file(&under(&self.root, BINARY))?;
        self.report.findings.extend(was_there.then(|| CopyRemoved.finding(Severity::Note)));
        Ok(())
    }

    /// The drop-in goes first, so that nothing which is left over can hold a later join.
    pub fn remove_units(&mut self) -> Result<(), NodeError> {
        if self.remove(DROP_IN)? {
            // Fails, as it should, if others have drop-ins there too.
            let _ = under(&self.root, DROP_IN).parent().map(fs::remove_dir);
        }
        if let Some(systemd) = self.systemd {
            systemd.systemctl(&["daemon-reload"])?;
            for (name, _) in UNITS {
                if systemd.unit(name)?.exists {
                    systemd.systemctl(&["stop", name])?;
                    // Only a unit that has failed is still there to be reset.
                    let _ = systemd.systemctl(&["reset-failed", name]);
                }
            }
        }
        for (name, _) in UNITS {
            self.remove(&format!("{WANTS_DIR}/{name}"))?;
            self.remove(&format!("{UNIT_DIR}/{name}"))?;
        }
        if let Some(systemd) = self.systemd {
            systemd.systemctl(&["daemon-reload"])?;
            for file in [VERDICT, RELEASED] {
                remove_file(&Store::default().path(file))?;
            }
        }
        Ok(())
    }

    /// With `purge`, the config and the lasting state go too.
    pub fn remove_binary(&mut self, purge: bool) -> Result<(), NodeError> {
        self.remove(BINARY)?;
        for dir in [CONFIG_FILE.trim_end_matches("/config.yaml"), LASTING_DIR].into_iter().filter(|_| purge) {
            let path = under(&self.root, dir);
            if if_present(fs::remove_dir_all(&path)).map_err(FileError::of("remove", &path))?.is_some() {
                self.report.files.push(dir.to_owned());
            }
        }
        Ok(())
    }

    fn write(&mut self, path: &str, content: &[u8], mode: u32) -> Result<(), FileError> {
        if replace_file(&under(&self.root, path), content, mode)? {
            self.report.files.push(path.to_owned());
        }
        Ok(())
    }

    fn remove(&mut self, path: &str) -> Result<bool, FileError> {
        let was_there = remove_file(&under(&self.root, path))?;
        self.report.files.extend(was_there.then(|| path.to_owned()));
        Ok(was_there)
    }

    /// What `systemctl enable` does, for an image that has no `systemctl` of its own running.
    fn enable_units_of(&mut self, dir: &str) -> Result<(), FileError> {
        create_dir(&under(&self.root, WANTS_DIR))?;
        for (name, _) in UNITS.iter().filter(|(_, text)| text.contains("WantedBy=multi-user.target")) {
            let (link, unit) = (format!("{WANTS_DIR}/{name}"), Path::new(dir).join(name));
            let path = under(&self.root, &link);
            if !fs::read_link(&path).is_ok_and(|present| present == unit) {
                remove_file(&path)?;
                std::os::unix::fs::symlink(unit, &path).map_err(FileError::of("create", &path))?;
                self.report.files.push(link);
            }
        }
        Ok(())
    }

    /// With a wrong SELinux label systemd cannot execute the binary. Each file was made in its own directory,
    /// and so has that one's label, which is the best that can be done under another root.
    fn relabel(&mut self) {
        if self.root != Path::new("/") || self.report.files.is_empty() {
            return;
        }
        let arguments: Vec<_> = ["-F"].into_iter().chain(self.report.files.iter().map(String::as_str)).collect();
        match tool("restorecon", &arguments, Deadline::after(TIME_TO_RELABEL)) {
            Err(error) if !matches!(&error.cause, RunError::Start(cause) if cause.kind() == ErrorKind::NotFound) => {
                self.report.findings.push(error.warning());
            }
            _ => {}
        }
    }
}

impl Explain for NoSystemd {
    fn fix(&self) -> String {
        "leave out --now: the gate then runs at the next boot".to_owned()
    }
}

impl Explain for CopyRemoved {
    fn fix(&self) -> String {
        format!("call it as {PACKAGED_BINARY} from now on")
    }
}
