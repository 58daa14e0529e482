//! Pins an MTU in networkd, which otherwise sets its own whenever it configures a link.
//!
//! A drop-in counts only for the one `.network` file that governs the link, and which that is varies by AMI.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::file::{FileError, remove_file, replace_file};
use prejoin_core::finding::Explain;
use prejoin_core::model::NetworkFile;

use super::process::{ToolError, tool};
use crate::apply::{Host, Machine};
use crate::kernel::{DefaultRoute, KernelError};
use crate::state::Store;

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
    File(#[from] FileError),
    #[error(transparent)]
    Reload(#[from] ToolError),
    #[error("after networkd's reload, {link} did not get its addresses and default routes back before {stopped}")]
    NoAddress { link: String, stopped: Stopped, record: PathBuf },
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
    let (kernel, store) = (machine.kernel()?, Host::store(machine));
    let leases = |index| kernel.leased_addresses(index).unwrap_or_default();
    let routes = kernel.default_routes()?;
    let mut before = Vec::new();
    for (index, state) in links.iter().filter_map(|&index| Some((index, LinkState::of(index)?))) {
        // What a failed reload has lost is no longer there to be seen by the next one.
        let (addresses, earlier) = (leases(index), store.read_plain(&awaited_file(index)).unwrap_or_default());
        let mut awaited = learnt(index, &addresses, &routes);
        awaited.extend(earlier.lines().map(str::to_owned));
        store.write_plain(&awaited_file(index), &Vec::from_iter(awaited.clone()).join("\n"))?;
        before.push((index, state, addresses, awaited));
    }
    let deadline = deadline.within(TIME_TO_RECONFIGURE);
    tool(machine, "networkctl", &["reload"], deadline)?;

    // networkd answers before it acts, so the old addresses may still be there. It does not act at all
    // if the files are once more as it last read them, so this wait may run out.
    let has_noticed = || before.iter().all(|(index, state, ..)| LinkState::of(*index).as_ref() != Some(state));
    let _ = deadline.within(TIME_TO_NOTICE).wait_for(|| has_noticed().then_some(()));

    for (index, state, addresses, awaited) in before {
        tracing::debug!("waiting for interface {index} to have {addresses:?} and {awaited:?} again");
        // The route of a router advertisement can come a second after the addresses.
        let is_back = |now: LinkState| {
            let present = leases(index);
            (now.is_configured || !state.is_configured)
                && addresses.iter().all(|address| present.contains(address))
                && awaited.is_subset(&learnt(index, &present, &kernel.default_routes().unwrap_or_default()))
        };
        deadline.wait_for(|| LinkState::of(index).is_none_or(is_back).then_some(())).map_err(|stopped| {
            let link = kernel.link(index).map_or_else(|_| format!("interface {index}"), |link| link.name);
            NetworkdError::NoAddress { link, stopped, record: store.path(&awaited_file(index)) }
        })?;
        store.remove_plain(&awaited_file(index))?;
    }
    let has_other_routes = || {
        let (present, place) = (kernel.default_routes().ok()?, |route: &DefaultRoute| (route.index, route.is_ipv4));
        let mut own = routes.iter().filter(|route| links.contains(&route.index));
        own.all(|old| present.iter().any(|new| place(new) == place(old))).then_some(())
    };
    let _ = deadline.within(TIME_FOR_OTHER_ROUTES).wait_for(has_other_routes);
    Ok(())
}

fn awaited_file(index: u32) -> String {
    format!("reload-awaits.{index}")
}

/// The kinds of address and default route that the link has from DHCP or a router.
fn learnt(index: u32, leases: &[IpAddr], routes: &[DefaultRoute]) -> BTreeSet<String> {
    let family = |is_ipv4| if is_ipv4 { "IPv4" } else { "IPv6" };
    let routes = routes.iter().filter(|route| route.index == index && route.is_learnt);
    let addresses = leases.iter().map(|address| format!("{} address", family(address.is_ipv4())));
    addresses.chain(routes.map(|route| format!("{} default route", family(route.is_ipv4)))).collect()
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
            Self::File(error) => error.fix(),
            Self::Reload(error) => error.fix(),
            Self::NoAddress { link, record, .. } => format!(
                "see `networkctl status {link}`, and check that DHCP and the router answer on that subnet; \
                 if they are gone on purpose, delete {}",
                record.display()
            ),
        }
    }
}
