//! cloud-init failing to get the user data, or passing over it.

use super::aws::IMDS_FIXES;
use crate::explain::boot::Boot;
use crate::explain::cause::{
    Advice, Assessment, Cause, Grade, NO_JOIN, PATIENCE, USUAL, advise, choose, error, found, note,
    warning,
};
use crate::explain::chain::{Image, Stage};
use crate::explain::entry::LogSource;
use prejoin_core::finding::Severity;

const NOT_MULTIPART: &str = "Unhandled non-multipart";
const LOST: &str = "the NodeConfig's settings have no effect";
const NEEDS_NODEADM: &str =
    "use an AL2023 image, or give these settings to /etc/eks/bootstrap.sh in a script";

const CLOUD_INIT: Cause = Cause {
    stage: Stage::Scripts,
    sources: &[LogSource::CloudInit],
    cleared_by: &[],
    ..USUAL
};

pub const IMDS: Cause = Cause {
    rule: error(
        "cloud-init-imds",
        "there is no user data, and the node does not join",
    ),
    stage: Stage::Boothooks,
    signs: &[
        "Calling 'http://169.254.169.254",
        "Calling 'http://[fd00:ec2::254]",
        "during request to http://169.254.169.254",
        "Unable to get API token",
        "Giving up on md from",
        "IMDS's HTTP endpoint is probably disabled",
        "Ec2 IMDS endpoint returned a 403",
        "No instance datasource found",
        "Used fallback datasource",
    ],
    ended_by: &[
        "Datasource DataSourceEc2",
        "Loaded datasource DataSourceEc2",
    ],
    cleared_by: &[Stage::Config, Stage::Run, Stage::Registered, Stage::Ready],
    assess: |seen, _| {
        // A try says how long cloud-init has waited, as in `failed [131/240s]`.
        let waited = seen
            .last
            .between("failed [", "/")
            .and_then(|seconds| seconds.parse().ok());
        let is_trying =
            waited.is_some() || seen.last.has("during request") || seen.last.has("API token");
        let has_lasted =
            !is_trying || waited >= Some(PATIENCE.as_secs() / 2) || seen.lasted() >= PATIENCE / 2;
        let message = if seen.first.has(" datasource") {
            "cloud-init found no datasource, most likely because the instance metadata service (IMDS) is out of reach"
        } else {
            "cloud-init gets nothing from the instance metadata service (IMDS)"
        };
        Some(
            Assessment::new(message, choose(IMDS_FIXES, &seen.text())?).doubtful_unless(has_lasted),
        )
    },
    ..CLOUD_INIT
};

/// cloud-init passes over a NodeConfig on every image. What matters is whether nodeadm is there to read it.
pub const CONTENT_TYPE: Cause = Cause {
    rule: note(
        "cloud-init-content-type",
        "that is harmless on AL2023, and these logs do not show the image",
    ),
    // cloud-init quotes the first line, as Python 2 or 3 prints it.
    signs: &[
        "Unhandled unknown content-type (application/node.eks.aws)",
        "x-not-multipart) userdata: '---...",
        "x-not-multipart) userdata: 'b'---'",
        "x-not-multipart) userdata: 'apiVersion: node",
        "x-not-multipart) userdata: 'b'apiVersion: node",
    ],
    assess: |_, boot| {
        if boot.has_nodeadm() {
            return Some(Assessment::harmless(
                "cloud-init warns of the NodeConfig's content type, as on every node with nodeadm",
            ));
        }
        let is_bootstrapped = boot.images.contains(&Image::Bootstrapped);
        let message = if is_al2(boot) {
            "the image is AL2, which has no nodeadm to read the NodeConfig in the user data"
        } else if is_bootstrapped {
            "the image joins with bootstrap.sh, and no nodeadm is seen to read the NodeConfig in the user data"
        } else {
            return found(
                "cloud-init passed over a NodeConfig, which only nodeadm reads",
                "check that the image has nodeadm",
            );
        };
        let joins_anyway =
            is_bootstrapped || boot.has_registered() || boot.has_seen(Stage::Kubelet);
        let grade = if joins_anyway {
            Grade::As(Severity::Warning, LOST)
        } else {
            Grade::As(Severity::Error, NO_JOIN)
        };
        Some(Assessment::new(message, NEEDS_NODEADM).graded(grade))
    },
    ..CLOUD_INIT
};

pub const SKIPPED: Cause = Cause {
    rule: warning("user-data-skipped", "nothing in it has run"),
    signs: &[
        NOT_MULTIPART,
        "Unhandled unknown content-type",
        "Failed loading yaml blob",
        "Failed at merging in cloud config part",
        "Failed decompressing payload",
    ],
    assess: |seen, boot| {
        // nodeadm has taken it, so it is a NodeConfig that starts in some other way.
        if seen.last.has(NOT_MULTIPART) && boot.is_done(Stage::Config) {
            return None;
        }
        advise(PASSED_OVER, &seen.text())
    },
    ..CLOUD_INIT
};

/// By the first bytes that cloud-init quotes, which are never shown.
const PASSED_OVER: Advice = &[
    (
        &["yaml blob", "cloud config part"],
        (
            "cloud-init passed over a cloud-config that it cannot parse",
            "correct its YAML; `cloud-init schema --system` names the fault",
        ),
    ),
    (
        &["decompressing"],
        (
            "cloud-init passed over a part that it cannot decompress",
            "compress it with gzip, or correct its Content-Type",
        ),
    ),
    // `#!/`, `#cloud-`, `MIME-`, `Content` and gzip's magic number, in base64.
    (
        &["'IyEv", "'I2Nsb3Vk", "'TUlNRS", "'Q29udGVud", "'H4sI"],
        (
            "cloud-init passed over user data that is still base64",
            "encode it once only: the tool that launches the node may do that itself",
        ),
    ),
    (
        &["'[settings"],
        (
            "cloud-init passed over user data that is Bottlerocket's TOML",
            "launch a Bottlerocket image, or write user data for this one",
        ),
    ),
    (
        &["unknown content-type"],
        (
            "cloud-init passed over a part whose Content-Type it does not know",
            "make that text/x-shellscript for a script, with `#!` on its first line, or application/node.eks.aws for a NodeConfig",
        ),
    ),
    (
        &["MIME-Version", "Content-Type", "'--"],
        (
            "cloud-init passed over user data whose MIME header it cannot read",
            "start it with the headers MIME-Version and Content-Type, with no indentation or blank line before them",
        ),
    ),
    (
        &[""],
        (
            "cloud-init passed over the user data, whose first line is no `#!`, `#cloud-config` or MIME header",
            "start a script with `#!/bin/bash`, with nothing before it",
        ),
    ),
];

pub const RUN_AS_SCRIPT: Cause = Cause {
    rule: warning("nodeconfig-as-script", LOST),
    // The shell takes each key, with its colon, for a command.
    signs: &[":: command not found", ":: not found"],
    assess: |seen, boot| {
        let fix = if is_al2(boot) {
            NEEDS_NODEADM
        } else {
            "give the NodeConfig a MIME part of its own, of type application/node.eks.aws"
        };
        if seen.mentions("apiVersion") || seen.mentions("kind:") {
            found("a shell ran a NodeConfig as a script", fix)
        } else {
            found(
                "a shell ran lines of YAML or MIME headers as commands",
                "keep them, and any NodeConfig, out of the script's own MIME part",
            )
        }
    },
    ..CLOUD_INIT
};

fn is_al2(boot: &Boot) -> bool {
    boot.images.contains(&Image::Al2)
}
