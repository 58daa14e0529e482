//! Pins an MTU in networkd, which otherwise sets its own whenever it configures a link.
//!
//! A drop-in counts only for the one `.network` file that governs the link, and which that is varies by AMI.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::process::{ToolError, tool};
use super::{DefaultRoute, KernelError, Machine, Store};
use crate::deadline::{Deadline, Stopped};
use crate::file::{FileError, remove_file, replace_file};
use crate::finding::Explain;
use crate::model::NetworkFile;

/// What `networkctl` itself reads. Reading it directly needs no process and no bus, and it can be watched.
pub const LINK_STATES: &str = "/run/systemd/netif/links";
const DROP_IN_ROOT: &str = "/run/systemd/network";
/// Drop-ins apply in the order of their names.
const DROP_IN_NAME: &str = "zz-prejoin.conf";
/// With a `.network` file's name, it names an empty file of the store that stands for a reload which is owed.
pub const OWED_PREFIX: &str = "reload-owed.";

/// A route that was added by hand may never come back, so it is waited for only so long, and fails nothing.
const TIME_FOR_OTHER_ROUTES: Duration = Duration::from_secs(3);
const TIME_TO_NOTICE: Duration = Duration::from_secs(2);
const TIME_TO_RECONFIGURE: Duration = Duration::from_secs(25);

#[derive(Debug, thiserror::Error)]
pub enum NetworkdError {
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Reload(#[from] ToolError),
    #[error("after networkd's reload, {link} did not get its addresses and default routes back before {stopped}")]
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

pub fn network_files(store: &Store, indexes: &[u32]) -> Vec<NetworkFile> {
    let owed: Vec<_> = store.names().filter_map(|name| Some(name.strip_prefix(OWED_PREFIX)?.to_owned())).collect();
    let mut links: BTreeMap<_, _> = owed.iter().map(|name| (name.clone(), Vec::new())).collect();
    for &index in indexes {
        if let Some(name) = LinkState::of(index).and_then(|state| state.network_file) {
            links.entry(name).or_default().push(index);
        }
    }
    let file = |(name, links): (String, _)| NetworkFile {
        pinned_mtu: pinned_mtu(&name),
        is_reload_owed: owed.contains(&name),
        name,
        links,
    };
    links.into_iter().map(file).collect()
}

pub fn pinned_mtu(network_file: &str) -> Option<u32> {
    fs::read_to_string(drop_in(network_file))
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("MTUBytes=")?.parse().ok())
}

/// The reload is owed first, so that it is not lost if this process is killed.
pub fn pin_mtu(store: &Store, network_file: &str, mtu: Option<u32>) -> Result<(), FileError> {
    store.write_plain(&format!("{OWED_PREFIX}{network_file}"), "")?;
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

pub fn settle(store: &Store, network_file: &str) -> Result<(), FileError> {
    store.remove_plain(&format!("{OWED_PREFIX}{network_file}"))
}

/// A link whose file has changed drops its leases and gets them again, so this waits for `links` to be as they were.
pub fn reload(machine: &Machine, links: &[u32], deadline: Deadline) -> Result<(), NetworkdError> {
    let kernel = machine.kernel()?;
    let leases = |index| kernel.leased_addresses(index).unwrap_or_default();
    let before: Vec<_> =
        links.iter().filter_map(|&index| Some((index, LinkState::of(index)?, leases(index)))).collect();
    let routes = kernel.default_routes()?;
    let deadline = deadline.within(TIME_TO_RECONFIGURE);
    tool(machine, "networkctl", &["reload"], deadline)?;

    // networkd answers before it acts, so the old addresses may still be there. It does not act at all
    // if the files are once more as it last read them, so this wait may run out.
    let has_noticed = || before.iter().all(|(index, state, _)| LinkState::of(*index).as_ref() != Some(state));
    let _ = deadline.within(TIME_TO_NOTICE).wait_for(|| has_noticed().then_some(()));

    // The route of a router advertisement can come a second after the addresses.
    let has_routes = |is_wanted: &dyn Fn(&DefaultRoute) -> bool| {
        let present = kernel.default_routes().unwrap_or_default();
        let is_back =
            |old: &DefaultRoute| present.iter().any(|new| (new.index, new.is_ipv4) == (old.index, old.is_ipv4));
        routes.iter().filter(|route| is_wanted(route)).all(is_back)
    };
    for (index, state, addresses) in &before {
        tracing::debug!("waiting for interface {index} to have {addresses:?} and its default routes again");
        let is_back = |now: LinkState| {
            let present = leases(*index);
            (now.is_configured || !state.is_configured)
                && addresses.iter().all(|address| present.contains(address))
                && has_routes(&|route| route.index == *index && route.is_learnt)
        };
        deadline.wait_for(|| LinkState::of(*index).is_none_or(is_back).then_some(())).map_err(|stopped| {
            let link = kernel.link(*index).map_or_else(|_| format!("link {index}"), |link| link.name);
            NetworkdError::NoAddress { link, stopped }
        })?;
    }
    let _ = deadline
        .within(TIME_FOR_OTHER_ROUTES)
        .wait_for(|| has_routes(&|route| links.contains(&route.index)).then_some(()));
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
            Self::Kernel(error) => error.fix(),
            Self::Reload(error) => error.fix(),
            Self::NoAddress { link, .. } => {
                format!("see `networkctl status {link}`, and check that DHCP and the router answer on that subnet")
            }
        }
    }
}
