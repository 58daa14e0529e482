//! The one shape in which prejoin tells people of trouble: a cause, a place, and a fix.

mod diagnosis;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::diagnosis::{Diagnosis, DiagnosticRule, Excerpt};

pub type Result<T, E = Finding> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
    /// The kernel's own words, where it gave any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The last lines of a program that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
    /// A hook may print secrets, and text that is shown gets copied to the console. So only JSON has such output.
    #[serde(skip)]
    pub is_output_private: bool,
    pub fix: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(flatten)]
    pub mark: Option<Mark>,
}

/// A place in a text. Both numbers count from 1, the column in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    pub line: usize,
    pub column: usize,
}

/// Trouble that can be put to a person. Its `Display` is the cause.
pub trait Explain: fmt::Display {
    fn fix(&self) -> String;

    fn kernel_text(&self) -> Option<&str> {
        None
    }

    fn output(&self) -> Vec<String> {
        Vec::new()
    }

    fn place(&self) -> Option<(&str, Option<Mark>)> {
        None
    }

    fn finding(&self, severity: Severity) -> Finding {
        let (file, mark) = self.place().unzip();
        Finding {
            kernel: self.kernel_text().map(str::to_owned),
            output: self.output(),
            file: file.map(str::to_owned),
            mark: mark.flatten(),
            ..Finding::new(severity, self.to_string(), self.fix())
        }
    }

    fn error(&self) -> Finding {
        self.finding(Severity::Error)
    }

    fn warning(&self) -> Finding {
        self.finding(Severity::Warning)
    }
}

impl<E: Explain> From<E> for Finding {
    fn from(error: E) -> Self {
        error.error()
    }
}

impl Severity {
    /// How much a failure matters under a `required` key.
    pub fn of_failure(required: bool) -> Self {
        if required { Self::Error } else { Self::Warning }
    }
}

impl Finding {
    pub fn new(severity: Severity, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            kernel: None,
            output: Vec::new(),
            is_output_private: false,
            fix: fix.into(),
            file: None,
            mark: None,
        }
    }

    pub fn error(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Error, message, fix)
    }

    pub fn warning(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message, fix)
    }

    pub fn note(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Severity::Note, message, fix)
    }

    pub fn graded(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn at(self, file: &str, mark: Option<Mark>) -> Self {
        Self {
            file: Some(file.to_owned()),
            mark,
            ..self
        }
    }

    pub fn into_warning(self) -> Self {
        self.graded(Severity::Warning)
    }

    /// The file, with the line and the column if they are known.
    pub fn place(&self) -> Option<String> {
        let file = self.file.as_ref()?;
        Some(match self.mark {
            Some(Mark { line, column }) => format!("{file}:{line}:{column}"),
            None => file.clone(),
        })
    }

    pub fn shown_output(&self) -> &[String] {
        if self.is_output_private {
            &[]
        } else {
            &self.output
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// For work whose failure ends nothing.
pub fn warning_of<T>(result: Result<T>) -> Option<Finding> {
    result.err().map(Finding::into_warning)
}

pub fn add_new(findings: &mut Vec<Finding>, more: impl IntoIterator<Item = Finding>) {
    for finding in more {
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
}

pub fn any_error(findings: &[Finding]) -> bool {
    findings.iter().any(Finding::is_error)
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        })
    }
}

/// Everything after the severity, which the caller may want to colour.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", printable(&self.message))?;
        if let Some(place) = self.place() {
            write!(f, "\n  at: {}", printable(&place))?;
        }
        if let Some(text) = &self.kernel {
            write!(f, "\n  kernel: {}", printable(text))?;
        }
        for line in self.shown_output() {
            write!(f, "\n  | {}", printable(line))?;
        }
        write!(f, "\n  fix: {}", printable(&self.fix))
    }
}

/// Whether a terminal would act on `c` instead of showing it.
pub fn drives_terminal(c: char) -> bool {
    c.is_control() && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if drives_terminal(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// `1 queue`, `2 queues`.
pub fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    let ending = if number == "1" { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// `a, b, c`, cut short where a node's hundreds of pod links would fill the screen.
pub fn list<T: fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 24;
    let mut items = items.into_iter();
    let shown: Vec<_> = items
        .by_ref()
        .take(MOST)
        .map(|item| item.to_string())
        .collect();
    match items.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// The candidate that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        // Far too long to be a slip, and costly to compare.
        .filter(|candidate| word.len() <= 8 * (1 + candidate.len()))
        .map(|candidate| {
            (
                strsim::damerau_levenshtein(&word, &candidate.to_lowercase()),
                candidate,
            )
        })
        .filter(|(distance, candidate)| *distance <= 1 + candidate.len() / 4)
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_never_reach_the_terminal() {
        assert_eq!(
            printable("a\x1b[2J\n\u{9b}\u{202e}é"),
            r"a\u{1b}[2J\n\u{9b}\u{202e}é"
        );
    }

    #[test]
    fn a_long_list_is_cut_short() {
        assert!(list(1..=1000).ends_with("23, 24 and 976 more"));
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        assert_eq!(nearest("MUT", ["match", "mtu"]), Some("mtu"));
        assert_eq!(nearest("banana", ["match", "mtu"]), None);
    }
}
