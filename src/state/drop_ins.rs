//! networkd's drop-ins, with the record of the reloads that they still need.

use std::collections::BTreeMap;

use prejoin_core::finding::Result;
use prejoin_core::model::NetworkFile;

use super::store::State;
use crate::system::{LinkState, networkd};

/// With a `.network` file's name, it names a mark that stands for a reload which is owed.
pub const OWED_PREFIX: &str = "reload-owed.";

impl State {
    /// The `.network` files that govern these links, and those for which a reload is owed.
    pub fn network_files(&self, indexes: &[u32]) -> Vec<NetworkFile> {
        if !networkd::has_run() {
            return Vec::new();
        }
        let owed: Vec<_> = self
            .names()
            .filter_map(|name| Some(name.strip_prefix(OWED_PREFIX)?.to_owned()))
            .collect();
        let mut links: BTreeMap<_, _> =
            owed.iter().map(|name| (name.clone(), Vec::new())).collect();
        for &index in indexes {
            if let Some(name) = LinkState::of(index).and_then(|state| state.network_file) {
                links.entry(name).or_default().push(index);
            }
        }
        let files = links.into_iter().map(|(name, links)| NetworkFile {
            pinned_mtu: networkd::pinned_mtu(&name),
            is_reload_owed: owed.contains(&name),
            name,
            links,
        });
        files.collect()
    }

    /// The reload is owed first, so that it is not lost if this process is killed.
    pub fn pin_mtu(&self, network_file: &str, mtu: Option<u32>) -> Result<()> {
        self.mark(&format!("{OWED_PREFIX}{network_file}"))?;
        networkd::pin_mtu(network_file, mtu)
    }

    pub fn settle_reload(&self, network_file: &str) -> Result<()> {
        self.remove_plain(&format!("{OWED_PREFIX}{network_file}"))
    }
}
