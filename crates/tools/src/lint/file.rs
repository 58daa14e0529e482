//! Tells from a file's content what it is.

use super::content::{is_binary, is_plan, looks_like_config, looks_like_manifest, looks_like_mime, sniff};
use super::context::Context;
use super::findings::Findings;
use super::launch::Launch;
use super::launcher::Launcher;
use super::rules::{NOT_AL2023, NOTHING_TO_CHECK, UNREADABLE};
use super::{extension, manifest, terraform, unknown};
use crate::launch::system::other_os;
use prejoin_core::config::Config;
use prejoin_core::source::encoding::from_base64;
use prejoin_core::source::tree::{self, YamlNode};
use prejoin_core::source::{GZIP_MAGIC, InputError};
use prejoin_core::text::{MAX_BYTES, SourceBytes, starts_with_any};

/// For a Terraform plan or a file of many manifests. All else, and each of those manifests, has the gate's limit.
pub const LARGEST_FILE: usize = 64 << 20;

/// False if the file only mentions what nodes are launched from.
pub fn check(file: &SourceBytes, context: &Context<'_>, findings: &mut Findings) -> bool {
    let options = context.options;
    // The tools that read manifests and configs take any Unicode and any line ends. User data is judged by its bytes.
    let text = file.unmarked().to_yaml();
    let is_plan = is_plan(&text.content);
    if file.content.len() > MAX_BYTES && !is_plan && !looks_like_manifest(&text.content) {
        findings.add_error(&UNREADABLE, file.whole(), &InputError::TooLarge);
        return true;
    } else if file.content.len() > LARGEST_FILE {
        let message = format!("the file is larger than the limit of {} MiB", LARGEST_FILE >> 20);
        findings.add(&UNREADABLE, file.whole(), message, "split it, or plan only the nodes' resources, with -target");
        return true;
    } else if is_plan {
        terraform::check(&text, context, findings);
        return true;
    }
    // The EC2 API takes one layer of base64 off.
    let decoded = from_base64(text.bytes().trim_ascii()).map(|bytes| file.derived("decoded", bytes));

    if is_terraform(&text.content) {
        let fix = "give its plan: `terraform plan -out=PLAN && terraform show -json PLAN >plan.json`";
        findings.add(&NOTHING_TO_CHECK, file.whole(), "this is Terraform's language, which lint does not read", fix);
        return true;
    }
    let is_framed = decoded.is_some()
        || file.content.starts_with(&GZIP_MAGIC)
        || looks_like_mime(&text.content)
        || sniff(&text.content).is_some()
        || other_os(&text.content).is_some();
    if !is_framed && let Some(seen) = manifest::check(&text, context, findings) {
        return seen.is_about_nodes;
    } else if file.content.len() > MAX_BYTES {
        findings.add_error(&UNREADABLE, file.whole(), &InputError::TooLarge);
        return true;
    }
    let is_config = || !tree::has_no_document(&text.content) && Config::parse(&text.content).is_ok();
    if !is_framed && (looks_like_config(&text.content) || is_config()) {
        extension::check_bare(&text, findings);
    } else if context.is_in_tree && unknown::has_directive(&text.content) {
        unknown::note_template("user data", file.whole(), findings);
    } else if is_for_a_hybrid_node(&text.content) {
        let message = "this NodeConfig is for an EKS hybrid node, which has a nodeadm of its own";
        findings.add(&NOT_AL2023, file.whole(), message, "none is needed; for a node on EC2, remove `spec.hybrid`");
        return false;
    } else if is_framed || may_be_user_data(&text.content) {
        // A tree holds fragments beside whole user data, so one flag cannot say which is which.
        let is_fragment = options.fragment || context.is_in_tree && !names_a_cluster(&text.content);
        let launcher = if is_fragment { Launcher::Unnamed } else { Launcher::Direct };
        Launch::new(launcher, options.baked, findings).check(decoded.as_ref().unwrap_or(file));
    } else if is_binary(&text.content) {
        findings.add_error(&NOTHING_TO_CHECK, file.whole(), &InputError::Binary);
        return false;
    } else {
        let message = if tree::is_blank(&text.content) { "the file is empty" } else { "the file holds no user data" };
        let fix = "give user data, a NodeConfig or a prejoin config, or an EC2NodeClass, an eksctl config or a launch \
                   template that has user data in it";
        findings.add(&NOTHING_TO_CHECK, file.whole(), message, fix);
        return false;
    }
    true
}

fn is_for_a_hybrid_node(text: &str) -> bool {
    let is_hybrid = |root: YamlNode| root.is_of_kind("NodeConfig") && root.get("spec.hybrid").is_some();
    text.contains("hybrid") && YamlNode::peek(text).is_some_and(is_hybrid)
}

/// Goes by the words, so that a cluster with a slip in it counts too.
fn names_a_cluster(text: &str) -> bool {
    const KEYS: [&str; 3] = ["cluster:", "apiserverendpoint", "certificateauthority"];
    let mut code = text.lines().filter(|line| !line.trim_start().starts_with('#')).map(str::to_ascii_lowercase);
    code.any(|line| line.split([' ', '\t', '{', ',', '"']).any(|word| starts_with_any(word, &KEYS)))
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
    let first = text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with(['#', '/']));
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
    let has = |words: &[&str]| words.iter().any(|word| lower.contains(word));
    let is_mapping = YamlNode::peek(text).is_some_and(|node| node.has_entries());
    !text.contains('\0') && (has(&OF_NODE_CONFIG) || has(&OF_SCRIPT) && !is_mapping)
}
