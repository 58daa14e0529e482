//! Reads `onFailure` alone from a config that is invalid, so that a typo elsewhere does not lose it.

use serde::Deserialize;

use crate::config::yaml;
use crate::model::OnFailure;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OnlyPolicy {
    on_failure: Option<OnFailure>,
}

pub fn of_config(text: &str) -> Option<OnFailure> {
    yaml::parse_like_nodeadm(text).map_or_else(|_| anywhere_in(text), |OnlyPolicy { on_failure }| on_failure)
}

/// For text that need not be YAML. The outermost `onFailure` counts, and not one that strayed into a hook.
pub fn anywhere_in(text: &str) -> Option<OnFailure> {
    let bare = |word: &str| word.trim().trim_matches([',', '{', '}', '"', '\'', ' ']).to_ascii_lowercase();
    let (mut found, mut braces) = (Vec::new(), 0_usize);
    for line in text.lines().map(|line| line.split('#').next().unwrap_or_default()) {
        let indent = line.len() - line.trim_start().len();
        for entry in line.split_inclusive([',', '{', '}']) {
            if let Some((_, value)) = entry.split_once(':').filter(|(key, _)| bare(key) == "onfailure") {
                found.extend(bare(value).parse().ok().map(|policy| (indent + braces, policy)));
            }
            braces = (braces + usize::from(entry.ends_with('{'))).saturating_sub(usize::from(entry.ends_with('}')));
        }
    }
    found.into_iter().min_by_key(|(depth, _)| *depth).map(|(_, policy)| policy)
}
