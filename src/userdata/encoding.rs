//! Takes off base64, gzip, byte-order marks and UTF-16, and keeps track of where the text came from.

use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::read::MultiGzDecoder;

use super::{InputError, LoadError};
use crate::finding::Mark;

pub use crate::text::MAX_BYTES;

pub const MAX_LAYERS: usize = 4;

pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Bytes or text, and the place that they have in the user's file.
#[derive(Clone, Debug)]
pub struct Piece<T> {
    /// Names the decoded form where the file's own lines cannot be counted.
    pub file: String,
    pub lines_before: usize,
    pub content: T,
}

pub fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn unwrap(file: &str, content: Vec<u8>) -> Result<Piece<Vec<u8>>, LoadError> {
    Piece { file: file.to_owned(), lines_before: 0, content }.unwrapped(|| format!("{file} (decoded)"))
}

impl<T> Piece<T> {
    pub fn in_file(&self, mark: Mark) -> Mark {
        Mark { line: mark.line + self.lines_before, ..mark }
    }

    pub fn error(&self, error: impl Into<InputError>, mark: Option<Mark>) -> LoadError {
        LoadError::Input { file: self.file.clone(), mark: mark.map(|mark| self.in_file(mark)), error: error.into() }
    }
}

impl<T: AsRef<[u8]>> Piece<T> {
    /// What does not is none of prejoin's business, even if it is broken.
    pub fn mentions_prejoin(&self) -> bool {
        self.content.as_ref().windows(7).any(|window| window == b"prejoin")
    }
}

impl Piece<Vec<u8>> {
    /// Takes off every layer. The result stays bytes, since a MIME document may hold binary parts.
    pub fn unwrapped(mut self, decoded_name: impl Fn() -> String) -> Result<Self, LoadError> {
        for _ in 0..=MAX_LAYERS {
            if self.content.len() > MAX_BYTES {
                return Err(self.error(InputError::TooLarge, None));
            }
            self.content = to_utf8(self.content);
            let content = if self.content.starts_with(&GZIP_MAGIC) {
                read_bounded(MultiGzDecoder::new(&self.content[..]))
                    .map_err(|cause| self.error(InputError::Gzip(cause), None))?
            } else if let Some(decoded) = from_base64(&self.content) {
                decoded
            } else {
                return Ok(self);
            };
            self = Self { file: decoded_name(), lines_before: 0, content };
        }
        Err(self.error(InputError::TooManyLayers, None))
    }

    pub fn into_text(self) -> Result<Piece<String>, LoadError> {
        let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace() && *byte != 0x1b;
        if self.content.iter().any(is_binary) {
            return Err(self.error(InputError::Binary, None));
        }
        // Where a file is not UTF-8 it is most likely Windows-1252, with an accent in a comment.
        let text = String::from_utf8(self.content).unwrap_or_else(|error| {
            encoding_rs::WINDOWS_1252.decode_without_bom_handling(error.as_bytes()).0.into_owned()
        });
        let content = text.replace("\r\n", "\n").replace('\r', "\n");
        Ok(Piece { file: self.file, lines_before: self.lines_before, content })
    }
}

pub fn to_utf8(bytes: Vec<u8>) -> Vec<u8> {
    // Without a mark, UTF-16 shows in the zero halves of its first characters, which are ASCII.
    let unmarked = match bytes[..] {
        [1..=0x7f, 0, 1..=0x7f, 0, ..] => Some((encoding_rs::UTF_16LE, 0)),
        [0, 1..=0x7f, 0, 1..=0x7f, ..] => Some((encoding_rs::UTF_16BE, 0)),
        _ => None,
    };
    match encoding_rs::Encoding::for_bom(&bytes).or(unmarked) {
        Some((encoding, mark)) if encoding == encoding_rs::UTF_8 => bytes[mark..].to_vec(),
        Some((encoding, mark)) => encoding.decode_without_bom_handling(&bytes[mark..]).0.into_owned().into_bytes(),
        None => bytes,
    }
}

/// No config, script or MIME document is also valid base64: each has a `:`, a `#` or a `{`.
fn from_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    const SHORTEST: usize = 16;
    let unwrapped: Vec<u8> = bytes.trim_ascii().iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect();
    BASE64_STANDARD.decode(&unwrapped).ok().filter(|_| unwrapped.len() >= SHORTEST)
}
