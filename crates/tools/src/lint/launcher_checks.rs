//! What Karpenter, eksctl and EKS do to user data between its author and EC2.

use std::collections::HashMap;

use super::content::{holds_node_config, looks_like_mime, sniff};
use super::findings::{Findings, MOST};
use super::launcher::Launcher;
use super::node_config::NodeConfig;
use super::node_config::kubelet::UNREGISTERED;
use super::parts::Parts;
use super::rules::{
    KARPENTER_MIME, KARPENTER_OVERRIDES, KARPENTER_TAINT, NODECONFIG_KIND, NODECONFIG_MISSING,
    NODECONFIG_WRONG_PART, TOO_LARGE,
};
use super::script::Script;
use crate::launch::generate::ROOM_FOR_CLUSTER;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::source::EC2_LIMIT;
use prejoin_core::source::manifest::eksctl_size;
use prejoin_core::text::redact::quoted;
use prejoin_core::text::{Site, SourceBytes, SourceText, starts_with_any};

pub fn check_size(size: usize, place: Site<'_>, launcher: Launcher, findings: &mut Findings) {
    let fix = "download large files in a script, or bake them into the AMI";
    if size > EC2_LIMIT {
        let message =
            format!("the user data is {size} bytes, over EC2's limit of {EC2_LIMIT} (16 KB)");
        findings.add(&TOO_LARGE, place, message, fix);
    } else if launcher != Launcher::Direct && size + ROOM_FOR_CLUSTER > EC2_LIMIT {
        let message = format!(
            "the user data is {size} of the {EC2_LIMIT} bytes that EC2 allows, \
             and the cluster's NodeConfig, which is added later, takes about {ROOM_FOR_CLUSTER}"
        );
        let added = findings.add(&TOO_LARGE, place, message, fix);
        added.into_warning("if it does not fit, EC2 refuses to launch the instance");
    }
}

/// For user data that is MIME to everyone else. Follows `parseUserData` in Karpenter's `nodeadm.go`.
pub fn check_karpenter_knows_mime(text: &SourceBytes, findings: &mut Findings) {
    let start = text.content.trim_ascii_start();
    if !start.starts_with(b"MIME-Version:") && !start.starts_with(b"Content-Type:") {
        let message = "Karpenter knows MIME only by a first line that starts with `MIME-Version:` or `Content-Type:`, \
                       in just those capitals";
        findings.add(
            &KARPENTER_MIME,
            text.at_offset(0),
            message,
            "make `MIME-Version: 1.0` the first line",
        );
    }
}

/// Karpenter's NodeConfig has the class's `spec.kubelet`, and always `maxPods`. Taints have rules of their own.
pub fn check_karpenter_overrides(
    config: &NodeConfig<'_>,
    class: &YamlNode,
    findings: &mut Findings,
) {
    let set_twice = "keep it only in the EC2NodeClass's `spec.kubelet`, which sets it too";
    let theirs: HashMap<_, _> = class
        .entries_at("spec.kubelet")
        .iter()
        .map(|(key, value)| (key.text(), value))
        .collect();
    let mut overridden = Vec::new();
    for (key, ours) in config.root.entries_at("spec.kubelet.config") {
        match theirs.get(&key.text()) {
            None if key.as_str() == "maxPods" => {
                overridden.push((key, "move it to the EC2NodeClass's `spec.kubelet`"))
            }
            Some(theirs) if !ours.has_entries() && scalars(ours) != scalars(theirs) => {
                overridden.push((key, set_twice))
            }
            // Maps are merged, key by key.
            Some(theirs) => {
                for (key, ours) in ours.entries().iter().take(MOST) {
                    if theirs
                        .find(|name| name == key.as_str())
                        .is_some_and(|theirs| scalars(ours) != scalars(theirs))
                    {
                        overridden.push((key, set_twice));
                    }
                }
            }
            None => {}
        }
    }
    if let Some(key) = config.root.key_at("spec.kubelet", "maxPodsExpression") {
        overridden.push((
            key,
            "remove it, and set `maxPods` in the EC2NodeClass's `spec.kubelet`",
        ));
    }
    for (key, fix) in overridden {
        let message = format!(
            "Karpenter's own NodeConfig comes later, and overrides {}",
            quoted(key.as_str())
        );
        findings.add(&KARPENTER_OVERRIDES, key.site(config.source), message, fix);
    }
}

fn scalars(node: &YamlNode) -> Vec<Option<String>> {
    node.descendants()
        .into_iter()
        .map(YamlNode::scalar)
        .collect()
}

/// For the family `Custom`. `taints` is where the node's other taints are given.
pub fn report_missing_taint(
    taints: Option<Site<'_>>,
    user_data: Site<'_>,
    findings: &mut Findings,
) {
    let message = format!(
        "the node lacks the taint `{UNREGISTERED}`, which Karpenter does not add to a `Custom` AMI"
    );
    let fix = match taints {
        Some(_) => format!("add `{UNREGISTERED}` to this list, with the effect NoExecute"),
        None => {
            format!("add `--register-with-taints={UNREGISTERED}:NoExecute` to `spec.kubelet.flags`")
        }
    };
    findings.add(&KARPENTER_TAINT, taints.unwrap_or(user_data), message, fix);
}

pub fn report_custom_without_user_data(family: Site<'_>, is_stock: bool, findings: &mut Findings) {
    let message = format!(
        "without `userData`, nothing gives a `Custom` AMI its cluster or the taint `{UNREGISTERED}`"
    );
    let fix = format!(
        "add a NodeConfig with `spec.cluster`, and with \
         `--register-with-taints={UNREGISTERED}:NoExecute` in `spec.kubelet.flags`"
    );
    if is_stock {
        findings.add(&NODECONFIG_MISSING, family, message, fix);
    } else {
        findings
            .add(&KARPENTER_TAINT, family, message, fix)
            .into_warning("unless the AMI does both itself, the node does not join");
    }
}

/// The parts that eksctl makes of a node group's `preBootstrapCommands` and `overrideBootstrapCommand`.
pub fn eksctl_parts(
    commands: Vec<SourceText>,
    node_config: Option<SourceText>,
    findings: &mut Findings,
) -> Parts {
    let all = commands.iter().chain(&node_config);
    if let Some(largest) = all.clone().max_by_key(|text| text.content.len()) {
        let size = eksctl_size(all.map(|text| text.content.as_str()));
        check_size(size, largest.at_offset(0), Launcher::Eksctl, findings);
    }
    let mut parts = Parts::whole();
    for command in commands {
        let starts_as_yaml = starts_with_any(&command.content, &["---", "apiVersion:", "kind:"]);
        let is_mime = looks_like_mime(&command.content) && !command.content.contains("<<");
        if is_mime || starts_as_yaml && holds_node_config(&command.content) {
            let what = if is_mime {
                "a MIME document"
            } else {
                "a NodeConfig"
            };
            let message = format!(
                "this entry of `preBootstrapCommands` is {what}, and eksctl gives it to bash"
            );
            let fix = "keep only commands here, and put a NodeConfig, without MIME, in `overrideBootstrapCommand`";
            findings.add(&NODECONFIG_WRONG_PART, command.at_offset(0), message, fix);
        } else {
            parts.scripts.push(Script::commands(command));
        }
    }
    let Some(text) = node_config else {
        return parts;
    };
    let is_mapping =
        YamlNode::parse(&text.content, &mut findings.growth).is_ok_and(|root| root.has_entries());
    let is_mime = looks_like_mime(&text.content);
    let (message, fix) = if is_mime {
        (
            "`overrideBootstrapCommand` is a MIME document, and eksctl takes only a bare NodeConfig there",
            "remove the MIME headers and boundaries, and move any script to `preBootstrapCommands`",
        )
    } else if !is_mapping
        && (sniff(&text.content).is_some() || !text.content.contains("NodeConfig"))
    {
        (
            "`overrideBootstrapCommand` is not a NodeConfig, as on AL2023 it must be",
            "drop any call of AL2's bootstrap.sh, and move other commands to `preBootstrapCommands`",
        )
    } else {
        parts.node_configs.push(text);
        return parts;
    };
    let added = findings.add(&NODECONFIG_KIND, text.at_offset(0), message, fix);
    added.into_error("eksctl refuses to create the node group");
    parts.is_whole = !is_mime;
    if !is_mime {
        parts.scripts.push(Script::commands(text));
    }
    parts
}
