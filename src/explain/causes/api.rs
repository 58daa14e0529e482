//! kubelet failing to register with the API server, or to keep in touch with it.

use super::{Account, Boot, Cause, Grade, NO_JOIN, Sighting, Speaker, Stage, USUAL, error, noise, persists};
use crate::explain::judge::PATIENCE;

const API: Cause = Cause {
    stage: Stage::Registered,
    speakers: &[Speaker::Kubelet],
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
    rule: error("node-deleted", "kubelet registers only when it starts, so the node stays out of the cluster"),
    signs: &["Error updating node status"],
    // The API server's own answer has the plural. kubelet's cache, which lags after registering, has the singular.
    along_with: &[r#": nodes \""#, r#": nodes ""#],
    unless: &["is forbidden"],
    account: |seen, boot| {
        let fix = "run `systemctl restart kubelet` to register it again, or terminate the instance; the cluster's \
                   audit log shows who deleted it";
        (!has_ceased(seen, boot))
            .then(|| Account::new("the Node was deleted from the cluster after it had joined", fix))
    },
    ..API
};

pub const UNTRUSTED: Cause = Cause {
    rule: error("api-untrusted", NO_JOIN),
    along_with: &["x509: "],
    account: |seen, boot| {
        let fix = if seen.mentions("not yet valid") {
            "correct the node's clock"
        } else {
            "take `spec.cluster.certificateAuthority` and `apiServerEndpoint` from the same cluster, and put the \
             endpoint in NO_PROXY if a proxy intercepts TLS"
        };
        is_current(seen, boot).then(|| Account::new("kubelet does not trust the API server's certificate", fix))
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
    ],
    along_with: &["Unauthorized", "is forbidden", "getting credentials", "provide credentials"],
    account: |seen, boot| {
        let (message, fix) = if seen.mentions("getting credentials") {
            ("kubelet cannot get a token for the API server", "give the instance a profile with the node's role")
        } else if seen.mentions(r#"system:node:\""#) || seen.mentions(r#"system:node:""#) {
            let fix = "turn on DNS hostnames and DNS support in the VPC, and let the cluster's role call \
                       ec2:DescribeInstances; the node's role is mapped already";
            ("the node's user name is empty after `system:node:`: EKS found no private DNS name for the instance", fix)
        } else if seen.mentions("is forbidden") {
            let fix = "in the access entry or aws-auth, map the node's role to the group system:nodes and to the name \
                       that kubelet uses; with `InstanceIdNodeName` that is system:node:{{SessionName}}";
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

pub const UNREACHABLE: Cause = Cause {
    rule: error("api-unreachable", NO_JOIN),
    along_with: &["dial tcp", "Client.Timeout", "deadline exceeded", "TLS handshake timeout"],
    account: |seen, boot| {
        let (message, fix) = if seen.last.message.contains("proxyconnect") {
            ("kubelet cannot reach its proxy", "check HTTPS_PROXY, or put the cluster's endpoint in NO_PROXY")
        } else if seen.last.message.contains(": lookup ") {
            (
                "kubelet cannot resolve the API server's name in DNS",
                "check the spelling of `spec.cluster.apiServerEndpoint`, the VPC's DNS settings and /etc/resolv.conf",
            )
        } else {
            (
                "kubelet cannot reach the API server",
                "check the subnet's route to it, port 443 in the cluster's security group, and its endpoint access",
            )
        };
        // A refusal since then shows that it got through.
        let got_through =
            [&UNTRUSTED, &IDENTITY_REFUSED, &NODE_DELETED].iter().any(|cause| boot.saw_after(cause, &seen.last));
        (is_current(seen, boot) && !got_through).then(|| Account::new(message, fix))
    },
    ..API
};

pub const REGISTRATION_FAILED: Cause = Cause {
    rule: error("registration-failed", NO_JOIN),
    signs: &["Unable to register node"],
    follows: &[Stage::Registered],
    account: |seen, boot| {
        let message = format!("kubelet cannot register the node: {}", seen.last.error());
        let fix = "check the endpoint, any proxy on the way and its NO_PROXY, and the cluster's admission webhooks";
        let is_lasting = seen.lasted() >= PATIENCE || seen.last.is_cut() && seen.count > 2;
        (is_lasting && is_current(seen, boot)).then(|| Account::new(message, fix))
    },
    ..API
};

pub const NODE_NOT_FOUND: Cause = Cause {
    rule: noise("node-not-found"),
    signs: &["failed to get node info", "Error getting node", "Error getting the current node"],
    along_with: &["not found"],
    account: |seen, boot| {
        let is_deleted =
            boot.sighting(&NODE_DELETED).is_some_and(|deleted| !boot.is_done_since(Stage::Registered, &deleted.last));
        Some(if !is_deleted && (boot.has_registered() || seen.lasted() < PATIENCE) {
            Account::harmless("`node not found` is normal until the node has registered")
        } else {
            Account::new("kubelet logs `node not found`, because the cluster has no such Node", "")
                .graded(Grade::Consequence)
        })
    },
    ..API
};

/// Once the node has registered, only a spell that has lasted, and still does, speaks against it.
fn is_current(seen: &Sighting, boot: &Boot) -> bool {
    if boot.has_registered() { persists(seen, boot) } else { !has_ceased(seen, boot) }
}

/// kubelet tries the API server every few seconds, so a long silence in its log means that it got through.
fn has_ceased(seen: &Sighting, boot: &Boot) -> bool {
    let still_lacks_node = boot.saw_after(&NODE_NOT_FOUND, &seen.last) || seen.last.message.contains("register");
    boot.kubelet_outlived(&seen.last) > PATIENCE && !still_lacks_node
}
