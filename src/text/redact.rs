//! Keeps secrets out of findings, which end up in CI logs, on consoles and in bug reports.
//!
//! No pattern can tell a secret from other text. So of user data only what a rule has recognised is shown. Of logs,
//! only lines that a rule has recognised are, less whatever they quote of user data.

use std::ops::Range;

use crate::finding::printable;

const GAP: &str = "…";
const LONGEST_LOG_LINE: usize = 400;

/// After these words, an error of Go's, cloud-init's or kubelet's goes on to quote user data.
const QUOTATIONS: [&str; 14] = [
    "is missing in '",
    "header line: ",
    "initial line: ",
    "missing colon: ",
    "got line ",
    "in Next(): ",
    "userdata: ",
    "merge node configs ",
    "invalid map key",
    "cannot unmarshal !!",
    "cannot decode !!",
    "unknown anchor ",
    "unknown command ",
    "invalid argument ",
];
const SECRET_NAMES: [&str; 7] = ["pass", "secret", "token", "key", "credential", "auth", "bearer"];

/// Whether `word` reads as the name of a key, a flag or a file, and not as a value.
pub fn is_name(word: &str) -> bool {
    const LONGEST: usize = 80;
    (1..=LONGEST).contains(&word.len())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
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
    let is_key = |key: &str| is_name(key.trim_matches('"'));
    let rest = match rest.split_once(':') {
        Some((key, value)) if is_key(key) && (value.is_empty() || value.starts_with(' ')) => {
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
        let space = |present| if present { " " } else { "" };
        text.extend([space(hidden.starts_with(' ')), GAP, space(hidden.ends_with(' '))]);
    }
}

/// A recognised line of a log, fit to print.
pub fn log_line(line: &str) -> String {
    let quotation = QUOTATIONS.iter().filter_map(|words| Some(line.find(words)? + words.len())).min();
    let kept = line[..quotation.unwrap_or(line.len())].trim_start();
    let text = without_secrets(kept);
    let shown: String = text.chars().take(LONGEST_LOG_LINE).collect();
    printable(shown.trim_end()) + if quotation.is_some() || shown.len() < text.len() { GAP } else { "" }
}

fn without_secrets(text: &str) -> String {
    let mut shown = Vec::new();
    let (mut previous, mut follows_secret_name, mut open_quote) = ("", false, None);
    for word in text.split(' ') {
        if let Some(quote) = open_quote {
            open_quote = open_quote.filter(|_| !word.contains(quote));
        } else if word.is_empty() {
            shown.push(String::new());
        } else if matches!(word, "=" | ":" | ":=" | "=>") {
            shown.push(word.to_owned());
            follows_secret_name = is_secret_name(previous);
        } else {
            shown.push(if follows_secret_name { GAP.to_owned() } else { log_word(word) });
            let secret = if follows_secret_name { Some(word) } else { secret_start(word).map(|at| &word[at..]) };
            open_quote = secret.and_then(unclosed_quote);
            (previous, follows_secret_name) = (word, announces_secret(word));
        }
    }
    shown.join(" ")
}

/// Whether the word after this one is a secret.
fn announces_secret(word: &str) -> bool {
    let is_flag = word.starts_with("--") && !word.contains('=');
    let bare = word.trim_end_matches(['"', '\\', ':']).to_ascii_lowercase();
    let is_scheme = matches!(bare.rsplit(|c: char| !c.is_ascii_alphanumeric()).next(), Some("basic" | "bearer"));
    let name = word.strip_suffix([':', '=']).or(is_flag.then_some(word));
    is_scheme || bare.ends_with("password") || name.is_some_and(is_secret_name)
}

fn unclosed_quote(value: &str) -> Option<char> {
    let mut rest = value.trim_start_matches('\\').chars();
    rest.next().filter(|quote| matches!(quote, '"' | '\'') && !rest.as_str().contains(*quote))
}

/// Where the value starts in `name=value` or `name:value`, if the name is one for a secret.
fn secret_start(word: &str) -> Option<usize> {
    word.match_indices(['=', ':']).map(|(at, _)| at + 1).find(|at| *at < word.len() && is_secret_name(&word[..at - 1]))
}

/// The credentials in `scheme://user:password@host`, or the password where there is no scheme.
fn credentials(word: &str) -> Option<Range<usize>> {
    // An image's digest has the same shape.
    let end = word.rfind('@').filter(|end| !word[*end..].starts_with("@sha256:"))?;
    let after = |mark: &str| Some(word[..end].find(mark)? + mark.len());
    Some(after("://").or_else(|| after(":"))?..end)
}

fn log_word(word: &str) -> String {
    let mut word = word.to_owned();
    if let Some(range) = credentials(&word) {
        word.replace_range(range, GAP);
    }
    if let Some(start) = secret_start(&word) {
        word.replace_range(start.., GAP);
    }
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '+';
    let hide_if_random = |piece: &str| {
        let run = piece.trim_end_matches(is_separator);
        // An instance's id is 17 long, and a key's id 20.
        let is_random = run.len() >= 20 && run.contains(|c: char| c.is_ascii_digit());
        [if is_random { GAP } else { run }, &piece[run.len()..]].concat()
    };
    word.split_inclusive(is_separator).map(hide_if_random).collect()
}

/// Whether the name that `text` ends in is one for a secret.
fn is_secret_name(text: &str) -> bool {
    let name = text
        .trim_end_matches(['"', '\'', '\\'])
        .rsplit(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))
        .next();
    let name = name.unwrap_or_default().to_ascii_lowercase();
    SECRET_NAMES.iter().any(|secret| name.contains(secret))
}
