//! The script that fetches the binary, checks it and installs it.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::config::Config;
use crate::finding::Explain;

const TEMPLATE: &str = include_str!("installer.sh");
const ARCH: &str = "{arch}";
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
/// A transfer that stalls is given up, to leave time for another try.
const CURL: &str = r#"curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o "$file" "$url""#;
const AWS: &str = r#"aws s3 cp --only-show-errors "$url" "$file""#;

#[derive(Clone, Debug)]
pub struct Installer {
    url: Url,
    checksums: BTreeMap<&'static str, String>,
}

#[derive(Clone, Debug)]
pub struct Url(String);

#[derive(Clone, Debug)]
pub struct Checksum {
    architecture: &'static str,
    hex: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InstallerError {
    #[error(
        "give the https:// or s3:// URL of a file, in printable ASCII, with no spaces, and no braces but those of {ARCH}"
    )]
    Url,
    #[error("give x86_64=HEX or aarch64=HEX, where HEX is the 64 digits that sha256sum prints")]
    Checksum,
    #[error("there are two checksums for {0}")]
    Twice(&'static str),
    #[error("there are checksums for two architectures, but the URL names one file")]
    OneFile,
}

impl Installer {
    pub fn new(url: Url, given: &[Checksum]) -> Result<Self, InstallerError> {
        let mut checksums = BTreeMap::new();
        for Checksum { architecture, hex } in given {
            if checksums.insert(*architecture, hex.clone()).is_some() {
                return Err(InstallerError::Twice(architecture));
            }
        }
        if checksums.len() > 1 && !url.0.contains(ARCH) {
            Err(InstallerError::OneFile)
        } else {
            Ok(Self { url, checksums })
        }
    }

    /// For bash, without its `#!` line.
    pub fn script(&self, config: &Config) -> String {
        let checksums: Vec<_> =
            self.checksums.iter().map(|(architecture, hex)| format!("  {architecture}) sum={hex} ;;")).collect();
        let quoted: Vec<_> =
            self.url.0.split(ARCH).map(|piece| format!("'{}'", piece.replace('\'', r"'\''"))).collect();
        // The user's text goes in last, so that nothing in it is taken for a placeholder.
        TEMPLATE
            .replace("@POLICY@", &config.on_failure().to_string())
            .replace("@SECONDS@", &config.timeout().as_secs().max(1).to_string())
            .replace("@CHECKSUMS@", &checksums.join("\n"))
            .replace("@DOWNLOAD@", if self.url.0.starts_with("s3://") { AWS } else { CURL })
            .replace("@URL@", quoted.join(r#""$arch""#).as_str())
    }
}

impl FromStr for Url {
    type Err = InstallerError;

    fn from_str(text: &str) -> Result<Self, InstallerError> {
        let rest = text.strip_prefix("https://").or(text.strip_prefix("s3://")).unwrap_or_default().replace(ARCH, "_");
        let is_url = rest.chars().all(|c| c.is_ascii_graphic() && !"{}".contains(c));
        let names_a_file = rest.split_once('/').is_some_and(|(host, path)| !host.is_empty() && !path.is_empty());
        if is_url && names_a_file { Ok(Self(text.to_owned())) } else { Err(InstallerError::Url) }
    }
}

impl FromStr for Checksum {
    type Err = InstallerError;

    fn from_str(text: &str) -> Result<Self, InstallerError> {
        let (name, hex) = text.split_once('=').unwrap_or_default();
        let is_sum = hex.len() == 64 && hex.chars().all(|digit| digit.is_ascii_hexdigit());
        let architecture =
            ARCHITECTURES.into_iter().find(|known| *known == name && is_sum).ok_or(InstallerError::Checksum)?;
        Ok(Self { architecture, hex: hex.to_ascii_lowercase() })
    }
}

impl Explain for InstallerError {
    fn fix(&self) -> String {
        format!("give one --sha256 for each architecture, and for more than one put {ARCH} in the URL")
    }
}
