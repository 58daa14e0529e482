//! Pins an MTU in networkd, which otherwise sets its own whenever it configures a link.
//!
//! A drop-in counts only for the one `.network` file that governs the link, and which that is varies by AMI.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use prejoin_core::file::{remove_file, replace_file};
use prejoin_core::finding::Result;

use super::systemd::owns_run;

/// What `networkctl` itself reads. Reading it directly needs no process and no bus, and it can be watched.
pub const LINK_STATES: &str = "/run/systemd/netif/links";
const DROP_IN_ROOT: &str = "/run/systemd/network";
/// Drop-ins apply in the order of their names.
const DROP_IN_NAME: &str = "zz-prejoin.conf";

#[derive(Debug, PartialEq, Eq)]
pub struct LinkState {
    pub network_file: Option<String>,
    pub is_configured: bool,
    /// networkd replaces the file at every change.
    inode: u64,
    written: SystemTime,
}

/// Whether networkd has run, and in this network namespace.
pub fn has_run() -> bool {
    Path::new(LINK_STATES).exists() && owns_run()
}

pub fn pinned_mtu(network_file: &str) -> Option<u32> {
    fs::read_to_string(drop_in(network_file))
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("MTUBytes=")?.parse().ok())
}

/// Writes or removes the drop-in.
pub fn pin_mtu(network_file: &str, mtu: Option<u32>) -> Result<()> {
    let path = drop_in(network_file);
    if let Some(mtu) = mtu {
        let content =
            format!("# Written by prejoin. `prejoin revert` removes it.\n[Link]\nMTUBytes={mtu}\n");
        replace_file(&path, content.as_bytes(), 0o644)?;
    } else if remove_file(&path)? {
        // Fails, as it should, if others have drop-ins there too.
        let _ = path.parent().map(fs::remove_dir);
    }
    Ok(())
}

fn drop_in(network_file: &str) -> PathBuf {
    Path::new(DROP_IN_ROOT)
        .join(format!("{network_file}.d"))
        .join(DROP_IN_NAME)
}

impl LinkState {
    pub fn of(index: u32) -> Option<Self> {
        let file = File::open(format!("{LINK_STATES}/{index}")).ok()?;
        let metadata = file.metadata().ok()?;
        let text = io::read_to_string(&file).ok()?;
        let values: BTreeMap<_, _> = text
            .lines()
            .filter_map(|line| line.split_once('='))
            .collect();
        let state = values.get("ADMIN_STATE").copied();
        let path = values
            .get("NETWORK_FILE")
            .filter(|_| state != Some("unmanaged"));
        Some(Self {
            network_file: path
                .and_then(|path| path.trim_matches('"').rsplit('/').next())
                .map(str::to_owned),
            is_configured: state == Some("configured"),
            inode: metadata.ino(),
            written: metadata.modified().ok()?,
        })
    }

    pub fn is_unchanged_for(&self, time: Duration) -> bool {
        self.written.elapsed().is_ok_and(|age| age >= time)
    }
}
