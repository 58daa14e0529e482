//! The one place where YAML is read, and the limits that it is read under.

mod tree;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

pub use self::tree::{SIZE, YamlNode, YamlValue};
use super::error::{ConfigError, YamlError};
pub use super::error::{MAX_ALIASES, MAX_DEPTH, MAX_NODES, mark};
use crate::finding::Mark;

/// Reads prejoin's own YAML, where a key given twice is an error.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    // Passing duplicates through refuses them only in mappings that `T` reads, and not in nodeadm's part of the text.
    deserialize(text, DuplicateKeyPolicy::PassThrough).or_else(|mut error| {
        // Faults of syntax and limits come first, so that any other error is about a value and can be worded so.
        parse_like_nodeadm::<IgnoredAny>(text)?;
        if matches!(*error.error, ConfigError::DuplicateKey { .. }) {
            error.mark = second_key(text, error.mark).or(error.mark);
        }
        Err(error)
    })
}

/// serde places a duplicate key at the start of its `mapping`; the parser's own check has the key's place.
fn second_key(text: &str, mapping: Option<Mark>) -> Option<Mark> {
    let key = deserialize::<IgnoredAny>(text, DuplicateKeyPolicy::Error).err()?.mark;
    key.filter(|_| key > mapping)
}

/// Reads nodeadm's YAML, where the last of two equal keys wins.
pub fn parse_like_nodeadm<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    deserialize(text, DuplicateKeyPolicy::LastWins)
}

fn deserialize<T: DeserializeOwned>(text: &str, duplicate_keys: DuplicateKeyPolicy) -> Result<T, YamlError> {
    let mut track = serde_path_to_error::Track::new();
    serde_saphyr::with_deserializer_from_str_with_options(text, options(duplicate_keys), |deserializer| {
        T::deserialize(serde_path_to_error::Deserializer::new(deserializer, &mut track))
    })
    .map_err(|error| YamlError::new(&error, &track.path()))
}

fn options(duplicate_keys: DuplicateKeyPolicy) -> Options {
    serde_saphyr::options! {
        duplicate_keys: duplicate_keys,
        // A snippet could show a neighbouring line's secret.
        with_snippet: false,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_NODES },
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_aliases: MAX_ALIASES,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: 4 * crate::text::MAX_BYTES,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Splits `text` where its second document begins. YAML allows the markers nowhere else at a line's start.
pub fn split_first_document(text: &str) -> (&str, &str) {
    let mut has_begun = false;
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let is_marker = matches!(line.split([' ', '\t', '\r', '\n']).next(), Some("---" | "..."));
        if is_marker && has_begun {
            break;
        }
        has_begun |= !(line.trim().is_empty() || line.trim_start().starts_with('#') || line.starts_with('%'));
        offset += line.len();
    }
    text.split_at(offset)
}

/// Whether `text` has only comments and document markers.
pub fn is_blank(text: &str) -> bool {
    text.lines().all(|line| matches!(line.split('#').next().unwrap_or_default().trim(), "" | "---" | "..."))
}
