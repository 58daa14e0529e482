//! kubelet failing to register with the API server, or to keep in touch with it.

use crate::explain::boot::{Boot, Occurrences};
use crate::explain::cause::{
    Advice, Assessment, Cause, Grade, NO_JOIN, PATIENCE, SEVERAL_COMPLAINTS, Table, USUAL, advise,
    choose, error, found, note, persists, warning,
};
use crate::explain::chain::Stage;
use crate::explain::entry::LogSource;
use crate::explain::time::elapsed;
use prejoin_core::finding::Severity;

const STAYS_OUT: &str =
    "kubelet registers only when it starts, so the node stays out of the cluster";
const REGISTER_AGAIN: &str = "run `systemctl restart kubelet` to register it again, or terminate the instance; the \
                              cluster's audit log shows who deleted it";
/// The API server's words for a Node that it refuses, whoever sends it.
const LABEL_REFUSED: &str = "is not allowed to set the following labels";
const POLICY_REFUSED: [&str; 2] = ["denied the request", "denied request"];

const NOT_SIGNED: &str = "ertificate request was not signed";

const API: Cause = Cause {
    stage: Stage::Registered,
    sources: &[LogSource::Kubelet],
    signs: &[
        "Unable to register node",
        "Failed to contact API server",
        "ailed to ensure lease exists",
        "Failed to update lease",
        "Error updating node status",
        "ailed to list *v1.",
    ],
    ..USUAL
};

pub const NODE_DELETED: Cause = Cause {
    rule: error("node-deleted", STAYS_OUT),
    signs: &["Error updating node status"],
    // The API server's own answer has the plural. kubelet's cache, which lags after registering, has the singular.
    along_with: &[r#": nodes \""#, r#": nodes ""#],
    unless: &["is forbidden"],
    assess: |seen, boot| {
        if has_ceased(seen, boot) {
            return None;
        }
        found(
            "the Node was deleted from the cluster after it had joined",
            REGISTER_AGAIN,
        )
    },
    ..API
};

pub const UNTRUSTED: Cause = Cause {
    rule: error("api-untrusted", NO_JOIN),
    along_with: &["x509: "],
    assess: |seen, boot| {
        let fix = if seen.mentions("not yet valid") {
            "correct the node's clock"
        } else {
            "take `spec.cluster.certificateAuthority` and `apiServerEndpoint` from the same cluster, and put the \
             endpoint in NO_PROXY if a proxy intercepts TLS"
        };
        if_current(
            Assessment::new("kubelet does not trust the API server's certificate", fix),
            seen,
            boot,
        )
    },
    ..API
};

pub const IDENTITY_REFUSED: Cause = Cause {
    rule: error("identity-refused", NO_JOIN),
    // A healthy node is often refused other objects, such as those of a pod that has just gone.
    signs: &[
        "Unable to register node",
        "Failed to contact API server",
        "ailed to ensure lease exists",
        "Failed to update lease",
        "Error updating node status",
        "ailed to list *v1.Node:",
        "ailed to list *v1.CSINode:",
        "*v1.CSIDriver: Unauthorized",
        "*v1.Service: Unauthorized",
        "*v1.RuntimeClass: Unauthorized",
    ],
    along_with: &[
        "Unauthorized",
        "is forbidden",
        "getting credentials",
        "provide credentials",
    ],
    unless: &[LABEL_REFUSED, POLICY_REFUSED[0], POLICY_REFUSED[1]],
    assess: |seen, boot| {
        let assessment = if seen.mentions("exec: executable ") && seen.mentions(" not found") {
            found(
                "kubelet cannot find the program that gives it a token for the API server",
                "install the program that /var/lib/kubelet/kubeconfig names, usually the AWS CLI, on kubelet's PATH",
            )
        } else {
            advise(IDENTITY, &seen.text())
        };
        if_current(assessment?, seen, boot)
    },
    ..API
};

const IDENTITY: Advice = &[
    (
        &["getting credentials"],
        (
            "kubelet cannot get a token for the API server",
            "give the instance a profile with the node's role",
        ),
    ),
    (
        &["system:anonymous"],
        (
            "kubelet's requests reach the API server with no credentials (system:anonymous)",
            "restore the `exec` user in /var/lib/kubelet/kubeconfig, and put the endpoint in NO_PROXY if a \
             proxy intercepts TLS",
        ),
    ),
    (
        &[r#"system:node:\""#, r#"system:node:""#],
        (
            "the node's user name is empty after `system:node:`: EKS found no private DNS name for the instance",
            "turn on DNS hostnames and DNS support in the VPC, and let the cluster's role call \
             ec2:DescribeInstances; the node's role is mapped already",
        ),
    ),
    (
        &["is forbidden"],
        (
            "the API server knows the node's identity, and forbids it to act as this node",
            "in the access entry or aws-auth, map the node's role to the group system:nodes and to the name \
             that kubelet uses; with `InstanceIdNodeName` that is system:node:{{SessionName}}",
        ),
    ),
    (
        &[""],
        (
            "the API server refuses the node's identity (Unauthorized)",
            "give the node's role an EC2_LINUX access entry or a line in aws-auth, and check the cluster's name",
        ),
    ),
];

const ROUTES: Advice = &[
    (
        &["proxyconnect"],
        (
            "kubelet cannot reach its proxy",
            "check HTTPS_PROXY, or put the cluster's endpoint in NO_PROXY",
        ),
    ),
    (
        &[": lookup "],
        (
            "kubelet cannot resolve the API server's name in DNS",
            "check the spelling of `spec.cluster.apiServerEndpoint`, the VPC's DNS settings and /etc/resolv.conf",
        ),
    ),
    (
        &[""],
        (
            "kubelet cannot reach the API server",
            "check the subnet's route to it, port 443 in the cluster's security group, and its endpoint access",
        ),
    ),
];

pub const UNREACHABLE: Cause = Cause {
    rule: error("api-unreachable", NO_JOIN),
    along_with: &[
        "dial tcp",
        "Client.Timeout",
        "deadline exceeded",
        "TLS handshake timeout",
    ],
    assess: |seen, boot| {
        // A refusal since then shows that it got through.
        let got_through = [&UNTRUSTED, &IDENTITY_REFUSED, &NODE_DELETED]
            .iter()
            .any(|cause| boot.saw_after(cause, &seen.last));
        if got_through {
            return None;
        }
        if_current(advise(ROUTES, &seen.last.message)?, seen, boot)
    },
    ..API
};

/// No retry changes these answers.
const REFUSALS: Table<&str> = &[
    (
        &[LABEL_REFUSED],
        "remove that label from `--node-labels`, and set it with `kubectl label` after the join",
    ),
    (
        &POLICY_REFUSED,
        "change the admission webhook or policy that it names, or the node's labels and taints to suit it",
    ),
    (
        &[" is invalid: "],
        "correct the taint, label or name that it names, in `spec.kubelet.flags` or `spec.kubelet.config`",
    ),
];

pub const REGISTRATION_FAILED: Cause = Cause {
    rule: error("registration-failed", NO_JOIN),
    signs: &["Unable to register node"],
    follows: &[Stage::Registered],
    assess: |seen, boot| {
        let message = format!("kubelet cannot register the node: {}", seen.last.error());

        let refusal = choose(REFUSALS, &seen.last.message);
        let fix = "check the endpoint, any proxy on the way and its NO_PROXY, and the cluster's admission webhooks";
        let is_lasting =
            refusal.is_some() || seen.lasted() >= PATIENCE || seen.last.is_cut() && seen.count > 2;
        if !is_lasting {
            return None;
        }
        if_current(Assessment::new(message, refusal.unwrap_or(fix)), seen, boot)
    },
    ..API
};

pub const NODE_NOT_FOUND: Cause = Cause {
    rule: note(
        "node-not-found",
        "these logs do not show that the node registered",
    ),
    signs: &[
        "failed to get node info",
        "Error getting node",
        "Error getting the current node",
    ],
    along_with: &["not found"],
    follows: &[Stage::Registered],
    assess: |seen, boot| {
        let is_deleted = boot
            .occurrences_of(&NODE_DELETED)
            .is_some_and(|deleted| !boot.is_done_since(Stage::Registered, &deleted.last));
        // kubelet's cache lags for a few seconds at most.
        let is_late = boot.time_from(&[Stage::Registered, Stage::Ready], &seen.last)
            > Some(SEVERAL_COMPLAINTS)
            && !boot.is_done_since(Stage::Ready, &seen.last);
        if is_deleted || !boot.has_registered() && seen.lasted() >= PATIENCE {
            let message = "kubelet logs `node not found`, because the cluster has no such Node";
            return Some(Assessment::new(message, "").graded(Grade::Consequence));
        }
        if !is_late || has_stopped_saying(seen, boot) {
            let early = Assessment::new(
                "`node not found` is normal until the node has registered",
                "see with `kubectl get node` whether it has",
            );
            return Some(early.graded_if(boot.has_registered(), Grade::Harmless));
        }
        // The cache of a kubelet that has been restarted is empty at first.
        let is_restarted = boot
            .done_line(Stage::Kubelet)
            .is_some_and(|start| !boot.is_done_since(Stage::Registered, start));
        let message = "kubelet no longer finds its Node, which was most likely deleted";
        let deleted =
            Assessment::new(message, REGISTER_AGAIN).graded(Grade::As(Severity::Error, STAYS_OUT));
        Some(deleted.doubtful_unless(persists(seen, boot) && !is_restarted))
    },
    ..API
};

/// All that is left of a deleted Node, or of a lost API server, where the pager has cut off kubelet's reason.
pub const STATUS_FAILED: Cause = Cause {
    rule: error(
        "node-status-failed",
        "the cluster takes the node for lost, and moves its pods away",
    ),
    signs: &["Unable to update node status", "Error updating node status"],
    along_with: &["Unable to update node status", ">"],
    is_symptom: true,
    follows: &[Stage::Registered],
    assess: |seen, boot| {
        let fix = "see with `kubectl get node` whether it was deleted; kubelet gives its reason at the end of \
                   `Error updating node status`";
        let assessment = Assessment::new("kubelet cannot update its Node's status", fix);
        // The first try often fails on a healthy node, just after it has registered.
        let is_current =
            (seen.count > 1 || seen.mentions("Unable to")) && !has_stopped_saying(seen, boot);
        if !is_current {
            return None;
        }
        Some(assessment.doubtful_unless(persists(seen, boot)))
    },
    ..API
};

/// kubelet asks for this certificate once it has started, and EKS signs it within seconds.
pub const SERVING_CERTIFICATE: Cause = Cause {
    rule: warning(
        "serving-certificate",
        "`kubectl logs`, `kubectl exec` and metrics fail for this node",
    ),
    signs: &[
        "no serving certificate available for the kubelet",
        NOT_SIGNED,
    ],
    ended_by: &[" is issued"],
    cleared_by: &[],
    follows: &[Stage::Kubelet, Stage::Registered],
    assess: |seen, boot| {
        let span = elapsed(seen.first.time, seen.last.time)
            .max(boot.time_from(&[Stage::Registered], &seen.last));
        let has_lasted = span >= Some(PATIENCE / 2) || seen.mentions(NOT_SIGNED);
        // kubelet asks again every 15 minutes, and complains each time.
        if !has_lasted || boot.kubelet_outlived(&seen.last) > 10 * PATIENCE {
            return None;
        }
        found(
            "kubelet has no serving certificate: its certificate signing request (CSR) has not been signed",
            "see it with `kubectl get csr`; EKS approves it only if the node's role is mapped to the user \
             system:node:{{EC2PrivateDNSName}} and to system:nodes, and the node's names and addresses are the instance's",
        )
    },
    ..API
};

/// Once the node has registered, only an episode that has lasted, and still does, is a failure.
fn if_current(assessment: Assessment, seen: &Occurrences, boot: &Boot) -> Option<Assessment> {
    // kubelet does these two only after it has registered, which a late excerpt does not show.
    let has_joined = boot.has_registered()
        || seen.last.has("Failed to update lease")
        || seen.last.has("Error updating node status");
    let is_failure = if has_joined {
        persists(seen, boot)
    } else {
        !has_ceased(seen, boot)
    };
    let is_going_on = has_joined && seen.count > 2 && boot.age(&seen.last) < SEVERAL_COMPLAINTS;
    if !is_failure && !is_going_on {
        return None;
    }
    Some(assessment.doubtful_unless(is_failure))
}

/// For what kubelet repeats every ten seconds while it is so.
fn has_stopped_saying(seen: &Occurrences, boot: &Boot) -> bool {
    boot.kubelet_outlived(&seen.last).max(seen.silence()) > PATIENCE
}

/// kubelet tries the API server every few seconds, so a long silence in its log means that it got through.
fn has_ceased(seen: &Occurrences, boot: &Boot) -> bool {
    let still_lacks_node = boot.saw_after(&NODE_NOT_FOUND, &seen.last) || seen.last.has("register");
    boot.kubelet_outlived(&seen.last) > PATIENCE && !still_lacks_node
}
