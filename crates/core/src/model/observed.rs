//! Links as they were found: the planner's input.

use std::collections::BTreeMap;

use super::{DropIn, Key, Kind, Link, Peer, Reading, Readings, Values, values_of};

/// A link, with readings of the kinds that matter for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ObservedLink {
    pub link: Link,
    /// Read only where XDP is in question.
    pub peer: Option<Peer>,
    pub readings: BTreeMap<Kind, Readings>,
}

/// A `.network` file of networkd's, and the links that it governs, by index.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NetworkFile {
    pub name: String,
    pub links: Vec<u32>,
    /// The MTU in prejoin's drop-in for it.
    pub pinned_mtu: Option<u32>,
    /// Whether that drop-in has changed since the last reload that was seen through.
    pub is_reload_owed: bool,
}

impl ObservedLink {
    pub fn reading(&self, key: &Key) -> Option<&Reading> {
        self.readings.get(&key.kind())?.get(key)
    }

    pub fn number(&self, key: &Key) -> Option<u32> {
        self.reading(key)?.value.number()
    }

    pub fn values(&self, kind: Kind) -> Values {
        self.readings.get(&kind).map(values_of).unwrap_or_default()
    }
}

impl NetworkFile {
    /// What is left to do until networkd has read a drop-in with this MTU.
    pub fn toward(&self, mtu: Option<u32>) -> Option<DropIn> {
        if self.pinned_mtu == mtu && !self.is_reload_owed {
            return None;
        }
        Some(DropIn {
            network_file: self.name.clone(),
            from: self.pinned_mtu,
            to: mtu,
            links: self.links.clone(),
        })
    }
}
