//! Writes user data that carries a config and its installer, in each tool's own shape.
//!
//! The same input must give the same bytes in every release, since changed user data replaces a fleet.
//! So nothing here draws on the units, and tests/frozen-output holds the bytes of both installers.

mod canonical;
mod installer;

use std::collections::HashSet;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

pub use self::installer::{Checksum, Installer, InstallerVersion, Url, is_installer, mentions_installer};
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::source::mime::NODE_CONFIG;
use prejoin_core::source::{CONFIG_FILE, EC2_LIMIT, Loaded};

pub const SHELL_SCRIPT: &str = "text/x-shellscript";
const SHRINK: &str = "move long hooks into files that are baked into the image, or that a short hook downloads";
/// The cluster's NodeConfig, most of which is its certificate.
pub const ROOM_FOR_CLUSTER: usize = 2500;
/// A line in a part never starts with `--`: the config is indented, and the installer has none.
const BOUNDARY: &str = "//";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Tool {
    /// A MIME document, as for a managed node group's launch template
    Mime,
    /// An argument for a node group of the terraform-aws-eks module
    Terraform,
    /// The user data of a node class
    Karpenter,
    /// Commands for a node group in a cluster config
    Eksctl,
}

#[derive(Debug)]
pub struct UserData {
    pub text: String,
    pub warnings: Vec<Finding>,
}

/// What a node is to get, in no tool's shape yet.
#[derive(Debug)]
pub struct Payload {
    config: String,
    installer: Option<String>,
}

pub(super) struct NewPart {
    pub content_type: &'static str,
    pub body: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the user data would have {0} bytes, and EC2 allows {EC2_LIMIT}")]
pub struct TooLarge(usize);

impl Payload {
    pub fn new(loaded: &Loaded, installer: Option<&Installer>, version: InstallerVersion) -> Self {
        let config = match version {
            InstallerVersion::One => loaded.text.clone(),
            InstallerVersion::Two => canonical::canonical(&loaded.config),
        };
        Self { config, installer: installer.map(|installer| installer.script(&loaded.config, version)) }
    }

    pub fn for_tool(&self, tool: Tool) -> Result<UserData, TooLarge> {
        let parts: Vec<_> = [self.config_part()].into_iter().chain(self.installer_part()).collect();
        let document = mime(&parts);
        let document_size = document.len();
        let text = match tool {
            Tool::Mime => document,
            Tool::Terraform => terraform(&parts),
            Tool::Karpenter => format!(
                "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec:\n  userData: |\n{}",
                indent(&document, 4)
            ),
            Tool::Eksctl => {
                let commands = [self.config_command()].into_iter().chain(self.installer.clone());
                commands
                    .fold("preBootstrapCommands:\n".to_owned(), |list, command| list + "  - |\n" + &indent(&command, 4))
            }
        };
        let size = if tool == Tool::Eksctl { text.len() } else { document_size };
        Ok(UserData { text, warnings: check_size(size)?.into_iter().collect() })
    }

    pub(super) fn config_part(&self) -> NewPart {
        NewPart { content_type: NODE_CONFIG, body: node_config(&self.config) }
    }

    pub(super) fn installer_part(&self) -> Option<NewPart> {
        self.installer().map(|script| NewPart { content_type: SHELL_SCRIPT, body: format!("#!/bin/bash\n{script}") })
    }

    pub(super) fn config_command(&self) -> String {
        write_config_file(&self.config)
    }

    pub(super) fn installer(&self) -> Option<&String> {
        self.installer.as_ref()
    }
}

/// For a config that was taken from a NodeConfig or a manifest.
pub fn rest_is_left_out(loaded: &Loaded) -> Option<Finding> {
    let message = format!("only the prejoin config is taken from {}, and nothing around it", loaded.source);
    let fix = "keep the rest in a part of its own, and the config in a file of its own, which `prejoin config` prints: \
               only then are the bytes the same in every release";
    loaded.is_extension.then(|| Finding::warning(message, fix))
}

/// A warning where what is added later may not fit.
pub(super) fn check_size(size: usize) -> Result<Option<Finding>, TooLarge> {
    if size > EC2_LIMIT {
        return Err(TooLarge(size));
    }
    let message = format!(
        "the user data has {size} of the {EC2_LIMIT} bytes that EC2 allows, and the cluster's NodeConfig may not fit"
    );
    Ok((size + ROOM_FOR_CLUSTER > EC2_LIMIT).then(|| Finding::warning(message, SHRINK)))
}

impl Explain for TooLarge {
    fn fix(&self) -> String {
        SHRINK.to_owned()
    }
}

/// Text that no layer alters. Karpenter drops CRs, HCL normalises Unicode, and YAML has its ways with edges and tabs.
fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic())
        && !text.starts_with([' ', '\n'])
        && text.ends_with('\n')
        && !text.ends_with("\n\n")
        && !text.contains(" \n")
}

fn node_config(config: &str) -> String {
    let value =
        if is_plain(config) { format!("|\n{}", indent(config, 6)) } else { format!("\"{}\"\n", escaped(config)) };
    format!(
        "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nmetadata:\n  annotations:\n    prejoin/config: {value}"
    )
}

/// For a double-quoted YAML string, in ASCII.
fn escaped(text: &str) -> String {
    text.chars().fold(String::new(), |mut escaped, c| {
        let _ = match c {
            '\n' => write!(escaped, r"\n"),
            '"' | '\\' => write!(escaped, r"\{c}"),
            ' '..='~' => write!(escaped, "{c}"),
            ..='\u{ffff}' => write!(escaped, r"\u{:04x}", u32::from(c)),
            _ => write!(escaped, r"\U{:08x}", u32::from(c)),
        };
        escaped
    })
}

pub(super) fn mime(parts: &[NewPart]) -> String {
    let mut document = format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\n\n");
    for NewPart { content_type, body } in parts {
        let _ = write!(document, "--{BOUNDARY}\nContent-Type: {content_type}\n\n{body}\n");
    }
    document + "--" + BOUNDARY + "--\n"
}

fn terraform(parts: &[NewPart]) -> String {
    let mut list = "cloudinit_pre_nodeadm = [\n".to_owned();
    for NewPart { content_type, body } in parts {
        let (end, content) = (end_marker(body), indent(&body.replace("${", "$${").replace("%{", "%%{"), 6));
        let _ = write!(
            list,
            "  {{\n    content_type = \"{content_type}\"\n    content      = <<-{end}\n{content}    {end}\n  }},\n"
        );
    }
    list + "]\n"
}

/// eksctl has no way to add a MIME part of another type.
fn write_config_file(config: &str) -> String {
    let (filter, body) = if is_plain(config) {
        ("cat", config.to_owned())
    } else {
        ("base64 -d", BASE64_STANDARD.encode(config) + "\n")
    };
    let end = end_marker(&body);
    format!("install -D -m 600 /dev/null {CONFIG_FILE}\n{filter} >{CONFIG_FILE} <<'{end}'\n{body}{end}\n")
}

/// Ends a here-document, and is no line of it.
fn end_marker(body: &str) -> String {
    let mut marker = "EOT".to_owned();
    let lines: HashSet<_> = body.lines().map(str::trim).collect();
    while lines.contains(marker.as_str()) {
        marker.push('_');
    }
    marker
}

pub(super) fn indent(text: &str, spaces: usize) -> String {
    text.lines().fold(String::new(), |mut indented, line| {
        let spaces = if line.is_empty() { 0 } else { spaces };
        let _ = writeln!(indented, "{:spaces$}{line}", "");
        indented
    })
}
