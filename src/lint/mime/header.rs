//! Header blocks and media types, as strictly as Go's `net/textproto` and `mime` read them.

use super::MimeFault;
use crate::finding::nearest;
use crate::lint::rules::{MIME_BLANK_LINE, MIME_CONTENT_TYPE, MIME_HEADER};
use crate::lint::source_text::lines;
use crate::text::redact::{name, quoted};

const CONTENT_TYPE: &str = "Content-Type";

#[derive(Debug, Default)]
pub struct Headers {
    fields: Vec<Field>,
    /// Where the body starts.
    pub end: usize,
}

#[derive(Debug)]
pub struct Field {
    name: String,
    pub value: String,
    pub offset: usize,
}

#[derive(Debug, Default)]
pub struct MediaType {
    /// In lower case.
    pub essence: String,
    parameters: Vec<(String, String)>,
}

impl Headers {
    /// Reads from `start` up to the blank line.
    pub fn read(document: &[u8], start: usize) -> Result<Self, MimeFault> {
        let mut fields: Vec<Field> = Vec::new();
        for (offset, raw) in lines(&document[start..]) {
            let offset = start + offset;
            let line = String::from_utf8_lossy(raw);
            let line = line.trim_end_matches('\n').trim_end_matches('\r');
            if line.is_empty() {
                return Ok(Self { fields, end: offset + raw.len() });
            }
            if !line.starts_with([' ', '\t']) {
                fields.push(Field::parse(line, offset)?);
            } else if let Some(field) = fields.last_mut() {
                field.value.extend([" ", line.trim()]);
            } else {
                return Err(MimeFault::new(
                    &MIME_HEADER,
                    offset,
                    "the first header is indented",
                    "remove the indentation",
                ));
            }
        }
        Ok(Self { fields, end: document.len() })
    }

    /// Of two headers with one name, both readers take the first.
    pub fn get(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name.eq_ignore_ascii_case(name))
    }

    pub fn media_type(&self) -> Result<Option<MediaType>, MimeFault> {
        let Some(field) = self.get(CONTENT_TYPE).filter(|field| !field.value.is_empty()) else { return Ok(None) };
        MediaType::parse(&field.value).map(Some).map_err(|(problem, fix)| {
            MimeFault::new(&MIME_CONTENT_TYPE, field.offset, format!("the Content-Type {problem}"), fix)
        })
    }

    /// The slip by which these headers have no `Content-Type`, if one shows.
    pub fn lost_content_type(&self) -> Option<MimeFault> {
        self.fields.iter().find_map(|Field { name: given, value, offset }| {
            if !given.eq_ignore_ascii_case(CONTENT_TYPE) && nearest(given, [CONTENT_TYPE]).is_some() {
                let message = format!("the header is {}, so there is no `{CONTENT_TYPE}`", quoted(given));
                Some(MimeFault::new(&MIME_HEADER, *offset, message, "write `Content-Type`").showing(name(given)))
            } else if value.to_ascii_lowercase().contains("content-type:") {
                let message = "`Content-Type` does not start a line, so it is read as more of the header before it";
                Some(
                    MimeFault::new(&MIME_HEADER, *offset, message, "put it on its own line, with no indentation")
                        .showing(CONTENT_TYPE),
                )
            } else {
                None
            }
        })
    }
}

impl Field {
    fn parse(line: &str, offset: usize) -> Result<Self, MimeFault> {
        let starts_body = line.starts_with("--") || line.starts_with("#!") || line.starts_with("apiVersion:");
        match line.split_once(':') {
            Some((name, value)) if !starts_body && !name.is_empty() && name.chars().all(is_token) => {
                Ok(Self { name: name.to_owned(), value: value.trim().to_owned(), offset })
            }
            _ if ["content", "mime", "boundary", "charset"]
                .iter()
                .any(|word| line.to_ascii_lowercase().starts_with(word)) =>
            {
                let fix = "write it as `Name: value`; a header that goes on in a second line must be indented there";
                Err(MimeFault::new(&MIME_HEADER, offset, "this is not a valid header", fix))
            }
            _ => {
                let message = "there is no blank line between the headers and this line";
                let shown = ["---", "--", "#!"].into_iter().find(|start| line.starts_with(start)).unwrap_or_default();
                Err(MimeFault::new(
                    &MIME_BLANK_LINE,
                    offset,
                    message,
                    "put an empty line before it, with no spaces in it",
                )
                .showing(shown))
            }
        }
    }
}

impl MediaType {
    /// Follows `mime.ParseMediaType`. An error is what is wrong, and its fix.
    pub fn parse(value: &str) -> Result<Self, (&'static str, &'static str)> {
        let (essence, mut rest) = value.split_at(value.find(';').unwrap_or(value.len()));
        let essence = essence.trim().to_ascii_lowercase();
        if !essence.splitn(2, '/').all(|half| !half.is_empty() && half.chars().all(is_token)) {
            return Err((
                "is malformed",
                "write it as `type/subtype`, without quotes, and with `;` before each parameter",
            ));
        }
        let mut media_type = Self { essence, parameters: Vec::new() };
        while !matches!(rest.trim(), "" | ";") {
            let fix = r#"write each as `; name="value"`, in straight quotes: `boundary="//"`, not `boundary=//`"#;
            let (name, value) = take_parameter(&mut rest).ok_or(("has a malformed parameter", fix))?;
            match media_type.parameter(&name) {
                Some(earlier) if earlier != value => return Err(("has a parameter twice", "keep one of the two")),
                _ => media_type.parameters.push((name, value)),
            }
        }
        Ok(media_type)
    }

    pub fn parameter(&self, wanted: &str) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn is_multipart(&self) -> bool {
        self.essence.starts_with("multipart/")
    }
}

fn take_parameter(rest: &mut &str) -> Option<(String, String)> {
    *rest = rest.trim_start().strip_prefix(';')?.trim_start();
    let name = take_token(rest)?.to_ascii_lowercase();
    *rest = rest.trim_start().strip_prefix('=')?.trim_start();
    let Some(quoted) = rest.strip_prefix('"') else { return Some((name, take_token(rest)?.to_owned())) };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    loop {
        match characters.next()? {
            '"' => break,
            '\\' if characters.as_str().starts_with(is_special) => value.push(characters.next()?),
            c => value.push(c),
        }
    }
    *rest = characters.as_str();
    Some((name, value))
}

fn take_token<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let token;
    (token, *rest) = rest.split_at(rest.find(|c| !is_token(c)).unwrap_or(rest.len()));
    (!token.is_empty()).then_some(token)
}

fn is_token(c: char) -> bool {
    c.is_ascii_graphic() && !is_special(c)
}

/// RFC 2045's `tspecials`.
fn is_special(c: char) -> bool {
    r#"()<>@,;:\"/[]?="#.contains(c)
}
