//! Tells from a file's content what it is.

use super::findings::Findings;
use super::launch::{Launch, Launcher};
use super::rules::{NOTHING_TO_CHECK, UNREADABLE};
use super::{Options, extension, manifest, mime, parts};
use crate::config::Config;
use crate::text::{Growth, MAX_BYTES, SourceText};
use crate::userdata::encoding::from_base64;
use crate::userdata::tree::{self, YamlNode};
use crate::userdata::{GZIP_MAGIC, InputError};

pub fn check(file: &SourceText<Vec<u8>>, options: &Options, findings: &mut Findings<'_>) {
    if file.content.len() > MAX_BYTES {
        return findings.add_error(&UNREADABLE, file.whole(), &InputError::TooLarge);
    }
    // The tools that read manifests and configs take any Unicode and any line ends. User data is judged by its bytes.
    let text = file.unmarked().to_yaml();
    // The EC2 API takes one layer of base64 off.
    let decoded = from_base64(text.bytes().trim_ascii()).map(|bytes| file.derived("decoded", bytes));
    let launcher = if options.fragment { Launcher::Unnamed } else { Launcher::Direct };

    if is_terraform(&text.content) {
        let fix = "give the user data that it renders: `aws ec2 describe-launch-template-versions` prints that";
        findings.add(&NOTHING_TO_CHECK, file.whole(), "this is Terraform's language, which lint does not read", fix);
        return;
    }
    let is_framed = decoded.is_some()
        || file.content.starts_with(&GZIP_MAGIC)
        || mime::looks_like(&text.content)
        || parts::sniff(&text.content).is_some()
        || parts::other_os(&text.content).is_some();
    if !is_framed && manifest::check(&text, options, findings) {
        return;
    }
    let is_config = || !tree::has_no_document(&text.content) && Config::parse(&text.content).is_ok();
    if !is_framed && (extension::looks_like_config(&text.content) || is_config()) {
        extension::check_bare(&text, findings);
    } else if is_framed || may_be_user_data(&text.content) {
        Launch::new(launcher, options.baked, findings).check(decoded.as_ref().unwrap_or(file));
    } else {
        let message = if tree::is_blank(&text.content) { "the file is empty" } else { "the file holds no user data" };
        let fix = "give user data, a NodeConfig or a prejoin config, or an EC2NodeClass, an eksctl config or a launch \
                   template that has user data in it";
        findings.add(&NOTHING_TO_CHECK, file.whole(), message, fix);
    }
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
    !text.starts_with("#!") && first.is_some_and(|line| STARTS.iter().any(|start| line.starts_with(start)))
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
    let is_mapping = YamlNode::parse(text, &mut Growth::default()).is_ok_and(|node| !node.entries().is_empty());
    !text.contains('\0') && (has(&OF_NODE_CONFIG) || has(&OF_SCRIPT) && !is_mapping)
}
