//! A node that has registered, and does not become Ready. Most often it has no CNI, the plugin for pod networking.

use super::kubelet::STOPPED;
use crate::explain::boot::{Boot, Occurrences};
use crate::explain::cause::{
    Assessment, Cause, Grade, NOT_YET_LASTING, PATIENCE, SEVERAL_COMPLAINTS, STAYS_NOT_READY,
    Table, USUAL, choose, error, found, is_recent, persists, warning,
};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;
use prejoin_core::plan::cni::{FITS, REFUSED, TOLD};

const NO_NEW_PODS: &str = "no new pods are scheduled on the node until it is Ready again";

const READINESS: Cause = Cause {
    stage: Stage::Ready,
    sources: &[LogSource::Kubelet],
    cleared_by: &[Stage::Ready],
    ..USUAL
};

/// aws-node's own words, which only its log and ipamd's have.
const NOT_SET: &str = "failed to set primary interface MTU to ";

pub const MTU_REFUSED: Cause = Cause {
    rule: error(
        "cni-mtu-refused",
        "a new node stays NotReady, and no new pod gets an address",
    ),
    sources: &[
        LogSource::Prejoin,
        LogSource::Kubelet,
        LogSource::Script,
        LogSource::Ipamd,
    ],
    signs: &[NOT_SET, REFUSED, "Set and read back:"],
    ended_by: &[TOLD, FITS],
    assess: refused_mtu,
    ..READINESS
};

fn refused_mtu(seen: &Occurrences, boot: &Boot) -> Option<Assessment> {
    let crash = boot.occurrences_of(&POD_FAILED).filter(|failed| {
        failed.mentions("/aws-node-")
            && failed.last.has("CrashLoopBackOff")
            && is_recent(failed, boot)
    });
    let message = if let Some(mtu) = seen.last.between(NOT_SET, ":") {
        format!(
            "aws-node cannot set MTU {mtu} on the primary interface, most likely because an XDP program caps it"
        )
    } else if seen.last.has(REFUSED) && (crash.is_some() || is_missing(boot)) {
        // The daemon says it, and the publisher repeats it.
        format!("most likely {REFUSED}{}", seen.last.between(REFUSED, "")?)
    } else if crash.is_some() && is_missing(boot) && has_capped_an_mtu(seen) {
        "aws-node keeps crashing, most likely because prejoin's XDP program makes the kernel refuse its MTU".to_owned()
    } else {
        return None;
    };
    let fix = "aws-node's AWS_VPC_ENI_MTU must be the interface's MTU, and prejoin's NRI plugin lowers it on this node: \
               see why it has not with `prejoin status` and `journalctl -u prejoin-nri`, or remove `cni: leave`. \
               If it has that MTU already, read its log with `kubectl logs --previous`";
    Some(Assessment::new(message, fix).citing(crash.map(|crash| &crash.last)))
}

/// Whether the gate's table of changes has an MTU and a program.
fn has_capped_an_mtu(seen: &Occurrences) -> bool {
    let settings: Vec<_> = seen
        .continuation
        .iter()
        .filter_map(|row| row.message.split_whitespace().nth(1))
        .collect();
    settings.contains(&"mtu") && settings.contains(&"program")
}

const FIRST_CALL: &str = "Testing communication with server";

/// ipamd hands out the VPC CNI's addresses. The CNI is installed only once it serves.
pub const IPAMD_FAILED: Cause = Cause {
    rule: error("cni-ipamd-failed", STAYS_NOT_READY),
    sources: &[LogSource::Ipamd],
    signs: &[
        "Initialization failure",
        "Failed to create kube client",
        "Failed to check API server connectivity",
        "Unable to reach API Server",
        "ipt.NewChain error",
        "host network setup: failed",
        FIRST_CALL,
    ],
    ended_by: &[
        "Serving RPC Handler",
        "Successful communication with the Cluster",
    ],
    assess: |seen, boot| {
        if boot.saw(&MISSING) && !is_missing(boot) {
            return None;
        }
        let mut error = seen.last.error();
        // Every start makes this call. An ipamd that gets no answer is killed before it logs an error.
        if seen.last.has(FIRST_CALL) {
            if seen.count < 3 {
                return None;
            }
            "its first call to the API server is never answered".clone_into(&mut error);
        }
        found(
            format!("the VPC CNI's ipamd cannot start: {error}"),
            choose(IPAMD_FIXES, &error)?,
        )
    },
    ..READINESS
};

const IPAMD_FIXES: Table<&str> = &[
    (
        &["iptables", "ip6tables"],
        "use an AMI whose kernel has the netfilter modules for the iptables, legacy or nft, that aws-node runs",
    ),
    (
        &["API Server", "API server", "kube client"],
        "aws-node reaches the API server through the `kubernetes` Service: check kube-proxy on this node, NO_PROXY, and \
             the cluster's security group",
    ),
    (
        &["WebIdentityErr", "AssumeRoleWithWebIdentity"],
        "check the trust policy of aws-node's role, the cluster's OIDC provider, and the subnet's route to STS",
    ),
    (
        &["UnauthorizedOperation"],
        "give aws-node's role, or the node's if it has none, the action that is named, as AmazonEKS_CNI_Policy does",
    ),
    (
        &["ENIConfig", "eniconfig"],
        "create the ENIConfig for this node's zone, or correct ENI_CONFIG_LABEL_DEF",
    ),
    (
        &["InsufficientFreeAddresses", "InsufficientCidrBlocks"],
        "free addresses in the subnet, or use a larger one",
    ),
    (
        &["https://ec2."],
        "give the subnet a route or a VPC endpoint to EC2",
    ),
    (
        &[""],
        "explain does not know this error: read the lines before it in /var/log/aws-routed-eni/ipamd.log",
    ),
];

pub const POD_FAILED: Cause = Cause {
    rule: error("cni-pod-failed", STAYS_NOT_READY),
    signs: &[
        "with ErrImagePull",
        "with ImagePullBackOff",
        "with CrashLoopBackOff",
    ],
    along_with: &["/aws-node-", "/cilium-", "/calico-node-"],
    unless: &["/cilium-operator", "/cilium-envoy", "/aws-node-termination"],
    is_symptom: true,
    assess: |seen, boot| {
        let pod = seen
            .last
            .between(" pod=\"", "\"")
            .map_or_else(String::new, |pod| format!(" {pod}"));
        let assessment = if seen.last.has("CrashLoopBackOff") {
            let fix = "read that pod's log with `kubectl logs --previous`; the VPC CNI also writes \
                       /var/log/aws-routed-eni/ipamd.log, and its role needs AmazonEKS_CNI_Policy";
            Assessment::new(format!("the CNI's pod{pod} keeps crashing"), fix)
        } else {
            let fix = "give the subnet a route to the image's registry (for ECR: NAT, or the ecr.api, ecr.dkr and s3 \
                       endpoints), and give the node's role the right to pull from it";
            Assessment::new(
                format!("the image of the CNI's pod{pod} cannot be pulled"),
                fix,
            )
        };
        if boot.assess(&MTU_REFUSED).is_some() || boot.assess(&IPAMD_FAILED).is_some() {
            return Some(assessment.graded(Grade::Consequence));
        }
        // One failure is common while the network comes up.
        let is_overdue = boot
            .occurrences_of(&MISSING)
            .is_some_and(|missing| missing.lasted() >= PATIENCE);
        let is_lasting = is_overdue || seen.count > 2;
        if is_lasting && is_missing(boot) && is_recent(seen, boot) {
            Some(assessment)
        } else {
            None
        }
    },
    ..READINESS
};

/// Never a failure by itself: at a low verbosity, kubelet does not log the way back to Ready.
pub const LOST_READY: Cause = Cause {
    rule: warning("node-lost-ready", NO_NEW_PODS),
    signs: &["Node became not ready", r#"event="NodeNotReady""#],
    follows: &[Stage::Kubelet, Stage::Registered, Stage::Ready],
    assess: |seen, _| {
        let reason = seen
            .last
            .between(r#""message":""#, "\"")
            .map_or_else(String::new, |why| format!(": {why}"));
        let message =
            format!("the Node stopped being Ready, and no later line shows it Ready again{reason}");
        let assessment = Assessment::new(message, "see its state now with `kubectl describe node`");
        Some(assessment.graded(Grade::Doubt(Severity::Warning, NO_NEW_PODS)))
    },
    ..READINESS
};

pub const MISSING: Cause = Cause {
    rule: error("cni-not-ready", STAYS_NOT_READY),
    // The first of these is all that a narrow pager leaves.
    signs: &[
        "Container runtime network not ready",
        "NetworkPluginNotReady",
        "cni plugin not initialized",
    ],
    // containerd says so once at each start, which marks no episode.
    unless: &["level="],
    is_symptom: true,
    follows: &[
        Stage::Config,
        Stage::Kubelet,
        Stage::Registered,
        Stage::Ready,
    ],
    assess: |seen, boot| {
        if !is_missing(boot) {
            return Some(Assessment::harmless(
                "`cni plugin not initialized` is normal until the CNI's pod has started",
            ));
        }
        // An excerpt may hold only the last few of the complaints.
        let was_never_ready =
            !boot.is_done(Stage::Ready) && !boot.saw(&LOST_READY) && seen.stated.is_none();
        let uptime = boot
            .time_from(&[Stage::Registered, Stage::Kubelet], &seen.last)
            .filter(|_| was_never_ready);
        let lasted = seen.lasted().max(uptime.unwrap_or_default());
        // Beside a much later log, this one may simply have been saved earlier.
        let is_stale = is_silence_telling(seen, boot) && boot.age(&seen.last) > 3 * PATIENCE;
        if lasted < PATIENCE || is_stale {
            let fix = "see with `kubectl describe node` whether the Node has become Ready";
            let assessment = Assessment::new(
                "the CNI had not come up yet when kubelet last spoke of it",
                fix,
            );
            return Some(assessment.graded(Grade::Doubt(Severity::Note, NOT_YET_LASTING)));
        }
        let message = format!(
            "the CNI has not come up in {}",
            humantime::format_duration(lasted)
        );
        let fix = "install the CNI add-on before the nodes (in Terraform's EKS module, `before_compute = true` on \
                   vpc-cni); if it is installed, check that its pod tolerates this node's taints, and read that \
                   pod's log";
        found(message, fix)
    },
    ..READINESS
};

/// Also the Node's own condition, as kubectl shows it, where that names no missing CNI.
pub const NOT_READY: Cause = Cause {
    rule: error("node-not-ready", STAYS_NOT_READY),
    signs: &["\"Skipping pod synchronization\""],
    is_symptom: true,
    follows: &[Stage::Kubelet, Stage::Registered],
    assess: |seen, boot| {
        let is_from_kubectl = seen.stated.is_some();
        let reason = seen.last.error();
        if reason.contains("stopped posting") || reason.contains("never posted") {
            let fix = "check that the instance is running, then run `prejoin explain` on it or on its console output";
            return found(
                "the Node is not Ready: kubelet does not report to the API server",
                fix,
            );
        }
        let fix =
            "read `journalctl -b -u containerd -u kubelet`, and check the node's memory and disk";
        let assessment = Assessment::new(format!("the Node is not Ready: {reason}"), fix);
        if is_from_kubectl && seen.lasted() < PATIENCE {
            return Some(
                assessment.graded(Grade::Doubt(Severity::Note, "it may yet become Ready")),
            );
        }
        if is_from_kubectl || persists(seen, boot) {
            Some(assessment)
        } else {
            None
        }
    },
    ..READINESS
};

/// Whether kubelet's last word is that it has no CNI. A node may become Ready without a line that says so.
pub fn is_missing(boot: &Boot) -> bool {
    let Some(seen) = boot.occurrences_of(&MISSING) else {
        return false;
    };
    // Silence counts only if kubelet was there to repeat it, and if the excerpt would show that.
    let silence = boot.kubelet_outlived(&seen.last);
    let is_unusual = silence > 2 * seen.interval() || boot.age(&seen.last) > 3 * PATIENCE;
    let log_went_on =
        is_silence_telling(seen, boot) && seen.silence() > PATIENCE.max(2 * seen.interval());
    let has_ceased = silence > SEVERAL_COMPLAINTS && is_unusual || log_went_on;
    !has_ceased && !boot.is_done_since(Stage::Ready, &seen.last)
}

/// A kubelet that still runs would go on complaining. kubectl says it only once.
fn is_silence_telling(seen: &Occurrences, boot: &Boot) -> bool {
    seen.stated.is_none()
        && !boot.has_failed(Stage::Kubelet)
        && !boot.saw_after(&STOPPED, &seen.last)
}
