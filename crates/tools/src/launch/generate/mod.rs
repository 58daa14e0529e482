//! Writes user data that carries a config and its installer, in each tool's own shape.
//!
//! The same input must give the same bytes from the same release, since changed user data replaces a fleet.
//! Neither part needs any quoting: both are plain ASCII, with no line `EOT` and nothing that a template acts on.

mod canonical;
mod checksums;
mod installer;
mod stored;

use std::fmt::Write;

pub use self::checksums::{Checksum, checksums_for};
pub use self::installer::{ARCHITECTURES, Installer, Url};
pub use self::stored::{is_installer, mentions_installer};
use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::source::mime::NODE_CONFIG;
use prejoin_core::source::{CONFIG_FILE, EC2_LIMIT};

pub const SHELL_SCRIPT: &str = "text/x-shellscript";
const SHRINK: &str =
    "move long hooks into files that are baked into the image, or that a short hook downloads";
/// The cluster's NodeConfig, most of which is its certificate.
pub const ROOM_FOR_CLUSTER: usize = 2500;
/// A line in a part never starts with `--`: the config is indented, and the installer has none.
const BOUNDARY: &str = "//";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// A MIME document, as for a managed node group's launch template
    Mime,
    /// An argument for a node group of the terraform-aws-eks module
    Terraform,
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
    pub(super) installer: Option<String>,
}

pub(super) struct NewPart {
    pub content_type: &'static str,
    pub body: String,
}

impl Payload {
    pub fn new(config: &Config, installer: Option<&Installer>) -> Self {
        Self {
            config: canonical::canonical(config),
            installer: installer.map(|installer| installer.script(config)),
        }
    }

    pub fn for_tool(&self, tool: Tool) -> Result<UserData> {
        let parts: Vec<_> = [self.config_part()]
            .into_iter()
            .chain(self.installer_part())
            .collect();
        let document = mime(&parts);
        let text = match tool {
            Tool::Mime => document.clone(),
            Tool::Terraform => terraform(&parts),
            Tool::Eksctl => {
                let mut list = "preBootstrapCommands:\n".to_owned();
                for command in [&self.config_command()].into_iter().chain(&self.installer) {
                    list.extend(["  - |\n", &indent(command, 4)]);
                }
                list
            }
        };
        let size = if tool == Tool::Eksctl {
            text.len()
        } else {
            document.len()
        };
        Ok(UserData {
            text,
            warnings: check_size(size)?,
        })
    }

    pub(super) fn config_part(&self) -> NewPart {
        let head = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nmetadata:\n  annotations:\n    prejoin/config: |\n";
        NewPart {
            content_type: NODE_CONFIG,
            body: head.to_owned() + &indent(&self.config, 6),
        }
    }

    pub(super) fn installer_part(&self) -> Option<NewPart> {
        self.installer.as_ref().map(|script| NewPart {
            content_type: SHELL_SCRIPT,
            body: format!("#!/bin/bash\n{script}"),
        })
    }

    /// eksctl has no way to add a MIME part of another type.
    pub(super) fn config_command(&self) -> String {
        format!(
            "install -D -m 600 /dev/null {CONFIG_FILE}\ncat >{CONFIG_FILE} <<'EOT'\n{}EOT\n",
            self.config
        )
    }
}

/// A warning where what is added later may not fit.
pub(super) fn check_size(size: usize) -> Result<Vec<Finding>> {
    if size > EC2_LIMIT {
        return Err(Finding::error(
            format!("the user data would have {size} bytes, and EC2 allows {EC2_LIMIT}"),
            SHRINK,
        ));
    } else if size + ROOM_FOR_CLUSTER <= EC2_LIMIT {
        return Ok(Vec::new());
    }
    let message = format!(
        "the user data has {size} of the {EC2_LIMIT} bytes that EC2 allows, and the cluster's NodeConfig may not fit"
    );
    Ok(vec![Finding::warning(message, SHRINK)])
}

pub(super) fn mime(parts: &[NewPart]) -> String {
    let mut document =
        format!("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\n\n");
    for NewPart { content_type, body } in parts {
        let _ = write!(
            document,
            "--{BOUNDARY}\nContent-Type: {content_type}\n\n{body}\n"
        );
    }
    document + "--" + BOUNDARY + "--\n"
}

fn terraform(parts: &[NewPart]) -> String {
    let mut list = "cloudinit_pre_nodeadm = [\n".to_owned();
    for NewPart { content_type, body } in parts {
        let content = indent(body, 6);
        let _ = write!(
            list,
            "  {{\n    content_type = \"{content_type}\"\n    content      = <<-EOT\n{content}    EOT\n  }},\n"
        );
    }
    list + "]\n"
}

pub(super) fn indent(text: &str, spaces: usize) -> String {
    let mut indented = String::new();
    for line in text.lines() {
        let spaces = if line.is_empty() { 0 } else { spaces };
        let _ = writeln!(indented, "{:spaces$}{line}", "");
    }
    indented
}
