//! What the daemon has done, kept where `status` and its own successor can read it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use prejoin_core::finding::Finding;
use prejoin_core::model::{Expected, Key, LinkId, Scalar, scalar};
use serde::{Deserialize, Serialize};

const REPAIRS_BEFORE_BACKING_OFF: usize = 3;
const WINDOW: Duration = Duration::from_secs(10 * 60);
const DROP_IN: &str = "networkd";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepairHistory {
    pub pid: u32,
    /// In seconds since boot.
    pub written: u64,
    pub metrics_file: PathBuf,
    /// Every watched link, so that a successor can tell which have arrived since.
    pub links: Vec<LinkHistory>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkHistory {
    pub id: LinkId,
    pub settings: BTreeMap<Repairable, Attempts>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repairable {
    Setting(Key),
    /// The link's drop-in for networkd.
    DropIn,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempts {
    pub repairs: u64,
    /// When the latest were made, in seconds since boot.
    recent: Vec<u64>,
    /// Why the last one failed, if it did. The back-off is then not caused by another program.
    pub failure: Option<Finding>,
}

impl RepairHistory {
    pub fn of_link(&self, link: LinkId) -> Option<&LinkHistory> {
        self.links.iter().find(|history| history.id == link)
    }
}

impl Attempts {
    pub fn add(&mut self, now: Duration) {
        self.recent.insert(0, now.as_secs());
        self.recent.truncate(REPAIRS_BEFORE_BACKING_OFF);
    }

    pub fn take_back(&mut self) {
        self.recent.drain(..self.recent.len().min(1));
        self.failure = None;
    }

    pub fn is_backing_off(&self, now: Duration) -> bool {
        let oldest = self.recent.get(REPAIRS_BEFORE_BACKING_OFF - 1);
        oldest.is_some_and(|oldest| now < Duration::from_secs(*oldest) + WINDOW)
    }

    pub fn start_afresh(&mut self) {
        *self = Self {
            repairs: self.repairs,
            ..Self::default()
        };
    }
}

impl From<&Key> for Repairable {
    fn from(key: &Key) -> Self {
        Self::Setting(key.clone())
    }
}

impl fmt::Display for Repairable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Setting(key) => key.fmt(f),
            Self::DropIn => f.write_str(DROP_IN),
        }
    }
}

impl FromStr for Repairable {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        if text == DROP_IN {
            Ok(Self::DropIn)
        } else {
            text.parse().map(Self::Setting)
        }
    }
}

impl Scalar for Repairable {
    const EXPECTED: &str = Key::EXPECTED;
}
scalar!(Repairable);
