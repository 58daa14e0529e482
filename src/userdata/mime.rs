//! Picks out of a MIME document the parts that nodeadm reads: `application/node.eks.aws`, at the top level.

use mailparse::body::Body;
use mailparse::{MailHeaderMap, ParsedMail};

use super::encoding::{MAX_BYTES, Piece};
use super::{InputError, LoadError};

const NODE_CONFIG_TYPE: &str = "application/node.eks.aws";

/// `None` if the document is not MIME.
pub fn node_config_parts(whole: &Piece<Vec<u8>>) -> Result<Option<Vec<Piece<String>>>, LoadError> {
    let document = whole.content.trim_ascii_start();
    if !is_multipart(document) {
        return Ok(None);
    }
    let mail = mailparse::parse_mail(document).map_err(|cause| whole.error(InputError::Mime(cause), None))?;
    if mail.subparts.is_empty() {
        return Err(whole.error(InputError::NoParts, None));
    }
    let line_ends: Vec<_> =
        (0..).zip(&whole.content).filter(|(_, byte)| **byte == b'\n').map(|(offset, _)| offset).collect();
    let (mut parts, mut total) = (Vec::new(), 0);
    for (index, part) in mail.subparts.iter().enumerate().filter(|(_, part)| part.ctype.mimetype == NODE_CONFIG_TYPE) {
        let body = body(whole, part, index + 1, &line_ends)?;
        total += body.content.len();
        if total > MAX_BYTES {
            return Err(whole.error(InputError::TooLarge, None));
        }
        if body.mentions_prejoin() {
            parts.push(body.into_text()?);
        }
    }
    Ok(Some(parts))
}

fn is_multipart(document: &[u8]) -> bool {
    let content_type =
        mailparse::parse_headers(document).ok().and_then(|(headers, _)| headers.get_first_value("Content-Type"));
    content_type.is_some_and(|value| mailparse::parse_content_type(&value).mimetype.starts_with("multipart/"))
}

fn body(
    whole: &Piece<Vec<u8>>,
    part: &ParsedMail<'_>,
    number: usize,
    line_ends: &[usize],
) -> Result<Piece<Vec<u8>>, LoadError> {
    let decoded_name = || format!("{} (part {number}, decoded)", whole.file.trim_end_matches(" (decoded)"));
    let in_place = |raw: &[u8]| {
        let offset = raw.as_ptr().addr().saturating_sub(whole.content.as_ptr().addr());
        Piece {
            file: whole.file.clone(),
            lines_before: line_ends.partition_point(|end| *end < offset),
            content: raw.to_vec(),
        }
    };
    let piece = match part.get_body_encoded() {
        Body::SevenBit(body) | Body::EightBit(body) => in_place(body.get_raw()),
        Body::Binary(body) => in_place(body.get_raw()),
        // nodeadm goes by the content and not by this header, as `unwrapped` does.
        Body::Base64(body) => in_place(body.get_raw()),
        Body::QuotedPrintable(body) => {
            let content = body.get_decoded().map_err(|cause| whole.error(InputError::Mime(cause), None))?;
            Piece { file: decoded_name(), lines_before: 0, content }
        }
    };
    piece.unwrapped(decoded_name)
}
