//! The flags that kubelet refuses, after `ValidateKubeletFlags` and `ParseTaints`.

use super::{NodeConfig, placeholder};
use crate::finding::nearest;
use crate::lint::findings::Findings;
use crate::lint::rules::{KUBELET_FLAG, KUBELET_LABEL, KUBELET_TAINT};
use crate::text::Site;
use crate::text::redact::{name, quoted};

const LABELS: &str = "--node-labels";
const TAINTS: &str = "--register-with-taints";
const NAME_RULE: &str = "use up to 63 letters, digits, `-`, `_` and `.`, with a letter or a digit at each end";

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

/// Flags that are carried over from AL2, and that no kubelet of an AL2023 AMI has.
const FOREIGN_FLAGS: [(&str, &str); 13] = [
    ("--allow-privileged", "remove it"),
    ("--apiserver-endpoint", "set `spec.cluster.apiServerEndpoint`"),
    ("--b64-cluster-ca", "set `spec.cluster.certificateAuthority`"),
    ("--cni-bin-dir", "remove it; containerd runs the CNI"),
    ("--cni-conf-dir", "remove it; containerd runs the CNI"),
    ("--container-runtime", "remove it; the runtime is containerd"),
    ("--dns-cluster-ip", "set `spec.kubelet.config.clusterDNS`"),
    ("--enable-docker-bridge", "remove it"),
    ("--ip-family", "remove it; the family of `spec.cluster.cidr` decides"),
    ("--kubelet-extra-args", "list the flags inside it as entries of their own"),
    ("--local-disks", "set `spec.instance.localStorage.strategy`"),
    ("--network-plugin", "remove it; containerd runs the CNI"),
    ("--use-max-pods", "remove it, and set `spec.kubelet.config.maxPods`"),
];

/// Flags that went with klog's options, dockershim and dynamic config, by Kubernetes 1.26.
const DROPPED_FLAGS: [&str; 17] = [
    "--add-dir-header",
    "--alsologtostderr",
    "--cni-cache-dir",
    "--docker-endpoint",
    "--dynamic-config-dir",
    "--image-pull-progress-deadline",
    "--log-backtrace-at",
    "--log-dir",
    "--log-file",
    "--log-file-max-size",
    "--logtostderr",
    "--network-plugin-mtu",
    "--non-masquerade-cidr",
    "--one-output",
    "--skip-headers",
    "--skip-log-headers",
    "--stderrthreshold",
];

const INTEGER_FLAGS: [&str; 13] = [
    "--container-log-max-files",
    "--event-burst",
    "--event-qps",
    "--image-gc-high-threshold",
    "--image-gc-low-threshold",
    "--kube-api-burst",
    "--max-pods",
    "--pod-max-pids",
    "--pods-per-core",
    "--registry-burst",
    "--registry-qps",
    "--v",
    "-v",
];

/// nodeadm joins the entries with spaces, and systemd splits them again.
pub fn check_flags(config: &NodeConfig<'_>, findings: &mut Findings<'_>) {
    let mut awaiting_value: Option<String> = None;
    for entry in config.root.items_at("spec.kubelet.flags") {
        let (site, text) = (config.at(entry), entry.text().unwrap_or_default());
        if placeholder::check(site, text, "spec.kubelet.flags", findings) {
            awaiting_value = None;
            continue;
        }
        for word in words(text) {
            let earlier = awaiting_value.take();
            if word.starts_with('-') {
                let (flag, value) =
                    word.split_once('=').map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
                check_flag(site, flag, findings);
                match value {
                    Some(value) => check_value(site, flag, value, findings),
                    None => awaiting_value = Some(flag.to_owned()),
                }
            } else if let Some(flag) = earlier {
                check_value(site, &flag, &word, findings);
            } else {
                let fix = "start each flag with `--`, and put no space inside its value";
                findings.add(&KUBELET_FLAG, site, "`spec.kubelet.flags` has a word that is not a flag", fix);
            }
        }
    }
}

fn words(text: &str) -> Vec<String> {
    let (mut words, mut quote) = (vec![String::new()], None);
    for c in text.chars() {
        match (quote, c) {
            (None, '"' | '\'') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            (None, _) if c.is_ascii_whitespace() => words.push(String::new()),
            _ => words.last_mut().into_iter().for_each(|word| word.push(c)),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

fn check_flag(site: Site<'_>, flag: &str, findings: &mut Findings<'_>) {
    let foreign = FOREIGN_FLAGS.iter().find(|(foreign, _)| *foreign == flag).map(|(_, fix)| (*fix).to_owned());
    let foreign = foreign.or_else(|| DROPPED_FLAGS.contains(&flag).then(|| "remove it".to_owned()));
    let is_slip = |meant: &&str| *meant != flag.replace('_', "-") && strsim::damerau_levenshtein(flag, meant) <= 2;
    let slip = || nearest(flag, [LABELS, TAINTS, "--max-pods"]).filter(is_slip).map(|meant| format!("write `{meant}`"));
    if let Some(fix) = foreign.or_else(slip) {
        findings.add(&KUBELET_FLAG, site.showing(name(flag)), format!("kubelet has no flag {}", quoted(flag)), fix);
    }
}

fn check_value(site: Site<'_>, flag: &str, value: &str, findings: &mut Findings<'_>) {
    // Go also reads `0x10` and `1_000`.
    let is_integer = value.replace('_', "").parse::<i64>().is_ok() || value.starts_with("0x");
    if INTEGER_FLAGS.contains(&flag) && !is_integer {
        let message = format!("kubelet refuses the value of `{flag}`");
        findings.add(&KUBELET_FLAG, site.showing(flag), message, "give it a whole number");
    }
    for item in value.split(',').filter(|item| !item.is_empty()) {
        match flag {
            LABELS => check_label(site, item, findings),
            TAINTS => check_taint(site, item, findings),
            _ => {}
        }
    }
}

fn check_label(site: Site<'_>, label: &str, findings: &mut Findings<'_>) {
    let (key, value) = label.split_once('=').unwrap_or((label, ""));
    let (key, value) = (key.trim(), value.trim());
    let (message, fix) = if is_reserved(key) {
        let fix = "use a prefix of your own or node.kubernetes.io/, or set it with `kubectl label` after the join";
        (format!("kubelet refuses the label {}, in a namespace that Kubernetes reserves", quoted(key)), fix)
    } else if !is_qualified_name(key) {
        (format!("kubelet refuses the label name {}", quoted(key)), NAME_RULE)
    } else if !value.is_empty() && !is_simple_name(value) {
        (format!("kubelet refuses the value of the label {}", quoted(key)), NAME_RULE)
    } else {
        return;
    };
    findings.add(&KUBELET_LABEL, site.showing(name(key)), message, fix);
}

fn check_taint(site: Site<'_>, taint: &str, findings: &mut Findings<'_>) {
    let (pair, effect) = taint.split_once(':').unwrap_or((taint, ""));
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let fix = if !matches!(effect, "NoSchedule" | "PreferNoSchedule" | "NoExecute") {
        "write key=value:Effect, with NoSchedule, PreferNoSchedule or NoExecute"
    } else if !is_qualified_name(key) || !value.is_empty() && !is_simple_name(value) {
        NAME_RULE
    } else {
        return;
    };
    findings.add(&KUBELET_TAINT, site.showing(name(key)), format!("kubelet refuses the taint {}", quoted(key)), fix);
}

fn is_reserved(key: &str) -> bool {
    let Some((namespace, _)) = key.split_once('/') else { return false };
    let is_under =
        |domain: &str| namespace.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    ["kubernetes.io", "k8s.io"].into_iter().any(is_under)
        && !OPEN_NAMESPACES.into_iter().any(is_under)
        && !ALLOWED_LABELS.contains(&key)
}

fn is_qualified_name(key: &str) -> bool {
    let is_dns_label =
        |label: &str| is_simple_name(label) && !label.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_label) && is_simple_name(name),
        None => is_simple_name(key),
    }
}

fn is_simple_name(name: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    name.len() <= 63
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || "-_.".contains(c))
}
