//! kubelet failing to start, to stay up, and to become ready.

use std::time::Duration;

use super::{Account, Cause, Grade, NO_JOIN, Speaker, Stage, USUAL, error, noise, persists};
use crate::explain::chain::State;
use crate::explain::judge::PATIENCE;
use crate::finding::list;

const EXITS: &str = "kubelet exits at each start, and the node does not join";
const NOT_READY: &str = "the node stays NotReady, and runs no pods";
/// kubelet complains of the CNI every five seconds.
const SEVERAL_COMPLAINTS: Duration = Duration::from_secs(30);

const START: Cause = Cause { stage: Stage::Kubelet, speakers: &[Speaker::Kubelet], ..USUAL };
const PODS: Cause = Cause {
    stage: Stage::Ready,
    speakers: &[Speaker::Kubelet, Speaker::Containerd],
    cleared_by: &[Stage::Ready],
    ..USUAL
};

pub const ENVIRONMENT: Cause = Cause {
    rule: error("kubelet-environment", NO_JOIN),
    speakers: &[Speaker::Systemd, Speaker::Script],
    signs: &[
        "kubelet.service: Failed to load environment",
        "kubelet.service: Failed with result 'resources'",
        "(auto-restart) (Result: resources)",
        "kubelet.service failed because a configured resource",
        "kubelet.service failed because of unavailable resources",
    ],
    cleared_by: &[Stage::Kubelet, Stage::Registered, Stage::Ready],
    follows: &[Stage::Config],
    account: |_, boot| {
        let fix = if boot.has_nodeadm() {
            "nodeadm-config writes /etc/eks/kubelet/environment; `systemctl cat kubelet` names any others"
        } else {
            "find it with `systemctl cat kubelet`; eksctl's drop-in needs files that \
             `overrideBootstrapCommand` keeps it from writing"
        };
        Some(Account::new(
            "kubelet's `resources` result is no resource limit: most likely an EnvironmentFile is missing",
            fix,
        ))
    },
    ..START
};

pub const LABEL: Cause = Cause {
    rule: error("kubelet-label", EXITS),
    signs: &["labels specified with --node-labels", "invalid node labels"],
    account: |seen, _| {
        Some(match seen.first.between("--node-labels: [", "]") {
            Some(labels) => Account::new(
                format!("kubelet refuses the label {labels}, in a namespace that Kubernetes reserves"),
                "use a prefix of your own or node.kubernetes.io/, or set it with `kubectl label` after the join",
            ),
            None => {
                Account::new("kubelet refuses a malformed label", "correct `--node-labels`; `prejoin lint` says which")
            }
        })
    },
    ..START
};

pub const FLAG: Cause = Cause {
    rule: error("kubelet-flag", EXITS),
    signs: &["ailed to parse kubelet flag", "unknown flag: --", "failed to validate kubelet flags", "unknown command "],
    along_with: &["kubelet flag", "] unknown flag", r#""command failed""#],
    account: |seen, _| {
        let message = format!("kubelet refuses its flags: {}", seen.first.error());
        Some(Account::new(
            message,
            "remove or correct it in `spec.kubelet.flags`, or in bootstrap.sh's --kubelet-extra-args",
        ))
    },
    ..START
};

pub const KERNEL_SETTINGS: Cause = Cause {
    rule: error("kubelet-kernel-settings", EXITS),
    signs: &["nvalid kernel flag: "],
    account: |seen, _| {
        let shown = seen.first.shown();
        let settings = shown.split("kernel flag: ").skip(1).filter_map(|part| {
            let (name, rest) = part.split_once(", expected value: ")?;
            Some(format!("{}={}", name.replace('/', "."), rest.split(',').next()?))
        });
        let message = format!("kubelet protects the kernel's defaults, and needs {}", list(settings));
        Some(Account::new(message, "remove the sysctl that changes it, or set `protectKernelDefaults: false`"))
    },
    ..START
};

pub const FAILED: Cause = Cause {
    rule: error("kubelet-failed", EXITS),
    signs: &[
        r#""command failed""#,
        "ailed to run Kubelet",
        "Failed to run kubelet",
        "ailed to load kubelet config",
        "Failed to start ContainerManager",
    ],
    account: |seen, boot| {
        // klog puts an error of several lines after `err=<`.
        let sequel = seen.sequel.first().filter(|_| seen.first.message.ends_with("err=<"));
        let is_named = sequel.is_some() && [&LABEL, &FLAG, &KERNEL_SETTINGS].iter().any(|cause| boot.saw(cause));
        let error = sequel.unwrap_or(&seen.first).error();
        let fix = if error.contains("client CA") || error.contains("root certificates") {
            "correct `spec.cluster.certificateAuthority`"
        } else {
            "correct the setting that it names, most often in `spec.kubelet.config`"
        };
        (!is_named).then(|| Account::new(format!("kubelet exits: {error}"), fix).citing(sequel))
    },
    ..START
};

pub const DOWN: Cause = Cause {
    rule: error("kubelet-down", NOT_READY),
    speakers: &[Speaker::Systemd],
    signs: &[
        "kubelet.service: Failed with result",
        "kubelet-eks.daemon.service: Failed with result",
        "kubelet.service failed.",
    ],
    follows: &[Stage::Kubelet],
    account: |seen, boot| {
        let message = if persists(seen, boot) {
            "kubelet registered the node, and now keeps failing"
        } else if boot.state(Stage::Kubelet) == State::Failed {
            "kubelet registered the node, and has failed since"
        } else {
            return None;
        };
        boot.has_registered().then(|| Account::new(message, "read `journalctl -b -u kubelet`"))
    },
    ..START
};

pub const SANDBOX_IMAGE: Cause = Cause {
    rule: error("sandbox-image", "no pod can start, and so neither can the CNI"),
    signs: &["failed to get sandbox image"],
    account: |seen, boot| {
        let image = seen.first.between("sandbox image ", ": ").unwrap_or_default().replace(['"', '\\'], "");
        let fix = if image.starts_with("localhost/") {
            "it comes with the AMI, in /var/lib/containerd: do not mount over, empty or prune that"
        } else if boot.is_done(Stage::Ready) && !persists(seen, boot) {
            // Unlike a local image, this one can come with the next pull.
            return None;
        } else {
            "let the node's role and network pull it, or use an AMI that has it"
        };
        Some(Account::new(format!("containerd lacks the sandbox image {image}"), fix))
    },
    ..PODS
};

pub const CNI: Cause = Cause {
    rule: error("cni-not-ready", NOT_READY),
    signs: &["NetworkPluginNotReady", "cni plugin not initialized"],
    follows: &[Stage::Config, Stage::Kubelet, Stage::Registered, Stage::Ready],
    account: |seen, boot| {
        // Silence means that it has passed only if kubelet was there to repeat it.
        let has_ceased = boot.age(&seen.last) > 3 * PATIENCE && boot.kubelet_outlived(&seen.last) > SEVERAL_COMPLAINTS;
        let has_passed = boot.is_done_since(Stage::Ready, &seen.last) || has_ceased;
        if has_passed || seen.lasted() < PATIENCE {
            return Some(Account::harmless("`cni plugin not initialized` is normal until the CNI's pod has started"));
        }
        let message = format!("the CNI has not come up in {}", humantime::format_duration(seen.lasted()));
        let fix = "check that a CNI is installed and tolerates this node's taints, and read its pod's log";
        Some(Account::new(message, fix))
    },
    ..PODS
};

pub const NODE_NOT_FOUND: Cause = Cause {
    rule: noise("node-not-found"),
    stage: Stage::Registered,
    signs: &["failed to get node info", "Error getting node", "Error getting the current node"],
    along_with: &["not found"],
    account: |seen, boot| {
        Some(if boot.has_registered() || seen.lasted() < PATIENCE {
            Account::harmless("`node not found` is normal until the node has registered")
        } else {
            Account::new("kubelet logs `node not found`, because it has not registered", "").graded(Grade::Consequence)
        })
    },
    ..START
};
