//! A stretch of the input, and the way from a place in it to the user's own file.

use std::cell::OnceCell;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};

use super::redact;
use crate::finding::{Diagnosis, Excerpt, Mark, printable};

pub const BOM: &str = "\u{feff}";
/// How much longer than a line of a string the line that holds it may be. One line of JSON may hold thousands.
const MOST_AROUND: usize = 2048;

#[derive(Clone, Debug)]
pub struct SourceText<T = String> {
    origin: Origin,
    pub content: T,
    /// The offset of each LF, so that many slices and places cost one pass in all.
    line_ends: OnceCell<Vec<usize>>,
}

/// Not yet known to be text: it may be gzip, or MIME with binary parts.
pub type SourceBytes = SourceText<Vec<u8>>;

#[derive(Clone, Debug, Default)]
struct Origin {
    file: String,
    /// How it was unpacked from the file, where the file's own lines cannot be counted.
    how: String,
    lines_before: usize,
    /// What the YAML around the text has to the left of each line.
    indent: usize,
}

/// What a finding points at. Cheap to make: lines are counted only for a finding that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    origin: &'a Origin,
    content: &'a [u8],
    start: Option<Position>,
    shown: &'a str,
}

#[derive(Clone, Copy, Debug)]
enum Position {
    Offset(usize),
    Mark(Mark),
}

impl<T: AsRef<[u8]>> SourceText<T> {
    pub fn new(file: &str, content: T) -> Self {
        Origin {
            file: file.to_owned(),
            ..Origin::default()
        }
        .of(content)
    }

    /// Something unpacked from this text, with lines of its own. `how` goes into its name.
    pub fn derived<U>(&self, how: &str, content: U) -> SourceText<U> {
        let how = match self.origin.how.as_str() {
            earlier if earlier.ends_with(how) => earlier.to_owned(),
            earlier if how.ends_with(earlier) => how.to_owned(),
            earlier => format!("{earlier}, {how}"),
        };
        Origin {
            file: self.origin.file.clone(),
            how,
            ..Origin::default()
        }
        .of(content)
    }

    /// Other content that has the same lines.
    pub fn with<U>(&self, content: U) -> SourceText<U> {
        self.origin.clone().of(content)
    }

    pub fn name(&self) -> String {
        self.origin.name()
    }

    pub fn in_file(&self, Mark { line, column }: Mark) -> Mark {
        Mark {
            line: line + self.origin.lines_before,
            column: column + self.origin.indent,
        }
    }

    pub fn line_in_file(&self, line: usize) -> usize {
        line + self.origin.lines_before
    }

    /// By its byte-order mark.
    pub fn is_utf_16(&self) -> bool {
        Encoding::for_bom(self.bytes()).is_some_and(|(encoding, _)| encoding != UTF_8)
    }

    pub fn bytes(&self) -> &[u8] {
        self.content.as_ref()
    }

    pub fn contains(&self, word: &str) -> bool {
        memchr::memmem::find(self.bytes(), word.as_bytes()).is_some()
    }

    /// Without UTF-16 and a byte-order mark. Other bytes stay as they are, since some of them may be binary.
    pub fn unmarked(&self) -> SourceBytes {
        let bytes = if self.is_utf_16() {
            &self.decode().into_bytes()
        } else {
            self.bytes()
        };
        self.with(bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes).to_vec())
    }

    /// The one way from a user's bytes to text: UTF-8, unless a byte-order mark says otherwise. A stray byte becomes
    /// U+FFFD.
    fn decode(&self) -> String {
        UTF_8.decode(self.bytes()).0.into_owned()
    }

    pub fn to_bytes(&self) -> SourceBytes {
        self.with(self.bytes().to_vec())
    }

    /// A byte-order mark stays, since it is a fault in a script.
    pub fn to_text(&self) -> SourceText {
        let mark = Encoding::for_bom(self.bytes()).map_or("", |_| BOM);
        self.with(mark.to_owned() + &self.decode().replace("\r\n", "\n"))
    }

    /// In YAML a CR alone ends a line too.
    pub fn to_yaml(&self) -> SourceText {
        let text = self.to_text();
        text.with(text.content.replace('\r', "\n"))
    }

    /// `range` must start where a line does.
    pub fn slice(&self, range: Range<usize>) -> SourceBytes {
        let mut slice = self.with(self.bytes()[range.clone()].to_vec());
        slice.origin.lines_before += self.line_ends().partition_point(|end| *end < range.start);
        slice
    }

    fn line_ends(&self) -> &[usize] {
        self.line_ends
            .get_or_init(|| memchr::memchr_iter(b'\n', self.bytes()).collect())
    }

    /// The text as a whole, with no line to point at.
    pub fn whole(&self) -> Site<'_> {
        Site {
            origin: &self.origin,
            content: self.bytes(),
            start: None,
            shown: "",
        }
    }

    pub fn at_offset(&self, offset: usize) -> Site<'_> {
        Site {
            start: Some(Position::Offset(offset)),
            ..self.whole()
        }
    }

    pub fn at(&self, mark: Option<Mark>) -> Site<'_> {
        Site {
            start: mark.map(Position::Mark),
            ..self.whole()
        }
    }
}

impl SourceText {
    /// Counted from 1.
    pub fn line(&self, number: usize) -> Option<&str> {
        let ends = self.line_ends();
        let start = if number == 1 {
            0
        } else {
            ends.get(number.checked_sub(2)?)? + 1
        };
        Some(&self.content[start..ends.get(number - 1).copied().unwrap_or(self.content.len())])
    }

    /// The `value` of the YAML string at `mark`. It keeps the file's lines if it is written there line for line.
    pub fn embedded(&self, mark: Option<Mark>, value: &str) -> Self {
        let line = mark.map_or(1, |mark| mark.line);
        let place = (line - 1..=line)
            .find_map(|lines_before| Some((lines_before, self.indent_of(value, lines_before)?)));
        let Origin {
            lines_before,
            indent,
            ..
        } = self.origin;
        let origin = if let Some((more_lines, more_indent)) = place {
            Origin {
                lines_before: lines_before + more_lines,
                indent: indent + more_indent,
                ..self.origin.clone()
            }
        } else {
            self.derived(&format!("string at line {}", line + lines_before), ())
                .origin
        };
        origin.of(value.to_owned())
    }

    fn indent_of(&self, value: &str, lines_before: usize) -> Option<usize> {
        let mut indent = None;
        for (line, number) in value
            .lines()
            .zip(lines_before + 1..)
            .filter(|(line, _)| !line.trim().is_empty())
        {
            let here = self
                .line(number)
                .filter(|written| written.len() <= line.len() + MOST_AROUND)?
                .rfind(line)?;
            if *indent.get_or_insert(here) != here {
                return None;
            }
        }
        indent
    }
}

impl Origin {
    fn of<T>(self, content: T) -> SourceText<T> {
        SourceText {
            origin: self,
            content,
            line_ends: OnceCell::new(),
        }
    }

    fn name(&self) -> String {
        if self.how.is_empty() {
            self.file.clone()
        } else {
            format!("{} ({})", self.file, self.how)
        }
    }
}

impl<'a> Site<'a> {
    /// Points at the next occurrence of `text`, and lets the snippet show it. It must be no secret.
    pub fn showing(self, text: &'a str) -> Self {
        Self {
            shown: text,
            ..self
        }
    }

    pub fn place(self, diagnosis: Diagnosis) -> Diagnosis {
        let file = &self.origin.name();
        let Some(start) = self.start.map(|start| self.offset(start)) else {
            return diagnosis.at(file, None);
        };
        let found = memchr::memmem::find(&self.content[start..], self.shown.as_bytes());
        let shown = if found.is_some() {
            self.shown.lines().next().unwrap_or_default()
        } else {
            ""
        };
        let (before, after) = self.content.split_at(start + found.unwrap_or(0));

        let left = String::from_utf8_lossy(
            before
                .rsplit(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default(),
        );
        let right = String::from_utf8_lossy(
            after
                .split(|byte| *byte == b'\n')
                .next()
                .unwrap_or_default(),
        );
        let line = format!("{left}{}", right.trim_end_matches('\r'));
        let (text, focus) =
            redact::snippet(&line, left.len()..line.len().min(left.len() + shown.len()));

        let line = self.origin.lines_before + memchr::memchr_iter(b'\n', before).count() + 1;
        let mark = Mark {
            line,
            column: self.origin.indent + left.chars().count() + 1,
        };
        let mut placed = diagnosis.at(file, Some(mark));
        if redact::shows_something(&text) {
            placed.evidence.push(Excerpt {
                file: printable(file),
                line,
                text,
                focus,
            });
        }
        placed
    }

    fn offset(self, start: Position) -> usize {
        let Mark { line, column } = match start {
            Position::Offset(offset) => return offset.min(self.content.len()),
            Position::Mark(mark) => mark,
        };
        let Some((offset, text)) = lines(self.content).nth(line - 1) else {
            return self.content.trim_ascii_end().len();
        };
        let text = text
            .trim_ascii_end()
            .utf8_chunks()
            .next()
            .map_or("", |chunk| chunk.valid());
        offset
            + text
                .chars()
                .take(column.saturating_sub(1))
                .map(char::len_utf8)
                .sum::<usize>()
    }
}

/// Each line with its end, and the offset that it starts at.
pub fn lines(bytes: &[u8]) -> impl Iterator<Item = (usize, &[u8])> + Clone {
    bytes
        .split_inclusive(|byte| *byte == b'\n')
        .scan(0, |next, line| {
            Some((std::mem::replace(next, *next + line.len()), line))
        })
}
