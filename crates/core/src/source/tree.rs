//! YAML of any shape, within the limit on how much one input may grow.

use crate::config::YamlError;
use crate::config::yaml::{self, SIZE};
pub use crate::config::yaml::{YamlNode, YamlValue, is_blank};
use crate::text::Growth;

/// What a value and a byte that an alias repeats count for. Parsing and checking them costs more than unpacking a byte.
const VALUE_WEIGHT: usize = 64;
const BYTE_WEIGHT: usize = 8;

impl YamlNode {
    /// Reads the first document, as nodeadm does. Once the growth is excessive, every document reads as empty.
    pub fn parse(text: &str, growth: &mut Growth) -> Result<Self, YamlError> {
        let (first, _) = yaml::split_first_document(text);
        if is_blank(first) || growth.is_excessive() {
            return Ok(Self::default());
        }
        let parsed = yaml::parse(first);
        // Without aliases, a text has fewer values than bytes, and escapes less than double it.
        let (values, bytes) = SIZE.take();
        growth.add(
            VALUE_WEIGHT * values.saturating_sub(first.len()) + BYTE_WEIGHT * bytes.saturating_sub(2 * first.len()),
        );
        parsed
    }

    /// For one look at a text, which need not count toward the growth of its file.
    pub fn peek(text: &str) -> Option<Self> {
        Self::parse(text, &mut Growth::default()).ok()
    }
}

/// As [`is_blank`], except that a document which is marked as ended, with `...`, is there: a config with no keys.
pub fn has_no_document(text: &str) -> bool {
    is_blank(text) && !text.lines().any(|line| line.trim_start().starts_with("..."))
}
