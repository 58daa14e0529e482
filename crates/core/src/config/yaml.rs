//! The one place where YAML is read, and the limits that it is read under.

mod tree;
mod typed;

use serde::de::DeserializeOwned;
use serde_path_to_error::{Path, Segment};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options};

use self::tree::SIZE;
pub use self::tree::{YamlNode, YamlValue};
use super::error::{ConfigError, YamlError};
pub use super::error::{MAX_ALIASES, MAX_DEPTH, MAX_NODES, mark};
use crate::finding::Mark;
use crate::text::Growth;

/// What a value and a byte that an alias repeats count for. Parsing and checking them costs more than unpacking a byte.
const VALUE_WEIGHT: usize = 64;
const BYTE_WEIGHT: usize = 8;

/// Reads prejoin's own YAML, where a key given twice is an error. It is for the config alone, since each
/// type costs a copy of the parser's large deserializer.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    // Passing duplicates through refuses them only in mappings that `T` reads, and not in nodeadm's part of the text.
    deserialize(text, DuplicateKeyPolicy::PassThrough).or_else(|mut error| {
        // Faults of syntax and limits come first, so that any other error is about a value and can be worded so.
        tree_like_nodeadm(text)?;
        if matches!(*error.error, ConfigError::DuplicateKey { .. }) {
            error.mark = second_key(text, error.mark).or(error.mark);
        }
        Err(error)
    })
}

/// serde places a duplicate key at the start of its `mapping`; the parser's own check has the key's place.
fn second_key(text: &str, mapping: Option<Mark>) -> Option<Mark> {
    let key = deserialize::<YamlNode>(text, DuplicateKeyPolicy::Error)
        .err()?
        .mark;
    key.filter(|_| key > mapping)
}

/// Reads nodeadm's YAML, where the last of two equal keys wins.
pub fn tree_like_nodeadm(text: &str) -> Result<YamlNode, YamlError> {
    deserialize(text, DuplicateKeyPolicy::LastWins)
}

pub fn parse_like_nodeadm<T: DeserializeOwned>(text: &str) -> Result<T, YamlError> {
    let root = tree_like_nodeadm(text)?;
    serde_path_to_error::deserialize(&root).map_err(|error| YamlError {
        mark: mark_of(error.path(), &root),
        ..YamlError::new(error.inner(), error.path())
    })
}

fn mark_of(path: &Path, root: &YamlNode) -> Option<Mark> {
    let mut node = root;
    for segment in path {
        node = match segment {
            Segment::Seq { index } => node.items().get(*index)?,
            Segment::Map { key } => &node.entry(key)?.1,
            _ => break,
        };
    }
    node.mark
}

impl YamlNode {
    /// Reads the first document, with any key that is given twice. Once the growth is excessive, every document reads
    /// as empty.
    pub fn parse(text: &str, growth: &mut Growth) -> Result<Self, YamlError> {
        let (first, _) = split_first_document(text);
        if is_blank(first) || growth.is_excessive() {
            return Ok(Self::default());
        }
        SIZE.take();
        let parsed = deserialize(first, DuplicateKeyPolicy::PassThrough);
        // Without aliases, a text has fewer values than bytes, and escapes less than double it.
        let (values, bytes) = SIZE.take();
        growth.add(VALUE_WEIGHT * values.saturating_sub(first.len()));
        growth.add(BYTE_WEIGHT * bytes.saturating_sub(2 * first.len()));
        parsed
    }

    /// For one look at a text, which need not count toward the growth of its file.
    pub fn peek(text: &str) -> Option<Self> {
        Self::parse(text, &mut Growth::default()).ok()
    }
}

fn deserialize<T: DeserializeOwned>(
    text: &str,
    duplicate_keys: DuplicateKeyPolicy,
) -> Result<T, YamlError> {
    let mut track = serde_path_to_error::Track::new();
    serde_saphyr::with_deserializer_from_str_with_options(
        text,
        options(duplicate_keys),
        |deserializer| {
            T::deserialize(serde_path_to_error::Deserializer::new(
                deserializer,
                &mut track,
            ))
        },
    )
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
        let is_marker = matches!(
            line.split([' ', '\t', '\r', '\n']).next(),
            Some("---" | "...")
        );
        if is_marker && has_begun {
            break;
        }
        has_begun |= !(line.trim().is_empty()
            || line.trim_start().starts_with('#')
            || line.starts_with('%'));
        offset += line.len();
    }
    text.split_at(offset)
}

/// Whether `text` has only comments and document markers.
pub fn is_blank(text: &str) -> bool {
    text.lines().all(|line| {
        matches!(
            line.split('#').next().unwrap_or_default().trim(),
            "" | "---" | "..."
        )
    })
}

/// As [`is_blank`], except that a document which is marked as ended, with `...`, is there: a config with no keys.
pub fn has_no_document(text: &str) -> bool {
    is_blank(text)
        && !text
            .lines()
            .any(|line| line.trim_start().starts_with("..."))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(default)]
    struct Command {
        args: Vec<String>,
        env: Option<Vec<Variable>>,
    }

    #[derive(Debug, PartialEq, Deserialize)]
    struct Variable {
        name: String,
    }

    #[test]
    fn a_type_is_read_as_go_reads_it() {
        let command: Command =
            parse_like_nodeadm("args: [a]\n1: x\nargs: [12, true]\nenv:").unwrap();
        assert_eq!(
            command,
            Command {
                args: vec!["12".into(), "true".into()],
                env: None
            }
        );
        for empty in ["", "# none\n", "args:"] {
            assert_eq!(
                parse_like_nodeadm::<Command>(empty).unwrap(),
                Command::default()
            );
        }
    }

    #[test]
    fn an_error_in_a_type_has_its_path_and_its_place() {
        for (text, message, column) in [
            ("\nargs: a", "`args` must be a list", 7),
            ("\nargs: [a, [b]]", "`args[1]` must be text", 11),
            ("\nenv: [a]", "`env[0]` must be a mapping", 7),
            ("\nenv: [{nam: a}]", "`env[0]` has no `name`", 7),
        ] {
            let error = parse_like_nodeadm::<Command>(text).unwrap_err();
            assert_eq!(
                (&*error.to_string(), error.mark),
                (message, Some(Mark { line: 2, column }))
            );
        }
    }
}
