//! Splits MIME as nodeadm does, with Go's `net/mail` and `mime/multipart`.
//!
//! MIME libraries, cloud-init's among them, mend what Go refuses. Those refusals are the point here.

mod boundary;
mod header;

use self::boundary::Framing;
pub use self::header::{Headers, MediaType};
use super::findings::{Added, Findings};
use super::rules::{MIME_BOUNDARY, MIME_CONTENT_TYPE, MIME_HEADER, MIME_START};
use super::source_text::{SourceText, lines};
use crate::finding::DiagnosticRule;

const BOM: &str = "\u{feff}";
const TOP_HEADER: &str = r#"`Content-Type: multipart/mixed; boundary="…"`"#;

#[derive(Debug, Default)]
pub struct Multipart {
    pub parts: Vec<Part>,
    /// False if a fault kept some of the document from being read.
    pub is_whole: bool,
}

#[derive(Debug)]
pub struct Part {
    /// From the first header to the end of the body.
    pub passage: SourceText<Vec<u8>>,
    pub headers: Headers,
    pub media_type: MediaType,
}

/// A flaw in the framing.
#[derive(Debug)]
pub struct MimeFault {
    rule: &'static DiagnosticRule,
    offset: usize,
    shown: String,
    pub message: String,
    pub fix: String,
}

/// Whether the author meant `bytes` to be MIME.
pub fn looks_like(bytes: &[u8]) -> bool {
    let content = lines(bytes).map(|(_, line)| String::from_utf8_lossy(line).to_ascii_lowercase());
    let mut content = content.filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let is_top_header = |line: &str| {
        line.trim_start().starts_with("mime-version") || line.contains("multipart/") && line.contains("boundary")
    };
    let Some(first) = content.next() else { return false };
    let is_script = bytes.trim_ascii_start().starts_with(b"#!") || bytes.starts_with(b"#cloud-");
    if is_script {
        // A script may well write or send MIME further down.
        return first.starts_with("mime-version") || first.starts_with("content-type:");
    }
    // A NodeConfig may hold such a line too, but only indented.
    let is_header =
        |line: &str| line.starts_with("content-type:") || !line.starts_with([' ', '\t']) && is_top_header(line);
    is_top_header(&first) && !first.starts_with('{')
        || first.trim_start().starts_with("content-type:")
        || content.any(|line| is_header(&line))
}

pub fn read(document: &SourceText<Vec<u8>>, findings: &mut Findings<'_>) -> Multipart {
    match read_top(&document.content) {
        Ok((boundary, body)) => read_parts(document, &boundary, body, findings),
        Err(fault) => {
            fault.report(document, findings);
            Multipart::default()
        }
    }
}

/// The boundary, and the offset of the body.
fn read_top(document: &[u8]) -> Result<(String, usize), MimeFault> {
    check_start(document)?;
    let headers = Headers::read(document, 0)?;
    let Some(media_type) = headers.media_type()? else {
        let fix = format!("the headers must include {TOP_HEADER}, with no blank line among them");
        let missing = || MimeFault::new(&MIME_HEADER, 0, "the top headers have no `Content-Type`", fix);
        return Err(headers.lost_content_type().unwrap_or_else(missing));
    };
    let offset = headers.get("Content-Type").map_or(0, |field| field.offset);
    if !media_type.is_multipart() {
        let fix = format!("start with {TOP_HEADER} and a blank line, and give each part its own type");
        return Err(MimeFault::new(&MIME_CONTENT_TYPE, offset, "the first Content-Type is not multipart", fix));
    }
    match media_type.parameter("boundary") {
        Some(boundary) if !boundary.is_empty() => Ok((boundary.to_owned(), headers.end)),
        _ => Err(MimeFault::new(
            &MIME_BOUNDARY,
            offset,
            "the Content-Type names no boundary",
            format!("write {TOP_HEADER}"),
        )),
    }
}

fn check_start(document: &[u8]) -> Result<(), MimeFault> {
    let first = lines(document).next().map_or(&[][..], |(_, line)| line);
    let (problem, fix) = match first {
        _ if first.starts_with(BOM.as_bytes()) => ("starts with a byte-order mark", "save it as UTF-8, without a BOM"),
        _ if first.trim_ascii().is_empty() => ("starts with a blank line", "make the first header the first line"),
        _ if first.trim_ascii().contains(&b'\r') => ("has lines that end in CR alone", "end them in LF"),
        [b' ' | b'\t', ..] => ("is indented", "remove the indentation; in a Terraform heredoc, use `<<-`"),
        [b'#', ..] => ("starts with a comment or a `#!` line", "make the first header the first line"),
        [b'-', b'-', ..] => {
            ("has no top headers", "start with `MIME-Version: 1.0`, a multipart Content-Type and a blank line")
        }
        _ => return Ok(()),
    };
    Err(MimeFault::new(&MIME_START, 0, format!("the MIME document {problem}"), fix))
}

pub fn read_parts(
    document: &SourceText<Vec<u8>>,
    boundary: &str,
    body: usize,
    findings: &mut Findings<'_>,
) -> Multipart {
    let Framing { parts: ranges, lost, fatal } = Framing::of(&document.content, boundary, body);
    let mut multipart = Multipart { parts: Vec::new(), is_whole: fatal.is_none() };
    for range in ranges {
        let passage = document.slice(range);
        let read = Headers::read(&passage.content, 0).and_then(|headers| Ok((headers.media_type()?, headers)));
        match read {
            Ok((media_type, headers)) => {
                multipart.parts.push(Part { passage, headers, media_type: media_type.unwrap_or_default() });
            }
            Err(fault) => {
                fault.report(&passage, findings);
                multipart.is_whole = false;
            }
        }
    }
    if let Some(fault) = fatal {
        fault.report(document, findings);
    }
    for (fault, is_node_config) in lost {
        let added = fault.report(document, findings);
        if is_node_config {
            added.hiding_a_node_config();
        }
    }
    multipart
}

impl MimeFault {
    fn new(rule: &'static DiagnosticRule, offset: usize, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { rule, offset, shown: String::new(), message: message.into(), fix: fix.into() }
    }

    fn showing(self, shown: &str) -> Self {
        Self { shown: shown.to_owned(), ..self }
    }

    fn report<'a>(&self, passage: &SourceText<Vec<u8>>, findings: &'a mut Findings<'_>) -> Added<'a> {
        findings.add(self.rule, passage.at_offset(self.offset).showing(&self.shown), &self.message, &self.fix)
    }
}
