//! Reads `onFailure` and `publish` from a config that is invalid, so that a typo elsewhere does not lose them.

use std::str::FromStr;

use serde::Deserialize;

use crate::config::{Flag, yaml};
use crate::model::OnFailure;

/// What is to be done about a failure, as far as a config says it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StatedPolicy {
    pub on_failure: Option<OnFailure>,
    pub publish: Option<Flag>,
}

pub fn of_config(text: &str) -> StatedPolicy {
    yaml::parse_like_nodeadm(text).unwrap_or_else(|_| anywhere_in(text))
}

/// For text that need not be YAML.
pub fn anywhere_in(text: &str) -> StatedPolicy {
    StatedPolicy {
        on_failure: outermost(text, "onfailure"),
        publish: outermost(text, "publish"),
    }
}

/// The outermost key counts, and not one that strayed into a hook.
fn outermost<T: FromStr>(text: &str, wanted: &str) -> Option<T> {
    let mut found = Vec::new();
    let mut braces = 0_usize;
    for line in text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default())
    {
        let indent = line.len() - line.trim_start().len();
        for entry in line.split_inclusive([',', '{', '}']) {
            if let Some((_, value)) = entry.split_once(':').filter(|(key, _)| bare(key) == wanted) {
                found.extend(
                    bare(value)
                        .parse()
                        .ok()
                        .map(|value| (indent + braces, value)),
                );
            }
            braces = (braces + usize::from(entry.ends_with('{')))
                .saturating_sub(usize::from(entry.ends_with('}')));
        }
    }
    found
        .into_iter()
        .min_by_key(|(depth, _)| *depth)
        .map(|(_, value)| value)
}

fn bare(word: &str) -> String {
    word.trim()
        .trim_matches([',', '{', '}', '"', '\'', ' '])
        .to_ascii_lowercase()
}
