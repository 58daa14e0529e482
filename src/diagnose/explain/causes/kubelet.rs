//! kubelet failing to start, to register, and to become ready.

use super::{Account, Boot, Cause, Grade, NO_JOIN, Sighting, Speaker, Stage, USUAL, error, noise};
use crate::diagnose::explain::judge::PATIENCE;
use crate::finding::list;

const EXITS: &str = "kubelet exits at each start, and the node does not join";
const NOT_READY: &str = "the node stays NotReady, and runs no pods";

const START: Cause = Cause { stage: Stage::Kubelet, speakers: &[Speaker::Kubelet], ..USUAL };
const API: Cause = Cause {
    stage: Stage::Registered,
    signs: &[
        "Unable to register node",
        "Failed to contact API server",
        "ailed to ensure lease exists",
        "Failed to update lease",
        "Error updating node status",
        "ailed to list *v1.",
    ],
    ..START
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
    along_with: &["kubelet flag", "unknown flag", "command failed"],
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

pub const API_UNTRUSTED: Cause = Cause {
    rule: error("api-untrusted", NO_JOIN),
    along_with: &["x509: "],
    account: |seen, boot| {
        let fix = if seen.mentions("not yet valid") {
            "correct the node's clock"
        } else {
            "take the CA and the endpoint from the same cluster, and keep proxies from opening its TLS"
        };
        is_current(seen, boot).then(|| Account::new("kubelet does not trust the API server's certificate", fix))
    },
    ..API
};

pub const IDENTITY_REFUSED: Cause = Cause {
    rule: error("identity-refused", NO_JOIN),
    along_with: &["Unauthorized", "is forbidden", "getting credentials", "provide credentials"],
    account: |seen, boot| {
        let (message, fix) = if seen.mentions("getting credentials") {
            ("kubelet cannot get a token for the API server", "give the instance a profile with the node's role")
        } else if seen.mentions("is forbidden") {
            let fix = "map the node's role to the group system:nodes, under the node name that kubelet uses";
            ("the API server knows the node's identity, and forbids it to act as this node", fix)
        } else {
            let fix =
                "give the node's role an EC2_LINUX access entry or a line in aws-auth, and check the cluster's name";
            ("the API server refuses the node's identity (Unauthorized)", fix)
        };
        is_current(seen, boot).then(|| Account::new(message, fix))
    },
    ..API
};

pub const API_UNREACHABLE: Cause = Cause {
    rule: error("api-unreachable", NO_JOIN),
    along_with: &["dial tcp", "Client.Timeout", "deadline exceeded", "TLS handshake timeout"],
    account: |seen, boot| {
        let (message, fix) = if seen.mentions("no such host") {
            (
                "kubelet cannot resolve the API server's name",
                "check the endpoint's spelling, and the VPC's DNS settings",
            )
        } else {
            (
                "kubelet cannot reach the API server",
                "check the route, the cluster's security group for port 443, and its endpoint access",
            )
        };
        // A refusal since then shows that it got through.
        let got_through = [&API_UNTRUSTED, &IDENTITY_REFUSED]
            .iter()
            .any(|cause| boot.sighting(cause).is_some_and(|later| later.last.is_after(&seen.last)));
        (is_current(seen, boot) && !got_through).then(|| Account::new(message, fix))
    },
    ..API
};

pub const SANDBOX_IMAGE: Cause = Cause {
    rule: error("sandbox-image", "no pod can start, and so neither can the CNI"),
    stage: Stage::Ready,
    signs: &["failed to get sandbox image"],
    cleared_by: &[Stage::Ready],
    account: |seen, _| {
        let image = seen.first.between("sandbox image ", ": ").unwrap_or_default().replace(['"', '\\'], "");
        let fix = if image.starts_with("localhost/") {
            "it comes with the AMI, in /var/lib/containerd: do not mount over, empty or prune that"
        } else {
            "let the node's role and network pull it, or use an AMI that has it"
        };
        Some(Account::new(format!("containerd lacks the sandbox image {image}"), fix))
    },
    ..START
};

pub const CNI: Cause = Cause {
    rule: error("cni-not-ready", NOT_READY),
    stage: Stage::Ready,
    signs: &["NetworkPluginNotReady", "cni plugin not initialized"],
    cleared_by: &[Stage::Ready],
    follows: &[Stage::Config, Stage::Kubelet, Stage::Registered, Stage::Ready],
    account: |seen, boot| {
        // kubelet repeats it every few seconds, so silence means that it has passed.
        let has_passed = boot.is_done_since(Stage::Ready, &seen.last) || boot.age(&seen.last) > 3 * PATIENCE;
        if has_passed || seen.lasted() < PATIENCE {
            return Some(Account::harmless("`cni plugin not initialized` is normal until the CNI's pod has started"));
        }
        let message = format!("the CNI has not come up in {}", humantime::format_duration(seen.lasted()));
        let fix = "check that a CNI is installed and tolerates this node's taints, and read its pod's log";
        Some(Account::new(message, fix))
    },
    ..START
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

/// Once the node has registered, only a spell that has lasted, and still does, speaks against it.
fn is_current(seen: &Sighting, boot: &Boot) -> bool {
    !boot.has_registered() || seen.count > 2 && seen.lasted() >= PATIENCE && boot.age(&seen.last) < PATIENCE
}
