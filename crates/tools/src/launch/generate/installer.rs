//! The script that fetches the binary, checks it and installs it.

use std::collections::BTreeMap;
use std::str::FromStr;

use prejoin_core::config::Config;

/// The Terraform module renders the same file.
pub(super) const TEMPLATE: &str = include_str!("../../../../../terraform/installer.sh.tftpl");
/// Where the installer puts the download.
const NEW_BINARY: &str = "/usr/local/bin/.prejoin.new";
const ARCH: &str = "{arch}";
/// What that becomes, inside single quotes.
pub(super) const NODES_ARCH: &str = r#"'"$(uname -m)"'"#;
pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

#[derive(Clone, Debug)]
pub struct Installer {
    /// As one word for the shell.
    pub(super) url: String,
    pub(super) checksums: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub struct Url(String);

impl Installer {
    pub fn new(url: &Url, checksums: BTreeMap<&'static str, String>) -> Self {
        // Quotes part a dollar sign from what follows it, which a template engine would take for a name.
        let url = url
            .0
            .replace('\'', r"'\''")
            .replace('$', "$''")
            .replace(ARCH, NODES_ARCH);
        Self {
            url: format!("'{url}'"),
            checksums,
        }
    }

    /// Those for which it has a checksum.
    pub fn architectures(&self) -> impl Iterator<Item = &'static str> {
        self.checksums.keys().copied()
    }

    /// For bash, without its `#!` line.
    pub fn script(&self, config: &Config) -> String {
        let checksums: Vec<_> = self
            .checksums
            .iter()
            .map(|(architecture, hex)| format!("    {architecture}) echo {hex} ;;"))
            .collect();
        TEMPLATE
            .replace("${policy}", &config.on_failure().to_string())
            .replace("${seconds}", &config.timeout().as_secs().max(1).to_string())
            .replace("${checksums}", &checksums.join("\n"))
            .replace(
                "${download}",
                &download(&self.url, self.url.starts_with("'s3://")),
            )
    }
}

/// A transfer that stalls is given up, to leave time for another try.
pub(super) fn download(url: &str, is_in_s3: bool) -> String {
    if is_in_s3 {
        format!("aws s3 cp --only-show-errors {url} {NEW_BINARY}")
    } else {
        format!(
            "curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o {NEW_BINARY} {url}"
        )
    }
}

impl Url {
    pub fn on(&self, architecture: &str) -> String {
        self.0.replace(ARCH, architecture)
    }

    /// Those that it can be for.
    pub fn architectures(&self) -> Vec<&'static str> {
        let mut named = ARCHITECTURES.to_vec();
        named.retain(|architecture| self.names_one_file() && self.0.contains(architecture));
        if named.is_empty() {
            ARCHITECTURES.to_vec()
        } else {
            named
        }
    }

    pub fn names_one_file(&self) -> bool {
        !self.0.contains(ARCH)
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rest = text
            .strip_prefix("https://")
            .or(text.strip_prefix("s3://"))
            .unwrap_or_default()
            .replace(ARCH, "_");
        let is_url = rest
            .chars()
            .all(|c| c.is_ascii_graphic() && !"{}".contains(c));
        let names_a_file = rest
            .split_once('/')
            .is_some_and(|(host, path)| !host.is_empty() && !path.is_empty());
        if is_url && names_a_file {
            Ok(Self(text.to_owned()))
        } else {
            Err(
                "give the https:// or s3:// URL of a file, in printable ASCII, with no spaces, and no braces but those of {arch}",
            )
        }
    }
}
