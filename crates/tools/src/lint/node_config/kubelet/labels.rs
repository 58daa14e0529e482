//! The labels that kubelet refuses, after `ValidateKubeletFlags`.

use std::collections::BTreeMap;

use super::flags::Flag;
use super::syntax::{is_label_value, is_qualified_name};
use crate::lint::findings::Findings;
use crate::lint::rules::KUBELET_LABEL;
use prejoin_core::text::redact::{name, quoted};

pub const NAME_RULE: &str =
    "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or a digit at each end";

/// The labels of Kubernetes' own that a kubelet may set, beside those in [`OPEN_NAMESPACES`].
const ALLOWED_LABELS: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
const OPEN_NAMESPACES: [&str; 2] = ["kubelet.kubernetes.io", "node.kubernetes.io"];

/// The flags add up, and a key's last value wins.
pub fn check(flags: &[Flag<'_>], findings: &mut Findings) {
    let flags = flags.iter().filter(|flag| flag.name == "--node-labels");
    let labels: BTreeMap<_, _> = flags
        .flat_map(|flag| flag.pairs().map(|(key, value)| (key, (value, flag.site()))))
        .collect();
    for (key, (value, site)) in labels {
        let (message, fix) = if is_reserved(key) {
            let fix = "use a prefix of your own or node.kubernetes.io/, or set it with `kubectl label` after the join";
            (
                format!(
                    "kubelet refuses the label {}, in a namespace that Kubernetes reserves",
                    quoted(key)
                ),
                fix,
            )
        } else if !is_qualified_name(key) {
            (
                format!("kubelet refuses the label name {}", quoted(key)),
                NAME_RULE,
            )
        } else if !is_label_value(value) {
            (
                format!("kubelet refuses the value of the label {}", quoted(key)),
                NAME_RULE,
            )
        } else {
            continue;
        };
        findings.add(&KUBELET_LABEL, site.showing(name(key)), message, fix);
    }
}

fn is_reserved(key: &str) -> bool {
    let Some((namespace, _)) = key.split_once('/') else {
        return false;
    };
    is_under(namespace, &["kubernetes.io", "k8s.io"])
        && !is_under(namespace, &OPEN_NAMESPACES)
        && !ALLOWED_LABELS.contains(&key)
}

fn is_under(namespace: &str, domains: &[&str]) -> bool {
    domains
        .iter()
        .any(|domain| format!(".{namespace}").ends_with(&format!(".{domain}")))
}
