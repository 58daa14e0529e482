//! The base64 and gzip that nodeadm takes off: at most one of each, in that order (`configprovider/encoding.go`).

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use flate2::read::MultiGzDecoder;

use super::findings::Findings;
use super::rules::ENCODING;
use super::source_text::SourceText;
use crate::userdata::{GZIP_MAGIC, MAX_BYTES, read_bounded};

/// Go's `StdEncoding`.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

pub struct Unwrapped {
    pub passage: SourceText<Vec<u8>>,
    pub was_base64: bool,
}

/// `None`, after a finding, if nodeadm would not arrive at text.
pub fn unwrap(passage: &SourceText<Vec<u8>>, how: &str, findings: &mut Findings<'_>) -> Option<Unwrapped> {
    let decoded = from_base64(&passage.content).map(|bytes| passage.derived(how, bytes));
    let was_base64 = decoded.is_some();
    let mut inner = decoded.unwrap_or_else(|| passage.clone());
    let mut refuse = |message: &str, fix: &str| {
        findings.add(&ENCODING, passage.at_offset(0), message, fix);
        None
    };
    if is_gzip(&inner.content) {
        let Some(bytes) = gunzip(&inner.content) else {
            let fix = "compress it again, and keep the result from being handled as text";
            return refuse("the gzip data is damaged, or unpacks to more than 1 MiB", fix);
        };
        inner = passage.derived(how, bytes);
    }
    if is_gzip(&inner.content) || from_base64(&inner.content).is_some() {
        return refuse("this has more layers of base64 and gzip than nodeadm takes off", "encode it once");
    }
    Some(Unwrapped { passage: inner, was_base64 })
}

/// Go skips line ends, and nothing else.
pub fn decode_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    BASE64.decode(bytes.iter().copied().filter(|byte| !b"\r\n".contains(byte)).collect::<Vec<_>>()).ok()
}

/// As [`decode_base64`], but a single short word is not taken for base64.
pub fn from_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    const SHORTEST: usize = 10;
    decode_base64(bytes).filter(|decoded| decoded.len() >= SHORTEST)
}

pub fn is_gzip(bytes: &[u8]) -> bool {
    bytes.starts_with(&GZIP_MAGIC)
}

pub fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    read_bounded(MultiGzDecoder::new(bytes)).ok().filter(|bytes| bytes.len() <= MAX_BYTES)
}
