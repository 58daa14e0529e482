//! containerd failing to start.

use crate::explain::cause::{Account, Cause, NO_JOIN, USUAL, error};
use crate::explain::chain::Stage;
use crate::explain::entry::Speaker;

pub const CONFIG_FIX: &str = "correct `spec.containerd.config` in the NodeConfig, or the script that edits \
                              /etc/containerd/config.toml; `journalctl -b -u containerd` has the rest";
const CONTAINERD: Cause = Cause { stage: Stage::Kubelet, speakers: &[Speaker::Containerd], ..USUAL };

/// containerd only warns, and runs on without the service that kubelet needs.
pub const PLUGIN: Cause = Cause {
    rule: error("containerd-plugin", "kubelet finds no container runtime, and exits at each start"),
    signs: &["failed to load plugin"],
    // Every node fails to load some other plugins.
    along_with: &["io.containerd.grpc.v1.cri", "io.containerd.cri.v1."],
    ended_by: &["msg=\"starting containerd\""],
    account: |seen, _| {
        Some(Account::new(format!("containerd cannot load its CRI plugin: {}", seen.first.error()), CONFIG_FIX))
    },
    ..CONTAINERD
};

pub const FAILED: Cause = Cause {
    rule: error("containerd-failed", NO_JOIN),
    speakers: &[Speaker::Containerd, Speaker::Systemd],
    signs: &["containerd: failed to ", "containerd: invalid ", "containerd.service: Failed with result"],
    unless: &["level="],
    ended_by: &["containerd successfully booted", "Started containerd"],
    account: |seen, _| {
        Some(match seen.first.between("containerd: ", "") {
            Some(reason) => Account::new(format!("containerd exits: {reason}"), CONFIG_FIX),
            None => Account::new("containerd has failed", "read `journalctl -b -u containerd`"),
        })
    },
    ..CONTAINERD
};
