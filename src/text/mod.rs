//! Users' text: decoding it, finding places in it, and keeping its secrets.

pub mod redact;

/// The most input that is read, before and after decompression. EC2 allows user data 16 KiB.
pub const MAX_BYTES: usize = 1 << 20;
