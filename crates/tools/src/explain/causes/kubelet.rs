//! kubelet failing to start, or to stay up.

use super::runtime;
use crate::explain::boot::Boot;
use crate::explain::cause::{
    Assessment, Cause, NO_JOIN, PATIENCE, STAYS_NOT_READY, Table, USUAL, choose, error, found,
    persists,
};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;
use prejoin_core::finding::list;

const EXITS: &str = "kubelet exits at each start, and the node does not join";

const RUNTIME_UNREACHABLE: &str = "validate service connection";

const START: Cause = Cause {
    stage: Stage::Kubelet,
    sources: &[LogSource::Kubelet],
    ..USUAL
};

pub const ENVIRONMENT: Cause = Cause {
    rule: error("kubelet-environment", NO_JOIN),
    sources: &[LogSource::Systemd, LogSource::Script],
    signs: &[
        "kubelet.service: Failed to load environment",
        "kubelet.service: Failed with result 'resources'",
        "(auto-restart) (Result: resources)",
        "kubelet.service failed because a configured resource",
        "kubelet.service failed because of unavailable resources",
    ],
    cleared_by: &[Stage::Kubelet, Stage::Registered, Stage::Ready],
    follows: &[Stage::Config],
    assess: |_, boot| {
        let fix = if boot.has_nodeadm() {
            "nodeadm-config writes /etc/eks/kubelet/environment, so read `journalctl -b -u nodeadm-config`; \
             `systemctl cat kubelet` names any other such file"
        } else {
            "on AL2023, nodeadm-config writes /etc/eks/kubelet/environment, so read \
             `journalctl -b -u nodeadm-config`; on AL2, `systemctl cat kubelet` names the file, and eksctl does not \
             write its own under `overrideBootstrapCommand`"
        };
        let message = "systemd cannot start kubelet (result `resources`), most likely because its EnvironmentFile is \
                       missing";
        found(message, fix)
    },
    ..START
};

pub const LABEL: Cause = Cause {
    rule: error("kubelet-label", EXITS),
    signs: &["labels specified with --node-labels", "invalid node labels"],
    assess: |seen, boot| match seen.last.between("--node-labels: [", "]") {
        Some(labels) => found(
            format!("kubelet refuses the label {labels}, in a namespace that Kubernetes reserves"),
            "use a prefix of your own or node.kubernetes.io/, or set it with `kubectl label` after the join",
        ),
        None => found(
            format!("kubelet refuses a malformed label: {}", seen.last.error()),
            format!("correct `--node-labels` in {}", flags_place(boot)),
        ),
    },
    ..START
};

pub const FEATURE_GATE: Cause = Cause {
    rule: error("kubelet-feature-gate", EXITS),
    // Some releases panic, and log no `command failed`.
    signs: &["unrecognized feature gate: "],
    assess: |seen, _| {
        let rest = seen.last.between("feature gate: ", "").unwrap_or_default();
        let gate = rest
            .split(|c: char| !c.is_ascii_alphanumeric())
            .next()
            .unwrap_or_default();
        let fix = if crate::lint::NODEADM_GATES.contains(&gate) {
            "it is nodeadm's: move it to `spec.featureGates` in the NodeConfig"
        } else {
            "remove it from `spec.kubelet.config.featureGates` or `--feature-gates`; a release may have dropped it"
        };
        found(format!("kubelet has no feature gate {gate}"), fix)
    },
    ..START
};

pub const FLAG: Cause = Cause {
    rule: error("kubelet-flag", EXITS),
    signs: &[
        "ailed to parse kubelet flag",
        "unknown flag: --",
        "failed to validate kubelet flags",
        "unknown command ",
    ],
    along_with: &["kubelet flag", "] unknown flag", r#""command failed""#],
    assess: |seen, boot| {
        let error = seen.last.error();
        let fix = if error.contains("unknown command") {
            "join each flag to its value with `=`, and put no space in a value, in"
        } else {
            "remove or correct that flag in"
        };
        found(
            format!("kubelet refuses its flags: {error}"),
            format!("{fix} {}", flags_place(boot)),
        )
    },
    ..START
};

pub const KERNEL_SETTINGS: Cause = Cause {
    rule: error("kubelet-kernel-settings", EXITS),
    signs: &["nvalid kernel flag: "],
    assess: |seen, _| {
        let shown = seen.last.shown();
        let settings = shown.split("kernel flag: ").skip(1).filter_map(|part| {
            let (name, rest) = part.split_once(", expected value: ")?;
            Some(format!(
                "{}={}",
                name.replace('/', "."),
                rest.split(',').next()?
            ))
        });
        let message = format!(
            "kubelet protects the kernel's defaults, and needs {}",
            list(settings)
        );
        found(
            message,
            "remove the sysctl that changes it, or set `protectKernelDefaults: false` in `spec.kubelet.config`",
        )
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
        "Failed to listen and serve",
    ],
    assess: |seen, boot| {
        // klog puts an error of several lines after `err=<`.
        let continuation = seen
            .continuation
            .first()
            .filter(|_| seen.last.message.ends_with("err=<"));
        if continuation.is_some()
            && [&LABEL, &FEATURE_GATE, &FLAG, &KERNEL_SETTINGS]
                .iter()
                .any(|cause| boot.saw(cause))
        {
            return None;
        }
        let error = continuation.unwrap_or(&seen.last).error();
        let assessment = Assessment::new(format!("kubelet exits: {error}"), choose(FIXES, &error)?)
            .citing(continuation);
        let follows_containerd = (error.contains(RUNTIME_UNREACHABLE) || seen.last.is_cut())
            && (boot.saw(&runtime::PLUGIN) || boot.saw(&runtime::FAILED));
        Some(assessment.consequence_if(follows_containerd))
    },
    ..START
};

pub const DOWN: Cause = Cause {
    rule: error("kubelet-down", STAYS_NOT_READY),
    sources: &[LogSource::Systemd],
    signs: &[
        "kubelet.service: Failed with result",
        "kubelet-eks.daemon.service: Failed with result",
        "kubelet.service failed.",
    ],
    is_symptom: true,
    follows: &[Stage::Kubelet],
    assess: |seen, boot| {
        if !boot.has_registered() {
            return None;
        }
        let message = if persists(seen, boot) {
            "kubelet registered the node, and now keeps failing"
        } else if boot.has_failed(Stage::Kubelet) {
            "kubelet registered the node, and has failed since"
        } else {
            return None;
        };
        found(message, "read `journalctl -b -u kubelet`")
    },
    ..START
};

/// Also a unit's status that says `inactive`.
pub const STOPPED: Cause = Cause {
    rule: error("kubelet-stopped", STAYS_NOT_READY),
    sources: &[LogSource::Systemd],
    signs: &["Stopped "],
    along_with: &[
        "kubelet.service",
        "Kubernetes Kubelet",
        "kubelet-eks.daemon",
    ],
    cleared_by: &[Stage::Kubelet, Stage::Registered, Stage::Ready],
    follows: &[Stage::Kubelet],
    assess: |seen, boot| {
        // systemd also stops a kubelet that has failed, before it starts it again.
        if !boot.has_registered() || boot.has_failed(Stage::Kubelet) {
            return None;
        }
        let fix = "unless the instance was shutting down, run `systemctl start kubelet`; `journalctl -b` shows what \
                   stopped it";
        let assessment = Assessment::new(
            "kubelet registered the node, and has been stopped since",
            fix,
        );
        Some(assessment.doubtful_unless(boot.age(&seen.last) >= PATIENCE))
    },
    ..START
};

/// Where kubelet's flags come from on this node.
fn flags_place(boot: &Boot) -> &'static str {
    if boot.has_nodeadm() {
        "`spec.kubelet.flags` in the NodeConfig"
    } else {
        "`spec.kubelet.flags` in the NodeConfig (on AL2, in bootstrap.sh's --kubelet-extra-args)"
    }
}

/// The place that is at fault, by the words of kubelet's error. The first row that matches counts.
const FIXES: Table<&str> = &[
    (
        &["client CA", "root certificates"],
        "correct `spec.cluster.certificateAuthority` in the NodeConfig",
    ),
    (
        &["can't use reservedSystemCPUs"],
        r#"set `systemReservedCgroup: ""` and `kubeReservedCgroup: ""` in `spec.kubelet.config`; nodeadm sets both"#,
    ),
    (&["unknown service runtime."], runtime::CONFIG_FIX),
    (
        &[RUNTIME_UNREACHABLE],
        "find out why containerd does not answer, with `journalctl -b -u containerd`",
    ),
    (
        &["swap on"],
        "remove the script that turns swap on, or set `failSwapOn: false` in `spec.kubelet.config`",
    ),
    (
        &["credential provider", "CRI auth plugins"],
        "restore the AMI's /etc/eks/image-credential-provider, or correct the script that changes it",
    ),
    (
        &["no space left"],
        "free space on the volume that it names, or make the volume larger",
    ),
    (
        &["config.json: no such file"],
        "nodeadm-config writes that file: read `journalctl -b -u nodeadm-config`",
    ),
    (
        &["invalid kubeconfig", "no client provided"],
        "nodeadm-config writes /var/lib/kubelet/kubeconfig: read `journalctl -b -u nodeadm-config`, and check any \
         script or `--kubeconfig` flag that changes it",
    ),
    (
        &["address already in use"],
        "stop the program that has that port, such as a second kubelet; `ss -ltnp` names it",
    ),
    (
        &["using cgroup v1"],
        "boot with cgroup v2, or set `failCgroupV1: false` in `spec.kubelet.config`",
    ),
    (
        &[
            "quantities must match",
            "quantity's suffix",
            "unknown policy",
            "missing unit in duration",
        ],
        "a value in `spec.kubelet.config` or `spec.kubelet.flags` is malformed; `prejoin lint` on the user data finds it",
    ),
    (
        &["invalid Node Allocatable configuration"],
        "lower `kubeReserved`, `systemReserved` or `maxPods` in `spec.kubelet.config`, or use an instance with more memory or disk than they reserve",
    ),
    (
        &["checkpoint"],
        "delete the state file that it names under /var/lib/kubelet, which was written with other settings",
    ),
    (
        &[""],
        "explain does not know this error: if it names a setting, correct that in `spec.kubelet.config` or `spec.kubelet.flags`; otherwise read the \
         lines before it in `journalctl -b -u kubelet`",
    ),
];
