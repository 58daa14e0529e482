//! The script that fetches the binary, checks it and installs it.

use std::collections::BTreeMap;
use std::str::FromStr;

use prejoin_core::config::Config;
use prejoin_core::finding::Finding;
use prejoin_core::text::starts_with_any;

/// The Terraform module renders the same file.
const TEMPLATE: &str = include_str!("../../../../../terraform/installer.sh.tftpl");
/// Where the installer puts the download.
const NEW_BINARY: &str = "/usr/local/bin/.prejoin.new";
const ONE_EACH: &str =
    "give one --sha256 for each architecture, and for more than one put {arch} in the URL";
const ARCH: &str = "{arch}";
pub const ARCHITECTURES: [&str; 2] = ["x86_64", "aarch64"];

/// Installer 1 is no longer written, but stored manifests still hold it.
const TEMPLATE_1: &str = include_str!("installer-1.sh");
const DOWNLOADS_1: [&str; 2] = [
    r#"curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o "$file" "$url""#,
    r#"aws s3 cp --only-show-errors "$url" "$file""#,
];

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

impl Installer {
    pub fn new(url: Url, given: &[Checksum]) -> Result<Self, Finding> {
        let mut checksums = BTreeMap::new();
        for Checksum { architecture, hex } in given {
            if checksums.insert(*architecture, hex.clone()).is_some() {
                return Err(Finding::error(
                    format!("there are two checksums for {architecture}"),
                    ONE_EACH,
                ));
            }
        }
        if checksums.len() > 1 && !url.0.contains(ARCH) {
            return Err(Finding::error(
                "there are checksums for two architectures, but the URL names one file",
                ONE_EACH,
            ));
        }
        Ok(Self { url, checksums })
    }

    /// For bash, without its `#!` line.
    pub fn script(&self, config: &Config) -> String {
        let checksums: Vec<_> = self
            .checksums
            .iter()
            .map(|(architecture, hex)| format!("    {architecture}) echo {hex} ;;"))
            .collect();
        // Quotes part a dollar sign from what follows it, which a template engine would take for a name.
        let url = self
            .url
            .0
            .replace('\'', r"'\''")
            .replace('$', "$''")
            .replace(ARCH, r#"'"$(uname -m)"'"#);
        TEMPLATE
            .replace("${policy}", &config.on_failure().to_string())
            .replace("${seconds}", &config.timeout().as_secs().max(1).to_string())
            .replace("${checksums}", &checksums.join("\n"))
            .replace(
                "${download}",
                &download(&format!("'{url}'"), url.starts_with("s3://")),
            )
    }
}

/// A transfer that stalls is given up, to leave time for another try.
fn download(url: &str, is_in_s3: bool) -> String {
    if is_in_s3 {
        format!("aws s3 cp --only-show-errors {url} {NEW_BINARY}")
    } else {
        format!(
            "curl -fsSL --proto =https --connect-timeout 10 --speed-time 20 -o {NEW_BINARY} {url}"
        )
    }
}

/// Whether `script` is an installer of either version and nothing more, even if `envsubst` has been over it.
pub fn is_installer(script: &str) -> bool {
    if !mentions_installer(script) {
        return false;
    }
    let lines = fixed_lines(script);
    let first = DOWNLOADS_1.map(|download| TEMPLATE_1.replace("@DOWNLOAD@", download));
    let second =
        [false, true].map(|is_in_s3| TEMPLATE.replace("${download}", &download("@URL@", is_in_s3)));
    first.iter().chain(&second).any(|template| {
        let patterns = fixed_lines(template);
        patterns.len() == lines.len()
            && lines
                .iter()
                .zip(&patterns)
                .all(|(line, pattern)| fits(line, pattern))
    })
}

/// Without the `#!` line, and without the checksums, whose number varies.
fn fixed_lines(script: &str) -> Vec<String> {
    const VARYING: [&str; 5] = ["#!", "x86_64)", "aarch64)", "@CHECKSUMS@", "${checksums}"];
    let lines = script.lines().map(str::trim);
    lines
        .filter(|line| !line.is_empty() && !starts_with_any(line, &VARYING))
        .map(without_variables)
        .collect()
}

/// Each placeholder in `pattern` stands for one word.
fn fits(line: &str, pattern: &str) -> bool {
    let mut glob = glob::Pattern::escape(pattern);
    for placeholder in ["@POLICY@", "@SECONDS@", "@URL@", "${policy}", "${seconds}"] {
        glob = glob.replace(placeholder, "*");
    }
    count_words(line) == count_words(pattern)
        && line.len() < 4096
        && glob::Pattern::new(&glob).is_ok_and(|glob| glob.matches(line))
}

fn count_words(line: &str) -> usize {
    line.replace("$(uname -m)", "").split_whitespace().count()
}

/// Whether `text` has words that only the installers have.
pub fn mentions_installer(text: &str) -> bool {
    text.contains("the join is held: prejoin is not installed")
        || text.contains("# prejoin installer 2")
}

/// As `envsubst` leaves a line where no variable is set.
fn without_variables(line: &str) -> String {
    let mut pieces = line.split('$');
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if piece.starts_with(|c: char| c.is_ascii_alphabetic()) {
            text += piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        } else {
            text.extend(["$", piece]);
        }
    }
    text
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

impl FromStr for Checksum {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, hex) = text.split_once('=').unwrap_or_default();
        let is_sum = hex.len() == 64 && hex.chars().all(|digit| digit.is_ascii_hexdigit());
        let architecture = ARCHITECTURES
            .into_iter()
            .find(|known| *known == name && is_sum)
            .ok_or(
                "give x86_64=HEX or aarch64=HEX, where HEX is the 64 digits that sha256sum prints",
            )?;
        Ok(Self {
            architecture,
            hex: hex.to_ascii_lowercase(),
        })
    }
}
