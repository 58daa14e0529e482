//! The script that fetches the binary, checks it and installs it.

use std::collections::BTreeMap;
use std::str::FromStr;

use prejoin_core::config::Config;
use prejoin_core::finding::Explain;

const TEMPLATE_1: &str = include_str!("installer.sh");
/// The Terraform module renders the same file.
const TEMPLATE_2: &str = include_str!("../../../../../terraform/installer.sh.tftpl");
/// Where installer 2 puts the download.
const NEW_BINARY: &str = "/usr/local/bin/.prejoin.new";
const ARCH: &str = "{arch}";
const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];
/// A transfer that stalls is given up, to leave time for another try.
const CURL: &str = r#"curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o "$file" "$url""#;
const AWS: &str = r#"aws s3 cp --only-show-errors "$url" "$file""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum InstallerVersion {
    /// Carries the config as it is written. A template engine would damage it
    #[value(name = "1")]
    One,
    /// Survives envsubst, Flux, Helm and Terraform, and leaves out the config's comments and layout
    #[value(name = "2")]
    Two,
}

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
    pub fn script(&self, config: &Config, version: InstallerVersion) -> String {
        let (policy, seconds) = (config.on_failure().to_string(), config.timeout().as_secs().max(1).to_string());
        match version {
            InstallerVersion::One => self.script_1(&policy, &seconds),
            InstallerVersion::Two => self.script_2(&policy, &seconds),
        }
    }

    fn script_1(&self, policy: &str, seconds: &str) -> String {
        let checksums: Vec<_> =
            self.checksums.iter().map(|(architecture, hex)| format!("  {architecture}) sum={hex} ;;")).collect();
        let quoted: Vec<_> =
            self.url.0.split(ARCH).map(|piece| format!("'{}'", piece.replace('\'', r"'\''"))).collect();
        // The user's text goes in last, so that nothing in it is taken for a placeholder.
        TEMPLATE_1
            .replace("@POLICY@", policy)
            .replace("@SECONDS@", seconds)
            .replace("@CHECKSUMS@", &checksums.join("\n"))
            .replace("@DOWNLOAD@", if self.url.0.starts_with("s3://") { AWS } else { CURL })
            .replace("@URL@", quoted.join(r#""$arch""#).as_str())
    }

    fn script_2(&self, policy: &str, seconds: &str) -> String {
        let checksums: Vec<_> =
            self.checksums.iter().map(|(architecture, hex)| format!("    {architecture}) echo {hex} ;;")).collect();
        // Quotes part a dollar sign from what follows it, which a template engine would take for a name.
        let quote = |piece: &str| format!("'{}'", piece.replace('\'', r"'\''").replace('$', "$''"));
        let url = self.url.0.split(ARCH).map(quote).collect::<Vec<_>>().join(r#""$(uname -m)""#);
        TEMPLATE_2
            .replace("${policy}", policy)
            .replace("${seconds}", seconds)
            .replace("${checksums}", &checksums.join("\n"))
            .replace("${download}", &download_2(&url, self.url.0.starts_with("s3://")))
    }
}

fn download_2(url: &str, is_in_s3: bool) -> String {
    if is_in_s3 {
        format!("aws s3 cp --only-show-errors {url} {NEW_BINARY}")
    } else {
        format!("curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o {NEW_BINARY} {url}")
    }
}

/// Whether `script` is an installer of either version and nothing more, even if `envsubst` has been over it.
pub fn is_installer(script: &str) -> bool {
    let is_checksum = |line: &&str| ARCHITECTURES.iter().any(|name| line.starts_with(&format!("{name})")));
    let code = |text: &str| -> Vec<String> {
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("#!"));
        let lines = lines.filter(|line| !is_checksum(line) && !["@CHECKSUMS@", "${checksums}"].contains(line));
        lines.map(without_variables).collect()
    };
    let words = |line: &str| line.replace("$(uname -m)", "").split_whitespace().count();
    let fits = |line: &String, pattern: &String| {
        // Each placeholder stands for one word.
        let has_same_words = words(line) == words(pattern);
        let pattern = ["@POLICY@", "@SECONDS@", "@URL@", "${policy}", "${seconds}"]
            .iter()
            .fold(glob::Pattern::escape(pattern), |pattern, placeholder| pattern.replace(placeholder, "*"));
        has_same_words && line.len() < 4096 && glob::Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches(line))
    };
    let lines = if mentions_installer(script) { code(script) } else { return false };
    let first = [CURL, AWS].map(|download| TEMPLATE_1.replace("@DOWNLOAD@", download));
    let second = [false, true].map(|is_in_s3| TEMPLATE_2.replace("${download}", &download_2("@URL@", is_in_s3)));
    first.iter().chain(&second).map(|template| code(template)).any(|template| {
        template.len() == lines.len() && lines.iter().zip(&template).all(|(line, pattern)| fits(line, pattern))
    })
}

/// Whether `text` has words that only the installers have.
pub fn mentions_installer(text: &str) -> bool {
    text.contains("the join is held: prejoin is not installed") || text.contains("# prejoin installer 2")
}

/// As `envsubst` leaves a line where no variable is set.
fn without_variables(line: &str) -> String {
    let mut pieces = line.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| match piece.strip_prefix(|c: char| c.is_ascii_alphabetic()) {
        Some(rest) => text + rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_'),
        None => text + "$" + piece,
    })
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
