//! kubelet failing to register with the API server, or to keep in touch with it.

use super::{Account, Boot, Cause, NO_JOIN, Sighting, Speaker, Stage, USUAL, error, persists};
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

pub const UNTRUSTED: Cause = Cause {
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

pub const UNREACHABLE: Cause = Cause {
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
        let got_through = [&UNTRUSTED, &IDENTITY_REFUSED]
            .iter()
            .any(|cause| boot.sighting(cause).is_some_and(|later| later.last.is_after(&seen.last)));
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
        (seen.lasted() >= PATIENCE && is_current(seen, boot)).then(|| Account::new(message, fix))
    },
    ..API
};

/// Once the node has registered, only a spell that has lasted, and still does, speaks against it.
fn is_current(seen: &Sighting, boot: &Boot) -> bool {
    !boot.has_registered() || persists(seen, boot)
}
