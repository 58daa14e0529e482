//! Which links are watched, and which of them need a look. An event on any other link costs one match of the rules.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use super::keeper::{NEW_FOR, News, Round, Watched};
use super::ledger::{Ledger, since_boot};
use crate::apply;
use crate::finding::Explain;
use crate::kernel::{Event, KernelError};
use crate::link::Link;
use crate::node::log::Recurring;
use crate::node::serving::is_serving;
use crate::node::{Active, Node, NodeError, log, udev};
use crate::store::Lock;

const TIME_FOR_UDEV: Duration = Duration::from_secs(5);

pub struct Watch<'a> {
    node: &'a Node,
    pub active: Option<Active>,
    pub links: BTreeMap<u32, Watched>,
    /// What an earlier daemon left, until the first scan has claimed it.
    inherited: Ledger,
    /// When links of any kind arrived, while they count as new: a rename may yet bring one under a rule.
    arrivals: BTreeMap<u32, Duration>,
    dirty: BTreeSet<u32>,
    scan: Option<Scan>,
    postponed_scan: Option<Scan>,
    config_is_stale: bool,
    /// It stays so until reboot.
    has_served: Cell<bool>,
    /// When the links were last looked at, which a lock that is stuck prevents.
    pub last_check: SystemTime,
    trouble: Recurring,
}

/// Why all links must be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Scan {
    NewConfig,
    /// Links that turn up have arrived unseen.
    Overrun,
}

impl<'a> Watch<'a> {
    pub fn new(node: &'a Node) -> Self {
        Self {
            node,
            active: None,
            links: BTreeMap::new(),
            inherited: Ledger::load(&node.store),
            arrivals: BTreeMap::new(),
            dirty: BTreeSet::new(),
            scan: Some(Scan::NewConfig),
            postponed_scan: None,
            config_is_stale: true,
            has_served: Cell::new(false),
            last_check: SystemTime::UNIX_EPOCH,
            trouble: Recurring::default(),
        }
    }

    pub fn notice(&mut self, event: Event) {
        match event {
            Event::Changed { link, has_arrived } => {
                let index = link.id.index;
                if has_arrived {
                    self.arrivals.insert(index, since_boot());
                }
                if self.is_of_interest(&link) {
                    self.links.entry(index).or_insert_with(|| Watched::new(*link, None));
                }
                self.look_at(index);
            }
            Event::Removed(index) => {
                self.arrivals.remove(&index);
                self.look_at(index);
            }
            Event::SettingChanged(index) => self.look_at(index),
            Event::Overrun => self.scan = self.scan.or(Some(Scan::Overrun)),
        }
    }

    pub fn look_at_config(&mut self) {
        self.config_is_stale = true;
    }

    pub fn look_at(&mut self, index: u32) {
        if self.links.contains_key(&index) {
            self.dirty.insert(index);
        }
    }

    /// For what sends no event. Links always do, so this need not list them.
    pub fn look_at_all(&mut self) {
        self.look_at_config();
        self.scan = self.scan.or(self.postponed_scan.take());
        self.dirty.extend(self.links.keys());
        self.links.values_mut().for_each(Watched::allow_retries);
        let now = since_boot();
        self.arrivals.retain(|_, arrived| now < *arrived + NEW_FOR);
    }

    pub fn has_work(&self) -> bool {
        !self.dirty.is_empty() || self.scan.is_some() || self.config_is_stale
    }

    /// Leaves for a later call what has to wait: for the lock, or for udev.
    pub fn work(&mut self) {
        let worked = self.try_to_work();
        if worked.is_err() {
            // Trying again at once would only spin. The periodic check does so.
            (self.postponed_scan, self.config_is_stale) = (self.scan.take().or(self.postponed_scan), false);
            self.dirty.clear();
        }
        self.trouble.tell(worked.err().map(|error| error.error()));
    }

    fn try_to_work(&mut self) -> Result<(), NodeError> {
        let Some(lock) = self.node.store.try_lock()? else { return Ok(()) };
        // Under the lock, and every time, so that neither `apply` nor `revert` can be halfway.
        let followed = self.follow_active_config();
        if let Some(scan) = self.scan {
            self.scan(scan)?;
        }
        (self.scan, self.config_is_stale) = (None, false);
        for index in std::mem::take(&mut self.dirty) {
            match self.reconcile(index, &lock) {
                Ok(()) => {}
                Err(error) if error.link_is_gone() => self.forget(index, &lock),
                Err(error) => log::finding(&error.error()),
            }
        }
        self.last_check = SystemTime::now();
        followed
    }

    /// A record that is damaged leaves the last good config in force.
    fn follow_active_config(&mut self) -> Result<(), NodeError> {
        let active = self.node.store.load::<Active>()?;
        if active != self.active {
            match &active {
                Some(active) => log::info(format_args!("following the config from {}", active.source)),
                None => log::info("there is no active config any more, so only watching"),
            }
            self.active = active;
            self.links.values_mut().for_each(Watched::start_afresh);
            self.scan = Some(Scan::NewConfig);
        }
        Ok(())
    }

    fn scan(&mut self, scan: Scan) -> Result<(), KernelError> {
        if scan == Scan::Overrun {
            log::info("events were lost, so reading every link again");
        }
        let inherited = std::mem::take(&mut self.inherited);
        for link in self.node.machine.kernel.links_where(|link| self.is_of_interest(link))? {
            let index = link.id.index;
            let arrived = if scan == Scan::Overrun { Some(since_boot()) } else { inherited.arrival_of(link.id) };
            if let (Some(arrived), false) = (arrived, self.links.contains_key(&index)) {
                self.arrivals.entry(index).or_insert(arrived);
            }
            let ledger = inherited.links.iter().find(|ledger| ledger.id == link.id).cloned();
            self.links.entry(index).or_insert_with(|| Watched::new(link, ledger));
        }
        self.dirty.extend(self.links.keys());
        Ok(())
    }

    fn reconcile(&mut self, index: u32, lock: &Lock) -> Result<(), KernelError> {
        let (host, now, arrived) = (self.node.machine.as_host(), since_boot(), self.arrivals.get(&index).copied());
        let link = host.link(index)?;
        if arrived.is_some_and(|arrived| now < arrived + TIME_FOR_UDEV) && self.awaits_its_name(&link) {
            self.dirty.insert(index);
            return Ok(());
        }
        // Out of the map while it is worked on, so that the others can be listed meanwhile.
        let watched = self.links.remove(&index).filter(|watched| watched.link.id == link.id);
        if !self.is_of_interest(&link) {
            return Ok(());
        }
        let mut watched = watched.unwrap_or_else(|| Watched::new(link.clone(), None));
        watched.link = link;
        let news = self.active.as_ref().map(|active| {
            let others = || self.links.keys().copied().chain([index]).collect();
            let cni_disagrees = self.links.values().any(|other| other.mtu_is_the_cnis);
            let (store, is_serving) = (&self.node.store, || self.is_serving());
            watched.reconcile(&Round {
                host,
                store,
                lock,
                active,
                others: &others,
                cni_disagrees,
                is_serving: &is_serving,
                now,
                arrived,
            })
        });
        self.links.insert(index, watched);
        tell(&news.transpose()?.unwrap_or_default());
        Ok(())
    }

    fn is_serving(&self) -> bool {
        self.has_served.update(|has_served| has_served || is_serving(&self.node.store));
        self.has_served.get()
    }

    /// A card arrives as `eth0`. Where rules go by name, the one for its lasting name must get it.
    fn awaits_its_name(&self, link: &Link) -> bool {
        link.hardware
            && self
                .active
                .as_ref()
                .is_some_and(|active| active.config.0.interfaces.iter().any(|rule| rule.selector.goes_by_name()))
            && udev::is_running()
            && udev::initialized_at(link.id.index).is_none()
    }

    fn forget(&mut self, index: u32, lock: &Lock) {
        if let Some(watched) = self.links.remove(&index) {
            self.trouble
                .tell(apply::forget(&self.node.store, lock, watched.link.id).err().map(|error| error.warning()));
        }
    }

    fn is_of_interest(&self, link: &Link) -> bool {
        link.hardware
            || self.active.as_ref().is_some_and(|active| active.config.0.rule_for(link, active.primary).is_some())
    }

    pub fn ledger(&self) -> Ledger {
        let links = self.links.values().map(|watched| &watched.ledger).chain(&self.inherited.links).cloned().collect();
        Ledger { pid: std::process::id(), written: since_boot().as_secs(), links }
    }
}

fn tell(news: &News) {
    for change in &news.changes {
        log::info(format_args!("set {} on {} from {} to {}", change.setting, change.link, change.from, change.to));
    }
    for file in &news.pinned {
        log::info(format_args!("pinned the MTU in a drop-in for {file}, and reloaded networkd"));
    }
    news.findings.iter().for_each(log::finding);
}
