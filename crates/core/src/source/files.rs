//! Where a node keeps a config, and reading no more than the limit.

use std::io::Read;

use crate::text::MAX_BYTES;

pub const CONFIG_FILE: &str = "/etc/prejoin/config.yaml";
pub const SAVED_USER_DATA: &str = "/var/lib/cloud/instance/user-data.txt";

pub fn read_bounded(reader: impl Read) -> std::io::Result<Vec<u8>> {
    read_up_to(reader, MAX_BYTES)
}

pub fn read_up_to(reader: impl Read, limit: usize) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
