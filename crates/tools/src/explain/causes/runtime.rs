//! containerd failing to start.

use crate::explain::cause::{Cause, NO_JOIN, USUAL, error, found};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;

pub const CONFIG_FIX: &str = "correct `spec.containerd.config` in the NodeConfig, or the script that edits \
                              /etc/containerd/config.toml; `journalctl -b -u containerd` has the rest";
const CONTAINERD: Cause = Cause {
    stage: Stage::Kubelet,
    sources: &[LogSource::Containerd],
    ..USUAL
};

/// containerd only warns, and runs on without the service that kubelet needs.
pub const PLUGIN: Cause = Cause {
    rule: error(
        "containerd-plugin",
        "kubelet finds no container runtime, and exits at each start",
    ),
    signs: &["failed to load plugin"],
    // Every node fails to load some other plugins.
    along_with: &["io.containerd.grpc.v1.cri", "io.containerd.cri.v1."],
    ended_by: &["msg=\"starting containerd\""],
    assess: |seen, _| {
        found(
            format!(
                "containerd cannot load its CRI plugin: {}",
                seen.first.error()
            ),
            CONFIG_FIX,
        )
    },
    ..CONTAINERD
};

pub const FAILED: Cause = Cause {
    rule: error("containerd-failed", NO_JOIN),
    sources: &[LogSource::Containerd, LogSource::Systemd],
    signs: &[
        "containerd: failed to ",
        "containerd: invalid ",
        "containerd.service: Failed with result",
    ],
    unless: &["level="],
    ended_by: &["containerd successfully booted", "Started containerd"],
    assess: |seen, _| match seen.first.between("containerd: ", "") {
        Some(reason) => found(format!("containerd exits: {reason}"), CONFIG_FIX),
        None => found(
            "containerd has failed",
            "read `journalctl -b -u containerd`",
        ),
    },
    ..CONTAINERD
};
