//! The reasons to leave a file as it is that come up in more than one place.

use prejoin_core::finding::Finding;
use prejoin_core::text::MAX_BYTES;
use prejoin_core::text::redact::quoted;

pub const GIVE_THE_MANIFEST: &str =
    "give --into the manifest or the MIME document that your nodes are launched from";

pub fn too_large() -> Finding {
    Finding::error(
        format!(
            "the file is larger than the limit of {} MiB",
            MAX_BYTES >> 20
        ),
        GIVE_THE_MANIFEST,
    )
}

pub fn would_be_too_large() -> Finding {
    let message = format!(
        "with prejoin in it, the file would be larger than the limit of {} MiB",
        MAX_BYTES >> 20
    );
    Finding::error(
        message,
        "split it into files with fewer node classes or groups",
    )
}

pub fn unknown_content() -> Finding {
    let message = "this is not an EC2NodeClass, an eksctl ClusterConfig with a node group, or user data for AL2023";
    Finding::error(message, GIVE_THE_MANIFEST)
}

pub fn no_such_name(name: &str, fix: &str) -> Finding {
    Finding::error(
        format!("the file has no node class or group named {}", quoted(name)),
        fix,
    )
}

pub fn layout(key: &str, why: &str) -> Finding {
    let fix = "write it and the mapping around it in block style, with each key once and no anchor, alias or tag";
    Finding::error(format!("`{key}` cannot be edited safely: {why}"), fix)
}

pub fn config_in_users_part() -> Finding {
    let fix = "keep the config in a file of its own, and delete `prejoin/config` or `spec.prejoin` from that NodeConfig";
    Finding::error(
        "a NodeConfig that you wrote already holds a prejoin config",
        fix,
    )
}
