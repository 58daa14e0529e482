//! Keeps secrets out of findings, which end up in CI logs, on consoles and in bug reports.
//!
//! No pattern can tell a secret from other text. So of user data only what a rule has recognised is shown. Of logs,
//! only a program's own errors are, less whatever they quote of user data.

mod log;

use std::ops::Range;

use self::log::{GAP, is_secret_name, last_name};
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
    let rest = &line[shown.end.max(lead)..];
    // In a flow mapping, other settings follow on the line.
    let length = rest.find(", ").or(rest.find('}')).unwrap_or(rest.len());
    let (value, others) = rest.split_at(length);
    if is_plain_number(&text, value) {
        text += value;
        push_gap(&mut text, others);
    } else {
        push_gap(&mut text, rest);
    }
    let text = text.trim_end().to_owned();
    let whole = text.len() - text.trim_start().len()..text.chars().count();
    (text, if shown.is_empty() { whole } else { start..end })
}

/// Whether `rest` is no more than the number of the setting that `before` names, as in `maxPods: 110` or `--v=2`.
fn is_plain_number(before: &str, rest: &str) -> bool {
    const MOST_DIGITS: usize = 7;
    let number = rest.trim_matches([' ', '"', '\'', '=', ':', ',']);
    let is_number = (1..=MOST_DIGITS).contains(&number.len())
        && number
            .chars()
            .all(|c| c.is_ascii_digit() || "-.%".contains(c));
    let is_assigned =
        before.ends_with(": ") || before.ends_with('=') || rest.starts_with(['=', ':']);
    // A name in capitals is a variable of the user's own, which may hold anything.
    let name = last_name(before.trim_end_matches([' ', ':', '='])).trim_start_matches('-');
    let is_setting = name.starts_with(|c: char| c.is_ascii_lowercase())
        && !is_secret_name(name)
        && !["pin", "code", "otp"]
            .iter()
            .any(|secret| name.to_ascii_lowercase().ends_with(secret));
    is_number && is_assigned && is_setting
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_snippet_shows_the_number_of_a_setting_and_no_other() {
        for (line, shown, wanted) in [
            ("  maxPods: 110", 0..0, "  maxPods: 110"),
            ("  maxPods: \"110\"", 2..9, "  maxPods: \"110\""),
            ("- --max-pods=58", 2..12, "- --max-pods=58"),
            ("a: {maxPods: 58, b: hunter2}", 4..11, "a: …maxPods: 58…"),
            ("password: 1234", 0..0, "password: …"),
            ("simPin: 1234", 0..0, "simPin: …"),
            ("DOOR: 1234", 0..0, "DOOR: …"),
            ("account: 111122223333", 0..0, "account: …"),
            ("maxPods: 110 # hunter2", 0..0, "maxPods: …"),
            ("unlock 1234", 0..6, "unlock …"),
        ] {
            assert_eq!(snippet(line, shown).0, wanted);
        }
    }

    #[test]
    fn advice_and_the_words_of_an_aws_error_are_kept() {
        for line in [
            "fix: have the program return XDP_PASS for ARP, and XDP_DROP for the rest",
            "api error UnauthorizedOperation: You are not authorized to perform: ec2:AssignIpv6Addresses",
            "api error AuthFailure: AWS was not able to validate the provided access credentials",
            "attach AmazonEC2ContainerRegistryReadOnly",
            "part-001: line 3: apiVersion:: command not found",
        ] {
            assert_eq!(log_line(line), line);
        }
    }

    #[test]
    fn a_secret_that_looks_like_those_is_still_hidden() {
        for line in [
            "XDP_PASS=hunter2",
            "set DB_PASS hunter2",
            "MyAuthFailure: hunter2",
            "AmazonEC2hunter2hunter2hunter2",
            "part-001: line 3: hunter2: command not found",
            "part-001: line 3: a/hunter2: No such file or directory",
            "util.py[WARNING]: Failed to shellify ['login hunter2'] into file",
        ] {
            assert!(!log_line(line).contains("hunter2"), "{line}");
        }
    }

    #[test]
    fn a_long_text_is_shortened_between_words_and_only_once() {
        let short = shortened(&format!("a {}end", "authorized ".repeat(200)));
        assert!(short.len() < 700 && short.ends_with(" end"));
        assert!(
            short
                .split(' ')
                .all(|word| ["a", "authorized", GAP, "end"].contains(&word))
        );
        assert_eq!(shortened(&short), short);
    }
}
