//! What the daemon has done, kept where `status` and its own successor can read it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::finding::Finding;
use crate::link::LinkId;
use crate::node::udev;
use crate::store::{Record, Store};

const REPAIRS_BEFORE_BACKING_OFF: usize = 3;
const WINDOW: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub pid: u32,
    /// In seconds since boot.
    pub written: u64,
    /// Every watched link, so that a successor can tell which have arrived since.
    pub links: Vec<LinkLedger>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LinkLedger {
    pub id: LinkId,
    pub settings: BTreeMap<String, History>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    pub repairs: u64,
    /// When the latest were tried, in seconds since boot.
    recent: Vec<u64>,
    /// Why the last try failed, if it did. Backing off is then no sign of a rival.
    pub failure: Option<Finding>,
}

impl Record for Ledger {
    const FILE: &str = "daemon.json";
}

pub fn since_boot() -> Duration {
    nix::time::clock_gettime(nix::time::ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from)
}

impl Ledger {
    /// When a link arrived that the daemon which wrote this never saw. udev may know; else, no sooner than the writing.
    pub fn arrival_of(&self, link: LinkId) -> Option<Duration> {
        let has_arrived = self.pid != 0 && self.links.iter().all(|known| known.id != link);
        has_arrived.then(|| udev::initialized_at(link.index).unwrap_or(Duration::from_secs(self.written)))
    }

    /// One that is damaged costs only its counts.
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    pub fn history(&self, link: LinkId, setting: &str) -> Option<&History> {
        self.links.iter().find(|ledger| ledger.id == link)?.settings.get(setting)
    }

    pub fn daemon_is_running(&self) -> bool {
        let arguments = std::fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        arguments.split(|byte| *byte == 0).nth(1) == Some(b"daemon")
    }
}

impl History {
    pub fn note_attempt(&mut self, now: Duration) {
        self.recent.insert(0, now.as_secs());
        self.recent.truncate(REPAIRS_BEFORE_BACKING_OFF);
    }

    pub fn is_backing_off(&self, now: Duration) -> bool {
        self.recent
            .get(REPAIRS_BEFORE_BACKING_OFF - 1)
            .is_some_and(|oldest| now < Duration::from_secs(*oldest) + WINDOW)
    }

    pub fn start_afresh(&mut self) {
        self.recent.clear();
        self.failure = None;
    }
}
