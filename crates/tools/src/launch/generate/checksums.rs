//! What `--sha256` gives: checksums one by one, or a release's SHA256SUMS.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use prejoin_core::finding::{Finding, Result};
use prejoin_core::source::Source;
use prejoin_core::text::SourceText;

use super::installer::{ARCHITECTURES, Url};

const ONE_EACH: &str =
    "give one --sha256 for each architecture, and for more than one put {arch} in the URL";

#[derive(Clone, Debug)]
pub enum Checksum {
    Of(&'static str, String),
    ListedIn(PathBuf),
}

/// By architecture, for the binaries at `url`.
pub fn checksums_for(url: &Url, given: &[Checksum]) -> Result<BTreeMap<&'static str, String>> {
    let mut checksums = BTreeMap::new();
    for checksum in given {
        let found = match checksum {
            Checksum::Of(architecture, hex) => vec![(*architecture, hex.clone())],
            Checksum::ListedIn(path) => listed_in(path, url)?,
        };
        for (architecture, hex) in found {
            if !url.architectures().contains(&architecture) {
                let message = format!(
                    "the checksum is for {architecture}, and the URL names another architecture"
                );
                return Err(Finding::error(message, ONE_EACH));
            }
            if checksums.insert(architecture, hex).is_some() {
                let message = format!("there are two checksums for {architecture}");
                return Err(Finding::error(message, ONE_EACH));
            }
        }
    }
    if checksums.len() > 1 && url.names_one_file() {
        let message = "there are checksums for two architectures, but the URL names one file";
        return Err(Finding::error(message, ONE_EACH));
    }
    Ok(checksums)
}

fn listed_in(path: &Path, url: &Url) -> Result<Vec<(&'static str, String)>> {
    let text = SourceText::new("", Source::File(path.to_owned()).read()?)
        .to_yaml()
        .content;
    let wanted = url.architectures();
    let invalid = |message: String| {
        let fix = "give a release's SHA256SUMS, or what `sha256sum prejoin-*` prints";
        Finding::error(message, fix).at(&path.display().to_string(), None)
    };
    let mut found = Vec::new();
    for (hex, name) in text
        .lines()
        .filter_map(|line| line.trim().split_once(char::is_whitespace))
    {
        // `sha256sum -b` puts a star before the name.
        let name = name
            .rsplit(['/', ' ', '\t', '*'])
            .next()
            .unwrap_or_default();
        let architecture = wanted
            .iter()
            .find(|known| name.strip_prefix("prejoin-") == Some(known));
        let Some(architecture) = architecture else {
            continue;
        };
        let Some(hex) = as_sha256(hex) else {
            return Err(invalid(format!(
                "the checksum of {name} is not 64 hexadecimal digits"
            )));
        };
        found.push((*architecture, hex));
    }
    if found.is_empty() {
        let message = format!(
            "the file has no checksum for prejoin-{}",
            wanted.join(" or prejoin-")
        );
        return Err(invalid(message));
    }
    Ok(found)
}

fn as_sha256(hex: &str) -> Option<String> {
    let is_sum = hex.len() == 64 && hex.chars().all(|digit| digit.is_ascii_hexdigit());
    is_sum.then(|| hex.to_ascii_lowercase())
}

impl FromStr for Checksum {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if Path::new(text).exists() {
            return Ok(Self::ListedIn(text.into()));
        }
        let (name, hex) = text.split_once('=').unwrap_or_default();
        let architecture = ARCHITECTURES.into_iter().find(|known| *known == name);
        let (architecture, hex) = architecture.zip(as_sha256(hex)).ok_or(
            "there is no such file: give the path of SHA256SUMS, or x86_64=HEX or aarch64=HEX, where HEX is the 64 digits that sha256sum prints",
        )?;
        Ok(Self::Of(architecture, hex))
    }
}
