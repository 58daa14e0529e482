//! Pins an MTU in networkd, which otherwise sets its own whenever it configures a link.
//!
//! A drop-in counts only for the one `.network` file that governs the link, and which that is varies by AMI.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{ToolError, tool};
use crate::deadline::{Deadline, Stopped};
use crate::file::{FileError, remove_file, replace_file};
use crate::finding::Explain;
use crate::kernel::Kernel;
use crate::plan::NetworkFile;

/// What `networkctl` itself reads. Reading it directly needs no process and no bus, and it can be watched.
pub const LINK_STATES: &str = "/run/systemd/netif/links";
const DROP_IN_ROOT: &str = "/run/systemd/network";
/// Drop-ins apply in the order of their names.
const DROP_IN_NAME: &str = "zz-prejoin.conf";

const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
const TIME_TO_RECONFIGURE: Duration = Duration::from_secs(25);

#[derive(Debug, thiserror::Error)]
pub enum NetworkdError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Reload(#[from] ToolError),
    #[error("after networkd's reload, {link} did not get its addresses back before {stopped}")]
    NoAddress { link: String, stopped: Stopped },
}

#[derive(Debug, PartialEq, Eq)]
struct LinkState {
    network_file: Option<String>,
    is_configured: bool,
    /// networkd replaces the file at every change.
    written: (u64, i64, i64),
}

pub fn has_run() -> bool {
    Path::new(LINK_STATES).exists()
}

pub fn network_files(indexes: &[u32]) -> Vec<NetworkFile> {
    let mut links = BTreeMap::<String, Vec<u32>>::new();
    for &index in indexes {
        if let Some(name) = LinkState::of(index).and_then(|state| state.network_file) {
            links.entry(name).or_default().push(index);
        }
    }
    links.into_iter().map(|(name, links)| NetworkFile { pinned_mtu: pinned_mtu(&name), name, links }).collect()
}

pub fn pinned_mtu(network_file: &str) -> Option<u32> {
    fs::read_to_string(drop_in(network_file))
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("MTUBytes=")?.parse().ok())
}

pub fn pin_mtu(network_file: &str, mtu: Option<u32>) -> Result<(), NetworkdError> {
    let path = drop_in(network_file);
    if let Some(mtu) = mtu {
        let content = format!("# Written by prejoin. `prejoin revert` removes it.\n[Link]\nMTUBytes={mtu}\n");
        replace_file(&path, content.as_bytes(), 0o644)?;
    } else if remove_file(&path)? {
        // Fails, as it should, if others have drop-ins there too.
        let _ = path.parent().map(fs::remove_dir);
    }
    Ok(())
}

/// A link whose file has changed drops its leases and gets them again, so this waits for `links` to be as they were.
pub fn reload(kernel: &Kernel, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError> {
    let leases = |index| kernel.leased_addresses(index).unwrap_or_default();
    let before: Vec<_> =
        links.iter().filter_map(|&index| Some((index, LinkState::of(index)?, leases(index)))).collect();
    let deadline = deadline.within(TIME_TO_RECONFIGURE);
    tool("networkctl", &["reload"], deadline)?;

    // networkd answers before it acts, so the old addresses may still be there. It does not act at all
    // if the files are once more as it last read them, so this wait may run out.
    let has_noticed = || before.iter().all(|(index, state, _)| LinkState::of(*index).as_ref() != Some(state));
    let _ = deadline.within(TIME_TO_NOTICE).wait_for(|| has_noticed().then_some(()));

    for (index, state, addresses) in &before {
        let is_back = |now: LinkState| {
            let present = leases(*index);
            (now.is_configured || !state.is_configured) && addresses.iter().all(|address| present.contains(address))
        };
        deadline.wait_for(|| LinkState::of(*index).is_none_or(is_back).then_some(())).map_err(|stopped| {
            let link = kernel.link(*index).map_or_else(|_| format!("link {index}"), |link| link.name);
            NetworkdError::NoAddress { link, stopped }
        })?;
    }
    Ok(())
}

fn drop_in(network_file: &str) -> PathBuf {
    Path::new(DROP_IN_ROOT).join(format!("{network_file}.d")).join(DROP_IN_NAME)
}

impl LinkState {
    fn of(index: u32) -> Option<Self> {
        let file = fs::File::open(format!("{LINK_STATES}/{index}")).ok()?;
        let (metadata, text) = (file.metadata().ok()?, std::io::read_to_string(&file).ok()?);
        let value = |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        let path = value("NETWORK_FILE").filter(|_| value("ADMIN_STATE") != Some("unmanaged"));
        Some(Self {
            network_file: path.and_then(|path| path.trim_matches('"').rsplit('/').next()).map(str::to_owned),
            is_configured: value("ADMIN_STATE") == Some("configured"),
            written: (metadata.ino(), metadata.mtime(), metadata.mtime_nsec()),
        })
    }
}

impl Explain for NetworkdError {
    fn fix(&self) -> String {
        match self {
            Self::File(error) => error.fix(),
            Self::Reload(error) => error.fix(),
            Self::NoAddress { link, .. } => {
                format!("see `networkctl status {link}`, and check that DHCP answers on that subnet")
            }
        }
    }
}
