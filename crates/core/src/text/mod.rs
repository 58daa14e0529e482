//! Users' text: decoding it, finding places in it, and keeping its secrets.

pub mod redact;
mod source;

pub use self::source::{BOM, Site, SourceBytes, SourceText, lines};

/// The most input that is read, before and after decompression. EC2 allows user data 16 KiB.
pub const MAX_BYTES: usize = 1 << 20;

/// How much one input has grown, through gzip and YAML's aliases. A limit on each piece would not bound their sum.
#[derive(Debug, Default)]
pub struct Growth(usize);

impl Growth {
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }

    pub fn is_excessive(&self) -> bool {
        self.0 > 16 * MAX_BYTES
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<Vec<_>>()
        .concat()
}

pub fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

pub fn contains_any(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| text.contains(word))
}

pub fn has_line_starting(text: &str, starts: &[&str]) -> bool {
    text.lines().any(|line| starts_with_any(line, starts))
}

/// Without blank lines and comments.
pub fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| is_code(line))
}

pub fn is_code(line: &str) -> bool {
    line.trim_start().starts_with(|first| first != '#')
}

/// The first line that is not blank, trimmed and in lower case.
pub fn first_line(text: &str) -> String {
    text.trim_start()
        .lines()
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

/// For `split`: matches each `separator` that is not in double quotes.
pub fn unquoted_separator(separator: char) -> impl FnMut(char) -> bool {
    let mut is_quoted = false;
    let mut is_escaped = false;
    move |c| {
        is_quoted ^= c == '"' && !is_escaped;
        is_escaped = c == '\\' && is_quoted && !is_escaped;
        c == separator && !is_quoted
    }
}
