//! Splits MIME as nodeadm does, with Go's `net/mail` and `mime/multipart`.
//!
//! MIME libraries silently put up with what Go refuses. This records each refusal as a fault, for `lint`,
//! and reads on where the meaning is plain, so that the gate still finds its config.

mod boundary;
mod fault;
mod header;
mod media_type;

use std::ops::Range;

use self::MimeFaultKind::{Boundary, ContentType, Header, Start};
use self::boundary::Framing;
pub use self::fault::{MimeFault, MimeFaultKind};
use self::header::Headers;
pub use self::media_type::{MediaType, NODE_CONFIG};
use super::encoding::decode_base64;
use crate::text::{BOM, SourceBytes, lines};

const TOP_HEADER: &str = r#"`Content-Type: multipart/mixed; boundary="…"`"#;

#[derive(Debug, Default)]
pub struct Multipart {
    /// As far as nodeadm gets.
    pub parts: Vec<Part>,
    /// Only where a boundary is flawed: here every line that starts as one ends a part.
    lenient: Option<Vec<Part>>,
    /// Those of the boundaries. Each part has its own.
    pub faults: Vec<MimeFault>,
}

#[derive(Debug)]
pub struct Part {
    /// From the first header to the end of the body.
    pub source: SourceBytes,
    /// Where that is in the document.
    pub range: Range<usize>,
    pub headers: Headers,
    pub media_type: MediaType,
}

/// The parts, if the top headers name a multipart, and the first fault of those headers.
pub(super) fn read(document: &SourceBytes) -> (Option<Multipart>, Option<MimeFault>) {
    let start = document.content.len() - document.content.trim_ascii_start().len();
    let (headers, media_type) = Headers::read(&document.content, start);
    let boundary = media_type.parameter("boundary");
    let offset = headers.get("Content-Type").map_or(0, |field| field.offset);
    let fault = if media_type.essence.is_empty() {
        let fix = format!("the headers must include {TOP_HEADER}, with no blank line among them");
        headers
            .lost_content_type()
            .or_else(|| Some(Header.at(0, "the top headers have no `Content-Type`", fix)))
    } else if !media_type.is_multipart() {
        let fix =
            format!("start with {TOP_HEADER} and a blank line, and give each part its own type");
        Some(ContentType.at(offset, "the first Content-Type is not multipart", fix))
    } else if boundary.as_ref().is_none_or(String::is_empty) {
        Some(Boundary.at(
            offset,
            "the Content-Type names no boundary",
            format!("write {TOP_HEADER}"),
        ))
    } else {
        None
    };
    let multipart = match boundary {
        _ if !media_type.is_multipart() => None,
        Some(boundary) => Some(Multipart::split(document, &boundary, headers.end)),
        None => Some(Multipart::default()),
    };
    (multipart, headers.fault.or(fault))
}

pub(super) fn start_fault(document: &[u8]) -> Option<MimeFault> {
    let first = lines(document).next().map_or(&[][..], |(_, line)| line);
    let (problem, fix) = match first {
        _ if first.starts_with(BOM.as_bytes()) => (
            "starts with a byte-order mark",
            "save it as UTF-8, without a BOM",
        ),
        _ if first.trim_ascii().is_empty() => (
            "starts with a blank line",
            "make the first header the first line",
        ),
        _ if first.trim_ascii().contains(&b'\r') => {
            ("has lines that end in CR alone", "end them in LF")
        }
        [b' ' | b'\t' | b'\r' | b'\x0c', ..] => (
            "is indented",
            "remove the indentation; in a Terraform heredoc, use `<<-`",
        ),
        [b'#', ..] => (
            "starts with a comment or a `#!` line",
            "make the first header the first line",
        ),
        [b'-', b'-', ..] => (
            "has no top headers",
            "start with `MIME-Version: 1.0`, a multipart Content-Type and a blank line",
        ),
        _ => return None,
    };
    Some(Start.at(0, format!("the MIME document {problem}"), fix))
}

impl Multipart {
    /// `body` is the offset after the headers.
    pub fn split(document: &SourceBytes, boundary: &str, body: usize) -> Self {
        let Framing { parts, lost, fatal } = Framing::of(&document.content, boundary, body);

        let faults: Vec<_> = fatal.into_iter().chain(lost).collect();
        let lenient = faults.first().map(|_| {
            Part::read_all(
                document,
                boundary::lenient_parts(&document.content, boundary, body),
            )
        });
        Self {
            parts: Part::read_all(document, parts),
            lenient,
            faults,
        }
    }

    pub(super) fn as_meant(&self) -> &[Part] {
        self.lenient.as_ref().unwrap_or(&self.parts)
    }
}

impl Part {
    fn read_all(document: &SourceBytes, ranges: Vec<Range<usize>>) -> Vec<Self> {
        let mut parts = Vec::new();
        for range in ranges {
            let source = document.slice(range.clone());
            let (headers, media_type) = Headers::read(&source.content, 0);
            parts.push(Self {
                source,
                range,
                headers,
                media_type,
            });
        }
        parts
    }

    /// `how` goes into the name of a body that had to be decoded.
    pub fn body(&self, how: &str, has_transfer_encoding: bool) -> SourceBytes {
        let body = self
            .source
            .slice(self.headers.end..self.source.content.len());
        let encoding = self
            .headers
            .get("Content-Transfer-Encoding")
            .filter(|_| has_transfer_encoding);
        let decoded = match encoding
            .map(|field| field.value.to_ascii_lowercase())
            .as_deref()
        {
            Some("quoted-printable") => {
                quoted_printable::decode(body.bytes(), quoted_printable::ParseMode::Robust).ok()
            }
            // nodeadm goes by the content and not by this header.
            Some("base64") if self.media_type.essence != NODE_CONFIG => {
                decode_base64(body.content.trim_ascii())
            }
            _ => None,
        };
        decoded
            .map(|bytes| body.derived(how, bytes))
            .unwrap_or(body)
    }
}
