//! The keys of eksctl's ClusterConfig. eksctl refuses any other, but takes each in any case.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::content::is_near;
use super::findings::Findings;
use super::rules::EKSCTL_KEY;
use crate::table;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::finding::list;
use prejoin_core::source::manifest::{COMMANDS, OVERRIDE};
use prejoin_core::text::redact::{is_name, quoted};
use prejoin_core::text::{SourceText, contains_any};

pub const FOR_USER_DATA: &str =
    "put commands in `preBootstrapCommands`, and a NodeConfig in `overrideBootstrapCommand`";

/// By path, the keys of a mapping or the values of a string.
static ALLOWED: LazyLock<HashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    table::rows(include_str!("eksctl-keys.txt"))
        .map(|[path, words]| (path, words.split(' ').collect()))
        .collect()
});

/// Says whether there is a fault.
pub fn check(root: &YamlNode, document: &SourceText, findings: &mut Findings) -> bool {
    let before = findings.len();
    if root
        .text_at("apiVersion")
        .is_some_and(|version| version.starts_with("eksctl.io/"))
    {
        walk(
            root,
            root.text_at("kind").unwrap_or_default(),
            document,
            findings,
        );
    }
    findings.len() > before
}

pub fn is_user_data(key: &str) -> bool {
    key.replace(['_', '-'], "").eq_ignore_ascii_case("userdata")
}

fn walk(node: &YamlNode, path: &str, document: &SourceText, findings: &mut Findings) {
    let Some(allowed) = ALLOWED.get(path) else {
        return;
    };
    if path.ends_with(".amiFamily") {
        let family = node.as_str();
        if is_name(family)
            && !allowed
                .iter()
                .any(|known| known.eq_ignore_ascii_case(family))
        {
            let message = format!("eksctl has no `amiFamily` {}", quoted(family));
            findings.add(
                &EKSCTL_KEY,
                node.site(document),
                message,
                format!("write one of {}", list(allowed)),
            );
        }
    }
    for item in node.items() {
        walk(item, path, document, findings);
    }
    for (key, value) in node.entries() {
        let given = key.as_str();
        // A node group's user data under a wrong key has a rule of its own.
        let is_reported = path.ends_with("Groups")
            && (is_user_data(given) || is_near(given, COMMANDS) || is_near(given, OVERRIDE));
        if let Some(known) = allowed
            .iter()
            .find(|known| known.eq_ignore_ascii_case(given))
        {
            walk(value, &format!("{path}.{known}"), document, findings);
        } else if is_name(given) && !is_reported && !findings.is_full(&EKSCTL_KEY) {
            let message = format!(
                "eksctl has no key `{given}` in `{}`",
                path.trim_start_matches("ClusterConfig.")
            );
            findings.add(
                &EKSCTL_KEY,
                key.site(document),
                message,
                fix_for(given, allowed),
            );
        }
    }
}

fn fix_for(key: &str, allowed: &[&str]) -> String {
    const OF_USER_DATA: [&str; 7] = [
        "nodeadm",
        "nodeconfig",
        "kubelet",
        "containerd",
        "bootstrap",
        "cloudinit",
        "userdata",
    ];
    if let Some(meant) = allowed.iter().find(|known| is_near(key, known)) {
        format!("did you mean `{meant}`?")
    } else if contains_any(&key.to_ascii_lowercase(), &OF_USER_DATA) {
        FOR_USER_DATA.to_owned()
    } else {
        "check its indentation, or remove it; `eksctl utils schema` prints every key".to_owned()
    }
}
