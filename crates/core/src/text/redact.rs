//! Keeps secrets out of findings, which end up in CI logs, on consoles and in bug reports.
//!
//! No pattern can tell a secret from other text. So of user data only what a rule has recognised is shown. Of logs,
//! only lines that a rule has recognised are, less whatever they quote of user data.

mod log;

use std::ops::Range;

use self::log::GAP;
pub use self::log::{log_line, shortened};
use crate::finding::printable;

/// Whether `word` reads as the name of a key, a flag or a file, and not as a value.
pub fn is_name(word: &str) -> bool {
    const LONGEST: usize = 80;
    (1..=LONGEST).contains(&word.len())
        && word
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
        && !word.split(['-', '_', '.', '/']).any(looks_random)
}

fn looks_random(run: &str) -> bool {
    run.len() >= 32 || run.len() >= 16 && run.contains(|c: char| c.is_ascii_digit())
}

/// `word` if it is a name, else nothing.
pub fn name(word: &str) -> &str {
    if is_name(word) { word } else { "" }
}

/// A word of the user's for a message: in backticks, and elided unless it is a name.
pub fn quoted(word: &str) -> String {
    format!("`{}`", if is_name(word) { word } else { GAP })
}

/// The indentation and key of a line of user data, and its bytes `shown`. Also gives the characters to point at.
pub fn snippet(line: &str, shown: Range<usize>) -> (String, Range<usize>) {
    let lead = lead(line);
    let shown = if shown.is_empty() { lead..lead } else { shown };
    let mut text = line[..lead.min(shown.start)].replace('\t', " ");
    push_gap(&mut text, line.get(lead..shown.start).unwrap_or_default());
    let start = text.chars().count();
    text += &printable(&line[shown.clone()]);
    let end = text.chars().count();
    text += line.get(shown.end..lead).unwrap_or_default();
    push_gap(&mut text, &line[shown.end.max(lead)..]);
    let text = text.trim_end().to_owned();
    let whole = text.len() - text.trim_start().len()..text.chars().count();
    (text, if shown.is_empty() { whole } else { start..end })
}

pub fn shows_something(snippet: &str) -> bool {
    !snippet.replace(GAP, "").trim().is_empty()
}

/// The length of a line's indentation, list dash and `key: `.
fn lead(line: &str) -> usize {
    let rest = line.trim_start_matches([' ', '\t']);
    let rest = rest.strip_prefix("- ").unwrap_or(rest);

    let rest = match rest.split_once(':') {
        Some((key, value))
            if is_name(key.trim_matches('"')) && (value.is_empty() || value.starts_with(' ')) =>
        {
            value.trim_start_matches(' ')
        }
        _ => rest,
    };
    line.len() - rest.len()
}

fn push_gap(text: &mut String, hidden: &str) {
    if hidden.chars().all(|c| " \"'".contains(c)) {
        *text += hidden;
    } else {
        *text += if hidden.starts_with(' ') { " " } else { "" };
        *text += GAP;
        *text += if hidden.ends_with(' ') { " " } else { "" };
    }
}
