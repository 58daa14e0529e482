//! Takes off base64 and gzip: first as nodeadm does (`configprovider/encoding.go`), and then whatever is left.

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD};
use flate2::read::MultiGzDecoder;

use super::error::MAX_LAYERS;
use super::files::read_bounded;
use super::{InputError, LoadError};
use crate::text::{Growth, MAX_BYTES, SourceBytes};

pub const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Go's `StdEncoding`.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    PAD.with_decode_allow_trailing_bits(true),
);

/// What nodeadm arrives at. It stays bytes, since a MIME document may hold binary parts.
pub struct Unwrapped {
    pub source: SourceBytes,
    pub was_base64: bool,
    was_gzip: bool,
}

impl Unwrapped {
    /// nodeadm takes off at most one layer of each kind, base64 first. `how` goes into the name of the result.
    pub fn of(wrapped: &SourceBytes, how: &str, growth: &mut Growth) -> Result<Self, LoadError> {
        let decoded = from_base64(&wrapped.content).map(|bytes| wrapped.derived(how, bytes));
        let was_base64 = decoded.is_some();
        let decoded = decoded.unwrap_or_else(|| wrapped.clone());
        let unpacked = gunzip(&decoded, how, growth)?;
        Ok(Self {
            was_base64,
            was_gzip: unpacked.is_some(),
            source: unpacked.unwrap_or(decoded),
        })
    }

    pub fn has_more_layers(&self) -> bool {
        self.source.content.starts_with(&GZIP_MAGIC) || from_base64(&self.source.content).is_some()
    }

    /// Takes off the layers that nodeadm leaves, also where an editor has saved them with a mark or with spaces.
    pub(super) fn read_on(self, how: &str, growth: &mut Growth) -> Result<SourceBytes, LoadError> {
        let mut source = self.source;
        for _ in usize::from(self.was_base64) + usize::from(self.was_gzip)..=MAX_LAYERS {
            let outer = source.unmarked();
            if let Some(unpacked) = gunzip(&outer, how, growth)? {
                source = unpacked;
            } else if let Some(decoded) = from_base64(outer.content.trim_ascii()) {
                source = outer.derived(how, decoded);
            } else {
                return Ok(source);
            }
        }
        Err(InputError::TooManyLayers.at(&source, None))
    }
}

/// Go skips line ends, and nothing else.
pub fn decode_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    BASE64
        .decode(
            bytes
                .iter()
                .copied()
                .filter(|byte| !b"\r\n".contains(byte))
                .collect::<Vec<_>>(),
        )
        .ok()
}

/// As [`decode_base64`], but a short word is not taken for base64. Nor is a config or a script: each has a `:` or a
/// `#`.
pub fn from_base64(bytes: &[u8]) -> Option<Vec<u8>> {
    const SHORTEST: usize = 10;
    decode_base64(bytes).filter(|decoded| decoded.len() >= SHORTEST)
}

/// `None` if it is not gzip.
pub fn gunzip(
    packed: &SourceBytes,
    how: &str,
    growth: &mut Growth,
) -> Result<Option<SourceBytes>, LoadError> {
    if !packed.content.starts_with(&GZIP_MAGIC) {
        return Ok(None);
    }
    if growth.is_excessive() {
        return Err(InputError::TooLarge.at(packed, None));
    }
    let read = read_bounded(MultiGzDecoder::new(packed.bytes()));
    // Damage may show only at the very end.
    growth.add(read.as_ref().map_or(MAX_BYTES, Vec::len));
    let unpacked = packed.derived(
        how,
        read.map_err(|cause| InputError::Gzip(cause).at(packed, None))?,
    );
    if unpacked.content.len() > MAX_BYTES {
        Err(InputError::TooLarge.at(&unpacked, None))
    } else {
        Ok(Some(unpacked))
    }
}
