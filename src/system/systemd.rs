//! systemd, through `systemctl`.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Result;
use sd_notify::NotifyState;

use super::files::exists;
use super::process::tool;

pub const NODEADM_CONFIG: &str = "nodeadm-config.service";
pub const NODEADM_RUN: &str = "nodeadm-run.service";
pub const KUBELET: &str = "kubelet.service";
pub const GATE: &str = "prejoin.service";
pub const DAEMON: &str = "prejoin-daemon.service";
/// The installer makes it, when it fails.
pub const RETRY: &str = "prejoin-retry.service";
pub const AFTER_KUBELET: &str = "prejoin-after-kubelet.service";
/// A template, for the index of a link.
pub const LINK_HOOKS: &str = "prejoin-link@.service";
pub const NRI_PLUGIN: &str = "prejoin-nri.service";
pub const PUBLISHER: &str = "prejoin-publish.service";
pub const PUBLISHER_TRIGGER: &str = "prejoin-publish.path";

/// Longer than any of our units takes to stop.
const TIME_ALLOWED: Duration = Duration::from_secs(60);

/// Evidence that systemd runs this machine, and this network namespace.
#[derive(Clone, Copy)]
pub struct Systemd {
    deadline: Option<Deadline>,
}

/// What `systemctl show` says of a service.
#[derive(Clone, Debug, Default)]
pub struct Unit {
    pub exists: bool,
    pub active_state: String,
    pub result: String,
    pub exit_status: String,
    /// In this boot.
    pub has_started: bool,
    pub has_exited: bool,
    /// Only those that it cannot start without.
    pub environment_files: Vec<String>,
    pub optional_environment_files: Vec<String>,
    /// The words of its `ExecStart=`, with no variable expanded.
    pub command: String,
}

impl Systemd {
    pub fn find() -> Option<Self> {
        if exists("/run/systemd/system") && owns_run() {
            Some(Self { deadline: None })
        } else {
            None
        }
    }

    pub fn until(mut self, deadline: Deadline) -> Self {
        self.deadline = Some(deadline);
        self
    }

    pub fn systemctl(self, arguments: &[&str]) -> Result<Vec<String>> {
        tool("systemctl", arguments, self.deadline())
    }

    pub fn unit(self, name: &str) -> Result<Unit> {
        const PROPERTIES: &str = "--property=LoadState,ActiveState,Result,ExecMainStatus,EnvironmentFiles,ExecStart,\
                                  ExecMainStartTimestampMonotonic,ExecMainExitTimestampMonotonic";
        let mut unit = Unit::default();
        for line in self.systemctl(&["show", PROPERTIES, name])? {
            match line.split_once('=').unwrap_or_default() {
                ("LoadState", state) => unit.exists = state != "not-found",
                ("ActiveState", state) => state.clone_into(&mut unit.active_state),
                ("Result", result) => result.clone_into(&mut unit.result),
                ("ExecMainStatus", status) => status.clone_into(&mut unit.exit_status),
                ("ExecMainStartTimestampMonotonic", time) => unit.has_started = time != "0",
                ("ExecMainExitTimestampMonotonic", time) => unit.has_exited = time != "0",
                ("EnvironmentFiles", file) => {
                    unit.environment_files
                        .extend(file.strip_suffix(" (ignore_errors=no)").map(str::to_owned));
                    unit.optional_environment_files
                        .extend(file.strip_suffix(" (ignore_errors=yes)").map(str::to_owned));
                }
                ("ExecStart", command) => {
                    let words = command
                        .split(" ; ")
                        .find_map(|field| field.strip_prefix("argv[]="));
                    words.unwrap_or_default().clone_into(&mut unit.command);
                }
                _ => {}
            }
        }
        Ok(unit)
    }

    pub fn start_the_join(self) -> Result<()> {
        // nodeadm-run requires nodeadm-config, which would run again and overwrite what user scripts changed in its files.
        let job_mode = if self.unit(NODEADM_CONFIG)?.has_succeeded() {
            "ignore-requirements"
        } else {
            "replace"
        };
        self.systemctl(&["start", "--no-block", "--job-mode", job_mode, NODEADM_RUN])?;
        Ok(())
    }

    fn deadline(self) -> Deadline {
        self.deadline
            .map_or(Deadline::after(TIME_ALLOWED), |deadline| {
                deadline.within(TIME_ALLOWED)
            })
    }
}

/// Outside a unit there is no one to tell.
pub fn notify_ready() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

pub fn notify_alive() {
    let _ = sd_notify::notify(&[NotifyState::Watchdog]);
}

/// How often the unit's watchdog should hear from the process.
pub fn heartbeat_interval() -> Option<Duration> {
    sd_notify::watchdog_enabled().map(|allowed| allowed / 4)
}

impl Unit {
    pub fn is_starting(&self) -> bool {
        self.active_state == "activating"
    }

    /// nodeadm's units are oneshots that do not remain, so they are `inactive` both before and after a success.
    pub fn has_succeeded(&self) -> bool {
        self.has_exited && self.result == "success" && !self.is_starting()
    }
}

/// False where `/run` is PID 1's while the network namespace is not, as under `ip netns exec`.
/// systemd's state then describes other links than ours, by the same indexes.
pub fn owns_run() -> bool {
    is_same_file("/proc/self/ns/net", "/proc/1/ns/net") != Some(false)
        || is_same_file("/run", "/proc/1/root/run") != Some(true)
}

fn is_same_file(one: &str, other: &str) -> Option<bool> {
    let one = fs::metadata(one).ok()?;
    let other = fs::metadata(other).ok()?;
    Some(one.dev() == other.dev() && one.ino() == other.ino())
}
