//! Finds the parts between the boundaries, by the rules of `Reader.NextPart` in Go's `mime/multipart`.

use std::ops::Range;

use super::MimeFaultKind::{self, Boundary, LineEnds, LostPart, Unclosed};
use super::{MimeFault, NODE_CONFIG};
use crate::text::lines;
use crate::text::redact::{name, quoted};

#[derive(Debug, Default)]
pub struct Framing {
    /// Each from its first header to the end of its body.
    pub parts: Vec<Range<usize>>,
    /// What was meant for a part and is none.
    pub lost: Vec<MimeFault>,
    /// What nodeadm stops at.
    pub fatal: Option<MimeFault>,
}

#[derive(Default)]
struct Splitter<'a> {
    document: &'a [u8],
    /// The boundary with its two leading dashes.
    delimiter: String,
    /// The first delimiter's line end, which Go then demands of all.
    newline: Option<&'a [u8]>,
    /// Where the part being read starts.
    open: Option<usize>,
    is_closed: bool,
    framing: Framing,
}

impl Framing {
    pub fn of(document: &[u8], boundary: &str, body: usize) -> Self {
        let mut splitter = Splitter {
            document,
            delimiter: format!("--{boundary}"),
            ..Splitter::default()
        };
        let fatal = splitter.split(body).err();
        Self {
            fatal,
            ..splitter.framing
        }
    }
}

/// The parts by RFC 2046's laxer rule, under which a boundary need only start its line. The last may be left open.
pub fn lenient_parts(document: &[u8], boundary: &str, body: usize) -> Vec<Range<usize>> {
    let delimiter = format!("--{boundary}");
    let mut parts = Vec::new();
    let mut open = None;
    for (offset, line) in lines(&document[body..]) {
        let Some(rest) = line.strip_prefix(delimiter.as_bytes()) else {
            continue;
        };
        if let Some(start) = open.take() {
            let part = &document[start..body + offset];
            let part = part
                .strip_suffix(b"\r\n")
                .or(part.strip_suffix(b"\n"))
                .unwrap_or(part);
            parts.push(start..start + part.len());
            if rest.starts_with(b"--") {
                break;
            }
        }
        if line.ends_with(b"\n") {
            open = Some(body + offset + line.len());
        }
    }
    parts.extend(open.map(|start| start..document.len()));
    parts
}

impl<'a> Splitter<'a> {
    fn split(&mut self, body: usize) -> Result<(), MimeFault> {
        for (offset, line) in lines(&self.document[body..]) {
            self.take(body + offset, line)?;
        }
        self.finish(body)
    }

    fn take(&mut self, offset: usize, line: &'a [u8]) -> Result<(), MimeFault> {
        let Some((closes, end)) = self.as_delimiter(line).filter(|_| !self.is_closed) else {
            self.look_for_lost_part(offset, line);
            return Ok(());
        };
        if !matches!(end, b"\n" | b"\r\n" | b"") {
            let fault = self.fault(
                Boundary,
                offset,
                "there is more on this line than the boundary",
                "remove the rest",
            );
            return if self.open.is_some() {
                Err(fault)
            } else {
                Ok(())
            };
        }
        let newline = *self.newline.get_or_insert(end);
        let fix = "end all lines of the framing alike, as `dos2unix` does";
        if !end.is_empty() && end != newline {
            return Err(self.fault(
                LineEnds,
                offset,
                "this boundary and the first differ in CRLF and LF",
                fix,
            ));
        }
        if let Some(start) = self.open.take() {
            let Some(before) = self.document[..offset].strip_suffix(newline) else {
                let message = "the boundaries end in CRLF but the line before this one in LF, so nodeadm misses it";
                return Err(self.fault(LineEnds, offset, message, fix));
            };
            if start == offset {
                return Err(self.fault(
                    Boundary,
                    offset,
                    "two boundaries follow each other",
                    "remove the first",
                ));
            }
            self.framing.parts.push(start..before.len().max(start));
        }
        self.is_closed = closes;
        if !closes {
            self.open = Some(offset + line.len());
        }
        Ok(())
    }

    /// Whether `line` is the closing delimiter, and what follows the delimiter and its padding.
    fn as_delimiter(&self, line: &'a [u8]) -> Option<(bool, &'a [u8])> {
        let rest = line.strip_prefix(self.delimiter.as_bytes())?;
        let closing = rest.strip_prefix(b"--");
        if closing.is_none() && !rest.first().is_none_or(u8::is_ascii_whitespace) {
            return None;
        }
        let rest = closing.unwrap_or(rest);
        Some((
            closing.is_some(),
            &rest[rest.iter().take_while(|byte| b" \t".contains(byte)).count()..],
        ))
    }

    fn look_for_lost_part(&mut self, offset: usize, line: &[u8]) {
        let line_text = String::from_utf8_lossy(line.trim_ascii());
        let (start, message, fix) = if self.open.is_some() {
            let is_near = line_text.starts_with('-')
                && line_text.len().abs_diff(self.delimiter.len()) <= 2
                && self.delimiter.len() <= 72
                && strsim::levenshtein(&line_text.to_lowercase(), &self.delimiter.to_lowercase())
                    <= 2;
            if !is_near {
                return;
            }
            (
                offset + line.len(),
                "this is not quite the boundary",
                "copy the first boundary line here, unindented",
            )
        } else if self.is_closed {
            (
                offset,
                "this part comes after the closing boundary",
                "end only the last boundary in `--`",
            )
        } else {
            (
                offset,
                "this part comes before the first boundary",
                "put a boundary line before it",
            )
        };
        let Some((_, header)) = lines(&self.document[start..]).next() else {
            return;
        };
        let header = String::from_utf8_lossy(header.trim_ascii()).to_ascii_lowercase();
        if header.starts_with(if self.open.is_some() {
            "content-t"
        } else {
            "content-type:"
        }) {
            self.framing.lost.push(
                LostPart {
                    is_node_config: header.contains(NODE_CONFIG),
                }
                .at(offset, message, fix),
            );
        }
    }

    fn finish(&mut self, body: usize) -> Result<(), MimeFault> {
        let delimiter = quoted(&self.delimiter);
        match self.open {
            _ if self.is_closed => Ok(()),
            // Go takes the end of the input, in place of a part's headers, for the end of the parts.
            Some(start) if start == self.document.len() && self.document.ends_with(b"\n") => Ok(()),
            Some(start) => {
                self.framing.parts.push(start..self.document.len());
                let last = self
                    .document
                    .trim_ascii_end()
                    .iter()
                    .rposition(|byte| *byte == b'\n')
                    .map_or(0, |end| end + 1);
                let fix = format!(
                    "end with the line {}",
                    quoted(&format!("{}--", self.delimiter))
                );
                Err(Unclosed.at(last, "the MIME document has no closing boundary", fix))
            }
            None => {
                self.framing.lost.clear();
                let tried = lines(&self.document[body..])
                    .find(|(_, line)| line.trim_ascii_start().starts_with(b"--"));
                let message =
                    format!("no line is the boundary {delimiter} that the Content-Type names");
                let fix = "start each part with two dashes and then the boundary, unindented";
                Err(Boundary.at(tried.map_or(0, |(offset, _)| body + offset), message, fix))
            }
        }
    }

    fn fault(&self, kind: MimeFaultKind, offset: usize, message: &str, fix: &str) -> MimeFault {
        kind.at(offset, message, fix).showing(name(&self.delimiter))
    }
}
