//! Finds the lines that a YAML entry in block style takes up, by their indentation.

use std::ops::Range;

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::is_code;

/// One document, line by line. Each line has its end, except perhaps the last.
pub struct Lines<'a>(Vec<&'a str>);

/// A key and its value.
#[derive(Default)]
pub struct Entry<'a> {
    pub lines: Range<usize>,
    /// The key's column.
    pub indent: usize,
    /// The first line, up to and with the colon.
    pub head: &'a str,
    /// What follows on that line, without a comment.
    pub value: &'a str,
    /// With the spaces before it.
    pub comment: &'a str,
}

impl<'a> Lines<'a> {
    pub fn of(text: &'a str) -> Self {
        Self(text.split_inclusive('\n').collect())
    }

    /// `None` unless the key starts its line, or its list item.
    pub fn entry(&self, key: &YamlNode) -> Option<Entry<'a>> {
        let mark = key.mark?;
        let first = mark.line - 1;
        let indent = mark.column.checked_sub(1)?;
        let line = self.0.get(first)?.trim_end();
        let (before, rest) = line.split_at_checked(indent)?;
        if !before.chars().all(|c| c == ' ' || c == '-')
            || !rest
                .trim_start_matches(['"', '\''])
                .starts_with(key.text()?)
        {
            return None;
        }
        let (head, rest) = line.split_at(indent + rest.find(':')? + 1);
        let value = rest
            .split_once(" #")
            .map_or(rest, |(value, _)| value)
            .trim_end();
        // A list may stand in its key's column.
        let lines = first..self.end(first, |line| {
            indent_of(line) > indent || indent_of(line) == indent && is_item(line)
        });
        Some(Entry {
            lines,
            indent,
            head,
            value: value.trim_start(),
            comment: &rest[value.len()..],
        })
    }

    /// The lines of each item of the list that is the entry's value.
    pub fn items(&self, entry: &Entry<'_>) -> Vec<Range<usize>> {
        // An entry that is yet to be written has no first line.
        let below = (entry.lines.start + 1).min(entry.lines.end)..entry.lines.end;
        let Some(indent) = self.0[below.clone()]
            .iter()
            .find(|line| is_code(line))
            .map(|line| indent_of(line))
        else {
            return Vec::new();
        };
        let starts =
            below.filter(|number| indent_of(self.0[*number]) == indent && is_item(self.0[*number]));
        starts
            .map(|start| start..self.end(start, |line| indent_of(line) > indent))
            .collect()
    }

    /// The lines of the text under the entry's `|`, and their indentation. A comment to the left of them is not one.
    pub fn literal(&self, entry: &Entry<'_>) -> (Range<usize>, Option<usize>) {
        let start = entry.lines.start + 1;
        let filled = (start..entry.lines.end).filter(|number| !self.0[*number].trim().is_empty());
        let indent = filled
            .clone()
            .next()
            .map(|number| indent_of(self.0[number]));
        let last = filled
            .take_while(|number| Some(indent_of(self.0[*number])) >= indent)
            .last();
        (start..last.map_or(start, |last| last + 1), indent)
    }

    pub fn indent_at(&self, number: usize) -> usize {
        indent_of(self.0[number])
    }

    pub fn text(&self, range: Range<usize>) -> String {
        self.0[range].concat()
    }

    /// The whole text, with other lines in place of those in each range. They are in order.
    pub fn replacing<'w>(
        &self,
        changes: impl Iterator<Item = (&'w Range<usize>, &'w str)>,
    ) -> String {
        let mut text = String::new();
        let mut next = 0;
        for (range, with) in changes {
            text += &self.text(next..range.start.max(next));
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += with;
            next = range.end;
        }
        text + &self.text(next..self.0.len())
    }

    /// The line after the last that belongs with `first`. Blank lines and comments further left belong to what follows.
    fn end(&self, first: usize, is_inside: impl Fn(&str) -> bool) -> usize {
        let mut last = first;
        for (number, line) in self.0.iter().enumerate().skip(first + 1) {
            if is_inside(line) && !line.trim().is_empty() {
                last = number;
            } else if is_code(line) {
                break;
            }
        }
        last + 1
    }
}

fn indent_of(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn is_item(line: &str) -> bool {
    line.split_whitespace().next() == Some("-")
}
