//! What a text looks like. These go by its lines, since it may be damaged.

use crate::launch::generate::SHELL_SCRIPT;
use prejoin_core::finding::nearest;
use prejoin_core::source::manifest::{COMMANDS, NODE_CLASS, NODE_GROUPS};
use prejoin_core::text::{code_lines, contains_any, first_line, starts_with_any};

/// Those of Karpenter and eksctl.
pub const API_GROUPS: [&str; 3] = ["karpenter.k8s.aws/", "karpenter.sh/", "eksctl.io/"];
pub const NODE_POOL: &str = "NodePool";
pub const TOP_KEYS: [&str; 6] = [
    "interfaces",
    "hooks",
    "onFailure",
    "publish",
    "timeout",
    "repair",
];
pub const BOOTHOOK: &str = "text/cloud-boothook";
pub const CLOUD_CONFIG: &str = "text/cloud-config";

/// cloud-init's `INCLUSION_TYPES_MAP`. A prefix comes before any shorter one that it starts with.
pub const PREFIXES: [(&str, &str); 9] = [
    ("#!", SHELL_SCRIPT),
    ("#cloud-boothook", BOOTHOOK),
    ("#cloud-config-archive", "text/cloud-config-archive"),
    ("#cloud-config-jsonp", "text/cloud-config-jsonp"),
    ("#cloud-config", CLOUD_CONFIG),
    ("#include-once", "text/x-include-once-url"),
    ("#include", "text/x-include-url"),
    ("#part-handler", "text/part-handler"),
    ("## template: jinja", "text/jinja2"),
];

/// The type that cloud-init gives to text by its first characters.
pub fn sniff(text: &str) -> Option<&'static str> {
    let first = first_line(text);
    PREFIXES
        .into_iter()
        .find(|(prefix, _)| first.starts_with(prefix))
        .map(|(_, kind)| kind)
}

pub fn holds_node_config(text: &str) -> bool {
    text.contains("node.eks.aws/") && text.contains("NodeConfig")
}

/// A script may carry an archive, and a NodeConfig with a stray NUL is still one.
pub fn is_binary(text: &str) -> bool {
    text.contains('\0') && sniff(text).is_none() && !holds_node_config(text)
}

/// Whether the author meant `text` to be MIME.
pub fn looks_like_mime(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let mut content = lower
        .lines()
        .filter(|line| !line.trim().is_empty() && !line.starts_with('#'));

    let Some(first) = content.next() else {
        return false;
    };
    if text.trim_ascii_start().starts_with("#!") || text.starts_with("#cloud-") {
        // A script may well write or send MIME further down.
        return starts_with_any(first, &["mime-version", "content-type:"]);
    }

    is_top_header(first) && !first.starts_with('{')
        || first.trim_start().starts_with("content-type:")
        // A NodeConfig may hold such a line too, but only indented.
|| content.any(|line| line.starts_with("content-type:") || !line.starts_with([' ', '\t']) && is_top_header(line))
}

fn is_top_header(line: &str) -> bool {
    line.trim_start().starts_with("mime-version")
        || line.contains("multipart/") && line.contains("boundary")
}

/// Goes by the lines, since the YAML may be broken.
pub fn looks_like_config(text: &str) -> bool {
    let keys = text
        .lines()
        .filter_map(|line| Some(line.split_once(':')?.0.trim_matches([' ', '{', '"'])));
    let keys: Vec<_> = keys
        .filter(|key| !key.starts_with('#') && key.len() < 32)
        .collect();

    let first_is_ours = keys
        .first()
        .is_some_and(|key| *key == "version" || nearest(key, TOP_KEYS).is_some());
    let is_manifest = text.contains("apiVersion") || keys.contains(&"spec");
    first_is_ours && (keys.len() == 1 || keys.iter().any(|key| nearest(key, TOP_KEYS).is_some()))
        || !is_manifest
            && keys
                .iter()
                .any(|key| nearest(key, ["interfaces", "- match"]).is_some())
}

pub fn looks_like_manifest(text: &str) -> bool {
    code_lines(text).any(marks_a_manifest)
}

fn marks_a_manifest(line: &str) -> bool {
    line.contains("kind") && contains_any(line, &[NODE_CLASS, "ClusterConfig", NODE_POOL])
        || contains_any(line, &["\"UserData\"", "LaunchTemplateData"])
        || line.trim_start().starts_with("UserData:")
        || starts_with_any(line, &NODE_GROUPS)
        || line.starts_with(COMMANDS)
}

/// A wrapper, as in GitHub Actions, may print the command first.
pub fn is_plan(text: &str) -> bool {
    let mut start = text.trim_start().lines().take(2);
    let first = start.next().unwrap_or_default();
    let is_wrapped = start.any(|second| second.starts_with("{\"format_version\""));
    (first.starts_with('{') || is_wrapped && !first.starts_with('#'))
        && text.contains("\"format_version\"")
        && text.contains("\"terraform_version\"")
}

/// Whether user data shows that it is for an EKS node on AL2023, and not for some other instance.
pub fn mentions_eks(user_data: &str) -> bool {
    contains_any(user_data, &["node.eks.aws", "nodeadm", "prejoin"])
}

/// Whether the document's own `apiVersion` is in one of `groups`, however it is quoted, and even if the rest is broken.
pub fn has_api_group(text: &str, groups: &[&str]) -> bool {
    let is_json = text.trim_start().starts_with('{');
    let lines = code_lines(text).filter(|line| is_json || !line.starts_with(' '));
    lines.flat_map(|line| line.split(',')).any(|entry| {
        let plain = entry
            .replace(['"', '\'', ' ', '\t', '{'], "")
            .to_ascii_lowercase();
        plain
            .strip_prefix("apiversion:")
            .is_some_and(|version| starts_with_any(version, groups))
    })
}

/// Whether `given` is the key `wanted`, or a slip for it.
pub fn is_near(given: &str, wanted: &str) -> bool {
    given.len() < 2 * wanted.len()
        && strsim::osa_distance(&given.to_lowercase(), &wanted.to_lowercase()) <= 2
}
