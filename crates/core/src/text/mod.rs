//! Users' text: decoding it, finding places in it, and keeping its secrets.

pub mod redact;
mod source;

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

pub use self::source::{Site, SourceText, lines};

/// The most input that is read, before and after decompression. EC2 allows user data 16 KiB.
pub const MAX_BYTES: usize = 1 << 20;
pub const BOM: &[u8] = "\u{feff}".as_bytes();

/// How much one input has grown, through gzip and YAML's aliases. A limit on each piece would not bound their sum.
#[derive(Debug, Default)]
pub struct Growth(usize);

impl Growth {
    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }

    pub fn is_excessive(&self) -> bool {
        self.0 > 16 * MAX_BYTES
    }
}

/// The one way from a user's bytes to text. A byte-order mark stays, since it is a fault in a script.
fn decode(bytes: &[u8]) -> (Cow<'_, str>, &'static Encoding) {
    let encoding = match bytes {
        // Without a mark, UTF-16 shows in the zero halves of its first characters, which are ASCII.
        [0xff, 0xfe, ..] | [1..=0x7f, 0, 1..=0x7f, 0, ..] => UTF_16LE,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, 1..=0x7f, ..] => UTF_16BE,
        _ if str::from_utf8(bytes).is_ok() => UTF_8,
        _ => WINDOWS_1252,
    };
    (encoding.decode_without_bom_handling(bytes).0, encoding)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().concat()
}

pub fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}
