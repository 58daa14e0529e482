//! A stretch of the input, and the way from a place in it to the user's own file.

use std::ops::Range;

use crate::finding::{Diagnosis, Excerpt};
use crate::finding::{Mark, printable};
use crate::text::redact;

#[derive(Clone, Debug)]
pub struct SourceText<T = String> {
    origin: Origin,
    pub content: T,
}

#[derive(Clone, Debug)]
struct Origin {
    /// Names the decoded form where the file's own lines cannot be counted.
    file: String,
    lines_before: usize,
    /// What the YAML around the passage has to the left of each line.
    indent: usize,
}

/// What a finding points at. Cheap to make: lines are counted only for a finding that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    origin: &'a Origin,
    content: &'a [u8],
    start: Option<Start>,
    shown: &'a str,
}

#[derive(Clone, Copy, Debug)]
enum Start {
    Offset(usize),
    Mark(Mark),
}

impl<T: AsRef<[u8]>> SourceText<T> {
    pub fn new(file: &str, content: T) -> Self {
        Self { origin: Origin { file: file.to_owned(), lines_before: 0, indent: 0 }, content }
    }

    /// Something unpacked from this passage, with lines of its own. `how` goes into its name.
    pub fn derived<U: AsRef<[u8]>>(&self, how: &str, content: U) -> SourceText<U> {
        let file = &self.origin.file;
        let name = match file.strip_suffix(')') {
            Some(earlier) if earlier.ends_with(how) => file.clone(),
            Some(earlier) if earlier.contains(" (") => format!("{earlier}, {how})"),
            _ => format!("{file} ({how})"),
        };
        SourceText::new(&name, content)
    }

    /// Other content that has the same lines.
    pub fn with<U>(&self, content: U) -> SourceText<U> {
        SourceText { origin: self.origin.clone(), content }
    }

    pub fn bytes(&self) -> &[u8] {
        self.content.as_ref()
    }

    pub fn to_text(&self) -> SourceText {
        let text = String::from_utf8_lossy(self.bytes());
        self.with(text.replace("\r\n", "\n"))
    }

    /// `range` must start where a line does.
    pub fn slice(&self, range: Range<usize>) -> SourceText<Vec<u8>> {
        let mut slice = self.with(self.bytes()[range.clone()].to_vec());
        slice.origin.lines_before += newlines(&self.bytes()[..range.start]);
        slice
    }

    /// The passage as a whole, with no line to point at.
    pub fn whole(&self) -> Site<'_> {
        Site { origin: &self.origin, content: self.bytes(), start: None, shown: "" }
    }

    pub fn at_offset(&self, offset: usize) -> Site<'_> {
        Site { start: Some(Start::Offset(offset)), ..self.whole() }
    }

    pub fn at(&self, mark: Option<Mark>) -> Site<'_> {
        Site { start: mark.map(Start::Mark), ..self.whole() }
    }
}

impl SourceText {
    /// The `value` of the YAML string at `mark`. It keeps the file's lines if it is written there line for line.
    pub fn embedded(&self, mark: Option<Mark>, value: &str) -> Self {
        let line = mark.map_or(1, |mark| mark.line);
        let place =
            (line - 1..=line).find_map(|lines_before| Some((lines_before, self.indent_of(value, lines_before)?)));
        let Some((lines_before, indent)) = place else {
            return self.derived(&format!("string at line {}", line + self.origin.lines_before), value.to_owned());
        };
        let mut passage = self.with(value.to_owned());
        passage.origin.lines_before += lines_before;
        passage.origin.indent += indent;
        passage
    }

    fn indent_of(&self, value: &str, lines_before: usize) -> Option<usize> {
        let mut written = self.content.lines().skip(lines_before);
        let mut indent = None;
        for line in value.lines() {
            let written = written.next()?;
            if !line.trim().is_empty() {
                let here = written.rfind(line)?;
                if *indent.get_or_insert(here) != here {
                    return None;
                }
            }
        }
        indent
    }
}

impl<'a> Site<'a> {
    /// Points at the next occurrence of `text`, and lets the snippet show it. It must be no secret.
    pub fn showing(self, text: &'a str) -> Self {
        Self { shown: text, ..self }
    }

    pub fn place(self, diagnosis: Diagnosis) -> Diagnosis {
        let Origin { file, lines_before, indent } = self.origin;
        let Some(start) = self.start.map(|start| self.offset(start)) else { return diagnosis.at(file, None) };
        let found = memchr::memmem::find(&self.content[start..], self.shown.as_bytes());
        let shown = if found.is_some() { self.shown.lines().next().unwrap_or_default() } else { "" };
        let (before, after) = self.content.split_at(start + found.unwrap_or(0));

        let left = String::from_utf8_lossy(before.rsplit(|byte| *byte == b'\n').next().unwrap_or_default());
        let right = String::from_utf8_lossy(after.split(|byte| *byte == b'\n').next().unwrap_or_default());
        let line = format!("{left}{}", right.trim_end_matches('\r'));
        let (text, focus) = redact::snippet(&line, left.len()..line.len().min(left.len() + shown.len()));

        let mark = Mark { line: lines_before + newlines(before) + 1, column: indent + left.chars().count() + 1 };
        let excerpt =
            redact::shows_something(&text).then(|| Excerpt { file: printable(file), line: mark.line, text, focus });
        Diagnosis { evidence: excerpt.into_iter().collect(), ..diagnosis.at(file, Some(mark)) }
    }

    fn offset(self, start: Start) -> usize {
        let Mark { line, column } = match start {
            Start::Offset(offset) => return offset.min(self.content.len()),
            Start::Mark(mark) => mark,
        };
        let Some((offset, text)) = lines(self.content).nth(line - 1) else {
            return self.content.trim_ascii_end().len();
        };
        let text = text.trim_ascii_end().utf8_chunks().next().map_or("", |chunk| chunk.valid());
        offset + text.chars().take(column.saturating_sub(1)).map(char::len_utf8).sum::<usize>()
    }
}

/// Each line with its end, and the offset that it starts at.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> + Clone {
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .scan(0, |next, line| Some((std::mem::replace(next, *next + line.len()), line)))
}

fn newlines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}
