//! The planner's input: the links as they were found. Plain data.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::NetworkFile;
use crate::config::XdpMode;
use crate::link::{Driver, Link, LinkId, Peer, Platform};
use crate::setting::{Kind, Reading, Readings, Values, values_of};

#[derive(Clone, Debug)]
pub struct Observed {
    pub platform: Platform,
    /// Looked up only for a config that uses roles.
    pub primary: Option<LinkId>,
    pub cards: Vec<Card>,
    pub proofs: Vec<Proof>,
    pub network_files: Vec<NetworkFile>,
}

/// A link, with readings of the kinds that its rule manages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub link: Link,
    /// Read only where XDP is in question.
    pub peer: Option<Peer>,
    pub readings: BTreeMap<Kind, Readings>,
}

/// The conditions under which the probe attached. While they hold, it need not attach again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    pub link: LinkId,
    pub driver: Driver,
    pub mode: XdpMode,
    pub values: Values,
    pub peer: Option<Peer>,
}

impl Card {
    pub fn reading(&self, setting: &str) -> Option<&Reading> {
        self.readings.values().find_map(|readings| readings.get(setting))
    }

    pub fn number(&self, setting: &str) -> Option<u32> {
        self.reading(setting)?.value.number()
    }

    pub fn values(&self, kind: Kind) -> Values {
        self.readings.get(&kind).map(values_of).unwrap_or_default()
    }
}

impl Proof {
    pub fn of(card: &Card, mode: XdpMode) -> Self {
        let values = Kind::limiting_xdp().flat_map(|kind| card.values(kind)).collect();
        Self { link: card.link.id, driver: card.link.driver.clone(), mode, values, peer: card.peer.clone() }
    }
}
