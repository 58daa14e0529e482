//! containerd failing to start pods.

use std::time::Duration;

use super::cni;
use crate::explain::cause::{
    Assessment, Cause, Grade, PATIENCE, USUAL, error, found, is_recent, persists,
};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;
use prejoin_core::text::contains_any;

const NO_PODS: &str = "no pod can start, and so neither can the CNI";
/// One failure is logged several times at once. kubelet tries a pod again after this long.
const RETRY: Duration = Duration::from_secs(10);

const SANDBOX: Cause = Cause {
    stage: Stage::Ready,
    sources: &[LogSource::Kubelet, LogSource::Containerd],
    cleared_by: &[Stage::Ready],
    ..USUAL
};

/// The sandbox is the container that holds a pod's namespaces. Its image is `pause`.
pub const SANDBOX_IMAGE: Cause = Cause {
    rule: error("sandbox-image", NO_PODS),
    signs: &["failed to get sandbox image"],
    assess: |seen, boot| {
        let image = seen
            .first
            .between("sandbox image ", ": ")
            .unwrap_or_default()
            .replace(['"', '\\'], "");
        let message = format!("containerd lacks the sandbox image {image}");
        if image.starts_with("localhost/") {
            let fix = "the image comes with the AMI, in /var/lib/containerd: do not mount over, empty or prune that \
                       directory";
            return found(message, fix);
        }
        // Unlike a local image, this one can come with the next pull.
        let fix = "give the node a route to that registry and its role the right to pull, or use an AMI that has the \
                   image";
        let assessment = Assessment::new(message, fix);
        let is_current = if boot.is_done(Stage::Ready) {
            persists(seen, boot)
        } else {
            is_recent(seen, boot)
        };
        if !is_current {
            return None;
        }
        Some(assessment.doubtful_unless(!boot.has_registered() || seen.lasted() >= RETRY))
    },
    ..SANDBOX
};

pub const SANDBOX_FAILED: Cause = Cause {
    rule: error("sandbox-failed", NO_PODS),
    signs: &[
        "RunPodSandbox from runtime service failed",
        "Failed to create sandbox for pod",
        "Failed to create pod sandbox",
        "msg=\"RunPodSandbox for ",
    ],
    along_with: &["failed", "Failed"],
    // These come from a CNI that is installed, or from a pod that was deleted while it started.
    unless: &[
        "failed to setup network",
        "failed to reserve sandbox name",
        "context canceled",
    ],
    assess: |seen, boot| {
        let error = seen.last.error();
        let reason = error
            .rsplit_once("desc = ")
            .map_or(error.as_str(), |(_, reason)| reason);
        let is_of_images = contains_any(reason, &["unpack", "snapshot"]);
        let fix = if reason.contains("no space left") {
            "free space under /var/lib/containerd, or give the node a larger volume"
        } else if is_of_images {
            "check containerd's snapshotter: the `FastImagePull` feature gate, `spec.containerd.config`, \
             and any script that moves /var/lib/containerd"
        } else {
            "check the runtime's settings in `spec.containerd`, and read `journalctl -b -u containerd`"
        };
        let assessment = Assessment::new(
            format!("containerd cannot start a pod's sandbox: {reason}"),
            fix,
        );
        let has_ceased = boot.kubelet_outlived(&seen.last) > 3 * PATIENCE;
        // A fault of the images does not pass by itself, as a timeout may.
        let is_current = is_recent(seen, boot) && (is_of_images || seen.lasted() >= RETRY);
        // On a node that runs other pods, the fault may be one pod's own.
        let stops_the_node =
            is_current && cni::is_missing(boot) || is_of_images && !boot.has_registered();
        if has_ceased {
            return None;
        }
        let is_lasting = stops_the_node || is_of_images && persists(seen, boot);
        Some(assessment.graded_if(
            !is_lasting,
            Grade::As(Severity::Warning, "that pod does not start"),
        ))
    },
    ..SANDBOX
};
