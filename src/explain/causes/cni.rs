//! A node that has registered, and does not become Ready. Most often it has no CNI, the plugin for pod networking.

use std::time::Duration;

use super::{Account, Boot, Cause, Grade, Severity, Speaker, Stage, USUAL, error, persists};
use crate::explain::judge::PATIENCE;

pub const STAYS_NOT_READY: &str = "the node stays NotReady, and runs no pods";
/// kubelet complains of the CNI every five seconds.
const SEVERAL_COMPLAINTS: Duration = Duration::from_secs(30);

const READINESS: Cause =
    Cause { stage: Stage::Ready, speakers: &[Speaker::Kubelet], cleared_by: &[Stage::Ready], ..USUAL };

pub const POD_FAILED: Cause = Cause {
    rule: error("cni-pod-failed", STAYS_NOT_READY),
    signs: &["with ErrImagePull", "with ImagePullBackOff", "with CrashLoopBackOff"],
    along_with: &["/aws-node-", "/cilium-", "/calico-node-"],
    unless: &["/cilium-operator", "/cilium-envoy", "/aws-node-termination"],
    account: |seen, boot| {
        let pod = seen.last.between(" pod=\"", "\"").map_or_else(String::new, |pod| format!(" {pod}"));
        let account = if seen.last.message.contains("CrashLoopBackOff") {
            let fix = "read that pod's log with `kubectl logs --previous`; the VPC CNI also writes \
                       /var/log/aws-routed-eni/ipamd.log, and its role needs AmazonEKS_CNI_Policy";
            Account::new(format!("the CNI's pod{pod} keeps crashing"), fix)
        } else {
            let fix = "give the subnet a route to the image's registry (for ECR: NAT, or the ecr.api, ecr.dkr and s3 \
                       endpoints), and give the node's role the right to pull from it";
            Account::new(format!("the image of the CNI's pod{pod} cannot be pulled"), fix)
        };
        // One failure is common while the network comes up.
        let is_overdue = boot.sighting(&MISSING).is_some_and(|missing| missing.lasted() >= PATIENCE);
        (is_missing(boot) && (is_overdue || seen.count > 2)).then_some(account)
    },
    ..READINESS
};

pub const MISSING: Cause = Cause {
    rule: error("cni-not-ready", STAYS_NOT_READY),
    // The first of these is all that a narrow pager leaves.
    signs: &["Container runtime network not ready", "NetworkPluginNotReady", "cni plugin not initialized"],
    // containerd says so once at each start, which marks no spell.
    unless: &["level="],
    follows: &[Stage::Config, Stage::Kubelet, Stage::Registered, Stage::Ready],
    account: |seen, boot| {
        // An excerpt may hold only the last few of the complaints.
        let uptime = boot.kubelet_start.zip(seen.last.time).and_then(|(start, last)| last.since(start));
        let lasted = seen.lasted().max(uptime.filter(|_| !boot.is_done(Stage::Ready)).unwrap_or_default());
        if !is_missing(boot) || lasted < PATIENCE {
            return Some(Account::harmless("`cni plugin not initialized` is normal until the CNI's pod has started"));
        }
        let message = format!("the CNI has not come up in {}", humantime::format_duration(lasted));
        let fix = "install the CNI add-on before the nodes (in Terraform's EKS module, `before_compute = true` on \
                   vpc-cni); if it is installed, check that its pod tolerates this node's taints, and read that \
                   pod's log";
        Some(Account::new(message, fix))
    },
    ..READINESS
};

/// Also the Node's own condition, as kubectl shows it, where that names no missing CNI.
pub const NOT_READY: Cause = Cause {
    rule: error("node-not-ready", STAYS_NOT_READY),
    signs: &["\"Skipping pod synchronization\""],
    follows: &[Stage::Kubelet, Stage::Registered],
    account: |seen, boot| {
        let is_from_kubectl = seen.stated.is_some();
        let reason = seen.last.error();
        if reason.contains("stopped posting") || reason.contains("never posted") {
            let fix = "check that the instance is running, then run `prejoin explain` on it or on its console output";
            return Some(Account::new("the Node is not Ready: kubelet does not report to the API server", fix));
        }
        let fix = "read `journalctl -b -u containerd -u kubelet`, and check the node's memory and disk";
        let account = Account::new(format!("the Node is not Ready: {reason}"), fix);
        if is_from_kubectl && seen.lasted() < PATIENCE {
            return Some(account.graded(Grade::As(Severity::Note, "it may yet become Ready")));
        }
        (is_from_kubectl || persists(seen, boot)).then_some(account)
    },
    ..READINESS
};

/// Whether kubelet's last word is that it has no CNI. A node may become Ready without a line that says so.
pub fn is_missing(boot: &Boot) -> bool {
    boot.sighting(&MISSING).is_some_and(|seen| {
        // Silence counts only if kubelet was there to repeat it, and if the excerpt would show that.
        let silence = boot.kubelet_outlived(&seen.last);
        let is_unusual = silence > 2 * seen.interval() || boot.age(&seen.last) > 3 * PATIENCE;
        let has_ceased = silence > SEVERAL_COMPLAINTS && is_unusual;
        !has_ceased && !boot.is_done_since(Stage::Ready, &seen.last)
    })
}
