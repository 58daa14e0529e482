//! Tells from a file's content what it is.

use std::path::Path;

use super::content::{
    API_GROUPS, TOP_KEYS, has_api_group, is_binary, is_plan, looks_like_config,
    looks_like_manifest, looks_like_mime, mentions_eks, sniff,
};
use super::context::Context;
use super::unknown::has_directive;
use crate::launch::system::{other_os, starts_as_mime};
use prejoin_core::config::Config;
use prejoin_core::config::yaml::{YamlNode, has_no_document, is_blank};
use prejoin_core::source::GZIP_MAGIC;
use prejoin_core::source::encoding::{Unwrapped, from_base64};
use prejoin_core::source::manifest::COMMANDS;
use prejoin_core::text::{
    Growth, MAX_BYTES, SourceBytes, code_lines, contains_any, first_line, has_line_starting,
    starts_with_any,
};

pub enum Kind {
    /// What `terraform show -json` prints.
    Plan,
    TerraformCode,
    /// A hook in a config may have a manifest's words. Then only reading it as one tells which it is.
    Manifest {
        may_be_config: bool,
    },
    Config,
    /// Only in a tree: a file that is named must have been rendered.
    Template,
    HybridNodeConfig,
    UserData {
        is_fragment: bool,
    },
    Binary,
    Empty,
    Other,
}

/// `text` is `bytes` as YAML tools read them: in any Unicode, and with any line ends.
pub fn classify(bytes: &[u8], text: &str, context: &Context<'_>) -> Kind {
    if is_plan(text) {
        return Kind::Plan;
    } else if is_terraform(text) {
        return Kind::TerraformCode;
    }
    let is_framed = from_base64(text.as_bytes().trim_ascii()).is_some()
        || bytes.starts_with(&GZIP_MAGIC)
        || looks_like_mime(text)
        || sniff(text).is_some()
        || other_os(text).is_some();
    // A hook in a NodeConfig may have any of the words, too.
    if !is_framed && looks_like_manifest(text) && node_config_in(text).is_none() {
        let may_be_config = looks_like_config(text)
            && (!context.is_in_tree || is_surely_config(context.path, text));
        Kind::Manifest { may_be_config }
    } else if bytes.len() > MAX_BYTES {
        Kind::Other
    } else if !is_framed
        && (looks_like_config(text) || !has_no_document(text) && Config::parse(text).is_ok())
    {
        Kind::Config
    } else if context.is_in_tree && has_directive(text) {
        Kind::Template
    } else if text.contains("hybrid")
        && node_config_in(text).is_some_and(|root| root.get("spec.hybrid").is_some())
    {
        Kind::HybridNodeConfig
    } else if is_framed || may_be_user_data(text) {
        // A tree holds fragments beside whole user data, so one flag cannot say which is which.
        Kind::UserData {
            is_fragment: context.options.fragment || context.is_in_tree && !names_a_cluster(bytes),
        }
    } else if is_binary(text) {
        Kind::Binary
    } else if is_blank(text) {
        Kind::Empty
    } else {
        Kind::Other
    }
}

/// For a file that is only found in a tree. One that is named is taken to be meant for `lint`, however damaged it is.
pub fn may_be_about_nodes(path: &str, text: &str) -> bool {
    let first = first_line(text);
    if starts_as_mime(text) || contains_any(&first, &["multipart/", "ime-version"]) {
        return mentions_eks(text);
    } else if first.starts_with("#!") || text.contains('\0') {
        return false;
    } else if is_plan(text) {
        return true;
    }
    let has_our_words = contains_any(text, &API_GROUPS) || text.contains("LaunchTemplateData");
    !is_prose(path, text)
        && (has_our_words && looks_like_manifest(text)
            || text.contains("node.eks") && has_api_group(text, &["node.eks"])
            || has_line_starting(text, &[COMMANDS])
            || is_surely_config(path, text))
}

/// For a file in a tree: whether it is user data for nodes, under base64 or gzip.
pub fn is_packed_user_data(file: &SourceBytes) -> bool {
    file.content.len() <= MAX_BYTES
        && Unwrapped::of(file, "", &mut Growth::default()).is_ok_and(|unwrapped| {
            let text = unwrapped.source.to_text().content;
            unwrapped.source.content != file.content && may_be_about_nodes("", &text)
        })
}

fn is_surely_config(path: &str, text: &str) -> bool {
    let [has_hooks, has_policy] =
        ["hooks:", "onFailure:"].map(|key| has_line_starting(text, &[key]));
    let has_rules = contains_any(text, &["match:", "\"match\""])
        && (has_line_starting(text, &["interface"]) || text.contains("\"interfaces\""));
    let is_named_for_us = Path::new(path)
        .file_name()
        .is_some_and(|name| name.to_string_lossy().contains("prejoin"));
    let is_schema = text.contains("\"$schema\"");
    (has_rules || is_named_for_us) && !is_schema && looks_like_config(text)
        || is_named_for_us && has_policy
        || has_hooks
            && (is_named_for_us
                || has_policy
                || Config::parse(text).is_ok_and(|config| !config.hooks.is_empty()))
}

/// A README may quote a manifest. So a file whose name does not say YAML must start as such a document does.
fn is_prose(path: &str, text: &str) -> bool {
    const STARTS: [&str; 10] = [
        "---",
        "{",
        "apiVersion:",
        "kind:",
        "metadata:",
        "spec:",
        "version:",
        "AWSTemplate",
        "Resources:",
        COMMANDS,
    ];
    let first = code_lines(text).next().unwrap_or_default().trim();
    Path::new(path)
        .extension()
        .is_none_or(|extension| extension.eq_ignore_ascii_case("txt"))
        && !starts_with_any(first, &STARTS)
        && !starts_with_any(first, &TOP_KEYS)
}

fn node_config_in(text: &str) -> Option<YamlNode> {
    if !text.contains("NodeConfig") {
        return None;
    }
    YamlNode::peek(text).filter(|root| root.is_of_kind("NodeConfig"))
}

/// Goes by the words, so that a cluster with a slip in it counts too.
fn names_a_cluster(bytes: &[u8]) -> bool {
    const KEYS: [&str; 4] = [
        "cluster:",
        "cidr:",
        "apiserverendpoint",
        "certificateauthority",
    ];
    let file = SourceBytes::new("", bytes.to_vec());
    let plain = Unwrapped::of(&file, "", &mut Growth::default()).map_or(file, |each| each.source);
    let text = plain
        .unmarked()
        .to_yaml()
        .content
        .replace('"', "")
        .to_ascii_lowercase();
    let mut words = code_lines(&text).flat_map(|line| line.split([' ', '\t', '{', ',']));
    words.any(|word| starts_with_any(word, &KEYS))
}

/// Goes by the first line of code, since a script further down may hold anything.
fn is_terraform(text: &str) -> bool {
    const STARTS: [&str; 9] = [
        "cloudinit_p",
        "data \"",
        "locals {",
        "module \"",
        "output \"",
        "provider \"",
        "resource \"",
        "terraform {",
        "variable \"",
    ];
    let first = code_lines(text)
        .map(str::trim)
        .find(|line| !line.starts_with('/'));
    !text.starts_with("#!") && first.is_some_and(|line| starts_with_any(line, &STARTS))
}

/// A NodeConfig, however damaged, or a script that has lost its first line.
fn may_be_user_data(text: &str) -> bool {
    const OF_NODE_CONFIG: [&str; 3] = ["node.eks.aws", "kind: nodeconfig", "apiserverendpoint"];
    const OF_SCRIPT: [&str; 12] = [
        "bootstrap.sh",
        "curl ",
        "dnf ",
        "echo ",
        "ethtool ",
        "export ",
        "ip link ",
        "mkdir ",
        "set -e",
        "sudo ",
        "systemctl ",
        "yum ",
    ];
    let lower = text.to_ascii_lowercase();
    let is_mapping = YamlNode::peek(text).is_some_and(|node| node.has_entries());
    !text.contains('\0')
        && (contains_any(&lower, &OF_NODE_CONFIG)
            || contains_any(&lower, &OF_SCRIPT) && !is_mapping)
}
