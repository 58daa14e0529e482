//! A block of headers, and the first thing in it that Go's `net/textproto` refuses.

use super::MimeFaultKind::{BlankLine, ContentType, Header};
use super::media_type::is_token;
use super::{MediaType, MimeFault};
use crate::finding::nearest;
use crate::text::redact::{name, quoted};
use crate::text::{lines, starts_with_any};

const CONTENT_TYPE: &str = "Content-Type";

#[derive(Debug)]
pub struct Headers {
    fields: Vec<HeaderField>,
    /// Where the body starts.
    pub end: usize,
    pub fault: Option<MimeFault>,
}

#[derive(Debug)]
pub struct HeaderField {
    name: String,
    pub value: String,
    pub offset: usize,
}

impl Headers {
    /// Reads from `start` up to the blank line.
    pub fn read(document: &[u8], start: usize) -> (Self, MediaType) {
        let mut headers = Self {
            fields: Vec::new(),
            end: document.len(),
            fault: None,
        };
        for (offset, raw) in lines(&document[start..]) {
            let offset = start + offset;
            let line = String::from_utf8_lossy(raw);
            let line = line.trim_end_matches('\n').trim_end_matches('\r');
            if line.is_empty() {
                headers.end = offset + raw.len();
                break;
            } else if let Some(field) = headers
                .fields
                .last_mut()
                .filter(|_| line.starts_with([' ', '\t']))
            {
                field.value.extend([" ", line.trim()]);
            } else {
                headers.fault = headers.fault.or_else(|| fault_of(line, offset));
                let (name, value) = line.split_once(':').unwrap_or((line, ""));
                headers.fields.push(HeaderField {
                    name: name.to_owned(),
                    value: value.trim().to_owned(),
                    offset,
                });
            }
        }

        let Some(field) = headers
            .get(CONTENT_TYPE)
            .filter(|field| !field.value.is_empty())
        else {
            return (headers, MediaType::default());
        };
        let media_type = MediaType::parse(&field.value);
        if let Some((problem, fix)) = media_type.problem {
            let fault = ContentType.at(field.offset, format!("the Content-Type {problem}"), fix);
            headers.fault.get_or_insert(fault);
        }
        (headers, media_type)
    }

    /// Of two headers with one name, both nodeadm and cloud-init take the first.
    pub fn get(&self, name: &str) -> Option<&HeaderField> {
        self.fields
            .iter()
            .find(|field| field.name.eq_ignore_ascii_case(name))
    }

    /// The slip by which these headers have no `Content-Type`, if one shows.
    pub fn lost_content_type(&self) -> Option<MimeFault> {
        self.fields.iter().find_map(|HeaderField { name: given, value, offset }| {
            if !given.eq_ignore_ascii_case(CONTENT_TYPE) && nearest(given, [CONTENT_TYPE]).is_some() {
                let message = format!("the header is {}, so there is no `{CONTENT_TYPE}`", quoted(given));
                Some(Header.at(*offset, message, "write `Content-Type`").showing(name(given)))
            } else if value.to_ascii_lowercase().contains("content-type:") {
                let message = "`Content-Type` does not start a line, so it is read as more of the header before it";
                Some(Header.at(*offset, message, "put it on its own line, with no indentation").showing(CONTENT_TYPE))
            } else {
                None
            }
        })
    }
}

/// Of a line that does not go on with an earlier header.
fn fault_of(line: &str, offset: usize) -> Option<MimeFault> {
    let starts_body = starts_with_any(line, &["--", "#!", "apiVersion:"]);
    let lower = line.to_ascii_lowercase();
    if !starts_body && line.split_once(':').is_some_and(|(name, _)| is_token(name)) {
        None
    } else if line.starts_with([' ', '\t']) {
        Some(Header.at(
            offset,
            "the first header is indented",
            "remove the indentation",
        ))
    } else if starts_with_any(&lower, &["content", "mime", "boundary", "charset"]) {
        let fix = "write it as `Name: value`; a header that goes on in a second line must be indented there";
        Some(Header.at(offset, "this is not a valid header", fix))
    } else {
        let message = "there is no blank line between the headers and this line";
        let shown = ["---", "--", "#!"]
            .into_iter()
            .find(|start| line.starts_with(start))
            .unwrap_or_default();
        Some(
            BlankLine
                .at(
                    offset,
                    message,
                    "put an empty line before it, with no spaces in it",
                )
                .showing(shown),
        )
    }
}
