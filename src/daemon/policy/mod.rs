//! The daemon's decisions, with no side effect: which links to look at, and what may be done to each now.
//! An event on a link that is not watched costs one match of the rules.

mod reconcile;
mod reloads;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prejoin_core::config::Repair;
use prejoin_core::driver;
use prejoin_core::finding::Finding;
use prejoin_core::model::{AdminState, Applied, Key, Link, LinkEvent, NetworkFile, PodNetwork};
use prejoin_core::plan::{Active, Plan};

use self::reconcile::{Decision, ReconcileContext, Watched};
use self::reloads::Reloads;
use crate::state::{LinkHistory, RepairHistory};
use crate::status::Situation;

const NEW_FOR: Duration = Duration::from_secs(30);
const TIME_FOR_UDEV: Duration = Duration::from_secs(5);

/// A link as it is now, and what bears on whether it may be changed.
#[derive(Debug, Default)]
pub struct Inspected {
    pub link: Link,
    /// The one that governs the link.
    pub network_file: Option<NetworkFile>,
    /// This and the next are found out only where they can matter.
    pub is_serving: bool,
    pub network: PodNetwork,
}

#[derive(Debug, Default)]
pub struct Policy {
    active: Option<Active>,
    links: BTreeMap<u32, Watched>,
    /// What an earlier daemon left, until the first listing has claimed it.
    inherited: RepairHistory,
    /// When links of any kind arrived, while they count as new: a rename may yet bring one under a rule.
    arrivals: BTreeMap<u32, Duration>,
    /// The links that may have records, watched or not.
    pub recorded: BTreeSet<u32>,
    reloads: Reloads,
    /// Of the pods that have come or changed since the last periodic check.
    largest_pod_mtu: u32,
    work: Work,
    has_work: bool,
    listing: Option<Listing>,
    /// One that failed, and waits for the periodic check.
    postponed_listing: Option<Listing>,
}

/// What waits for the next pass.
#[derive(Debug, Default)]
pub struct Work {
    /// The links to look at.
    pub dirty: BTreeSet<u32>,
    /// The links whose records are to be dropped.
    pub deleted: BTreeSet<u32>,
    /// The files whose reload is no longer owed.
    pub reloaded: Vec<NetworkFile>,
}

/// Why all links must be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Listing {
    NewConfig,
    /// Links that turn up have arrived unseen.
    Overrun,
}

/// Each `now` is the time since boot.
impl Policy {
    pub fn new(inherited: RepairHistory) -> Self {
        Self {
            inherited,
            has_work: true,
            listing: Some(Listing::NewConfig),
            ..Self::default()
        }
    }

    pub fn active(&self) -> Option<&Active> {
        self.active.as_ref()
    }

    pub fn watched(&self) -> Vec<u32> {
        self.links.keys().copied().collect()
    }

    pub fn history(&self) -> Vec<LinkHistory> {
        self.links
            .values()
            .map(|watched| &watched.history)
            .chain(&self.inherited.links)
            .cloned()
            .collect()
    }

    pub fn has_work(&self) -> bool {
        self.has_work
    }

    pub fn needs_listing(&self) -> bool {
        self.listing.is_some()
    }

    /// Whether [`Self::watched`] may lack links, because a listing is still to come.
    pub fn is_unlisted(&self) -> bool {
        self.listing.or(self.postponed_listing).is_some()
    }

    /// Whether the daemon has done all that it may for the link.
    pub fn is_settled(&self, link: &Link) -> bool {
        let Some(Watched { link: seen, .. }) = self.links.get(&link.id.index) else {
            return false;
        };
        !self.work.dirty.contains(&link.id.index)
            && seen.state == link.state
            && seen.carrier_changes == link.carrier_changes
    }

    pub fn is_of_interest(&self, link: &Link) -> bool {
        link.hardware
            || self
                .active()
                .is_some_and(|active| active.config.0.rule_for(link, active.primary).is_some())
    }

    /// An interface arrives as `eth0`. Where rules go by name, the one for its lasting name must get it.
    pub fn may_await_name(&self, index: u32, now: Duration) -> bool {
        let mut rules = self
            .active()
            .into_iter()
            .flat_map(|active| &active.config.0.interfaces);
        self.has_arrived_within(TIME_FOR_UDEV, index, now)
            && rules.any(|rule| rule.selector.name().is_some())
    }

    pub fn notice(&mut self, event: LinkEvent, now: Duration) {
        match event {
            LinkEvent::Changed { link, has_arrived } => {
                let index = link.id.index;
                if has_arrived {
                    self.arrivals.insert(index, now);
                }
                if self.is_of_interest(&link) {
                    self.links
                        .entry(index)
                        .or_insert_with(|| Watched::new(*link, None));
                } else if driver::is_pod_link(&link) && link.mtu > self.largest_pod_mtu {
                    self.largest_pod_mtu = link.mtu;
                    self.look_at_all();
                }
                self.look_at(index);
            }
            LinkEvent::Removed { index, is_deleted } => {
                self.arrivals.remove(&index);
                self.stop_watching(index);
                // One that has moved to another namespace may come back, and still needs its originals.
                if is_deleted && self.recorded.remove(&index) {
                    self.work.deleted.insert(index);
                    self.wake();
                }
            }
            LinkEvent::SettingChanged(index) => self.look_at(index),
            LinkEvent::Overrun => {
                self.listing.get_or_insert(Listing::Overrun);
                self.wake();
            }
        }
    }

    /// The active config or the owed reloads may have changed.
    pub fn wake(&mut self) {
        self.has_work = true;
    }

    /// For a pass that cannot be made. Trying again at once would only spin, so the periodic check does.
    pub fn postpone_work(&mut self) {
        self.has_work = false;
    }

    pub fn postpone_listing(&mut self) {
        self.postponed_listing = self.listing.take();
    }

    pub fn look_at(&mut self, index: u32) {
        if self.links.contains_key(&index) {
            self.work.dirty.insert(index);
            self.wake();
        }
    }

    pub fn look_at_all(&mut self) {
        self.work.dirty.extend(self.links.keys());
        self.wake();
    }

    pub fn stop_watching(&mut self, index: u32) {
        self.work.dirty.remove(&index);
        if self.links.remove(&index).is_some() {
            self.recorded.insert(index);
            self.wake();
        }
    }

    /// The periodic check, for what sends no event. Links always send events, so this need not list them.
    pub fn check_all(&mut self, now: Duration) {
        self.look_at_all();
        self.largest_pod_mtu = 0;
        self.listing = self.listing.or(self.postponed_listing.take());
        for watched in self.links.values_mut() {
            watched.allow_retries();
        }
        self.reloads.allow_retries();
        self.arrivals.retain(|_, arrived| now < *arrived + NEW_FOR);
    }

    /// Says whether this config differs from the one that was followed so far.
    pub fn follow(&mut self, active: Option<Active>) -> bool {
        match (&active, &self.active) {
            (None, None) => return false,
            (Some(new), Some(old)) if new.wants_the_same_as(old) => return false,
            _ => self.active = active,
        }
        for watched in self.links.values_mut() {
            watched.start_afresh();
        }
        self.listing = Some(Listing::NewConfig);
        true
    }

    /// `named_at` gives the time at which udev took a link up.
    pub fn take_listing(
        &mut self,
        links: Vec<Link>,
        named_at: impl Fn(&Link) -> Option<Duration>,
        now: Duration,
    ) {
        let was_overrun = self.listing.take() == Some(Listing::Overrun);
        let inherited = std::mem::take(&mut self.inherited);
        for link in links {
            let index = link.id.index;
            if self.links.contains_key(&index) {
                continue;
            }
            let history = inherited.of_link(link.id).cloned();
            if was_overrun {
                self.arrivals.entry(index).or_insert(now);
            } else if inherited.pid != 0 && history.is_none() {
                // It came between two daemons. udev may know when; else, no sooner than the last one's last word.
                let arrived = named_at(&link).unwrap_or(Duration::from_secs(inherited.written));
                self.arrivals.entry(index).or_insert(arrived);
            }
            self.links.insert(index, Watched::new(link, history));
        }
        self.look_at_all();
    }

    pub fn has_lost_events(&self) -> bool {
        self.listing == Some(Listing::Overrun)
    }

    pub fn take_work(&mut self) -> Work {
        self.has_work = false;
        std::mem::take(&mut self.work)
    }

    /// Takes out of the plan for this link what may not be done now.
    pub fn decide(&mut self, inspected: Inspected, plan: &mut Plan, now: Duration) -> Decision {
        let Inspected {
            link,
            network_file,
            is_serving,
            network,
        } = inspected;
        let index = link.id.index;
        if !self.is_of_interest(&link) {
            self.stop_watching(index);
            return Decision::default();
        }
        let known = self
            .links
            .remove(&index)
            .filter(|watched| watched.link.id == link.id);
        let mut watched = known.unwrap_or_else(|| Watched::new(link.clone(), None));
        // Its first start is the moment for what had to wait for that, however long ago it arrived.
        if watched.link.state == AdminState::NeverUp && link.is_up() {
            watched.forget_failures();
            self.arrivals.insert(index, now);
        }
        let situation = Situation {
            is_new: link.state == AdminState::NeverUp
                || self.has_arrived_within(NEW_FOR, index, now),
            cni_disagrees: self.links.values().any(|other| other.mtu_is_the_cnis),
            ..Situation::new(self.active().map(|active| &active.config.0), is_serving)
                .among(&network, &link)
        };
        watched.link = link;
        let context = ReconcileContext {
            situation,
            network: &network,
            network_file: network_file.as_ref(),
            now,
        };
        let decision = watched.reconcile(plan, context);
        self.links.insert(index, watched);
        decision
    }

    /// Takes in what came of a decision, and gives the failures that are new.
    pub fn record(&mut self, index: u32, applied: &Applied, now: Duration) -> Vec<Finding> {
        let Some(watched) = self.links.get_mut(&index) else {
            return Vec::new();
        };
        for drop_in in &applied.drop_ins {
            self.reloads.allow(&drop_in.network_file);
        }
        watched.record(applied, self.arrivals.contains_key(&index), now)
    }

    /// Keeps of the `owed` reloads those that are to start now, and gives a warning for each that needs consent.
    pub fn choose_reloads(
        &mut self,
        owed: &mut Vec<NetworkFile>,
        is_serving: bool,
        now: Duration,
    ) -> Vec<Finding> {
        let may_disturb = !is_serving
            || self
                .active()
                .is_some_and(|active| active.config.0.repair() == Repair::All);
        self.reloads.choose(owed, may_disturb, now)
    }

    pub fn end_reload(&mut self, file: NetworkFile, has_worked: bool, now: Duration) {
        self.reloads.end(&file.name, has_worked, now);
        for &index in &file.links {
            self.look_at(index);
        }
        if has_worked {
            self.work.reloaded.push(file);
        }
        self.wake();
    }

    fn has_arrived_within(&self, time: Duration, index: u32, now: Duration) -> bool {
        self.arrivals
            .get(&index)
            .is_some_and(|arrived| now < *arrived + time)
    }
}

impl Inspected {
    /// Whether an MTU is about to change, or networkd would lower it. Listing the pods is too slow for every event.
    pub fn concerns_pods(&self, plan: &Plan) -> bool {
        let pinned = self.network_file.as_ref().and_then(|file| file.pinned_mtu);
        plan.changes().any(|change| change.setting == Key::Mtu)
            || !plan.drop_ins.is_empty()
            || pinned.is_some_and(|pinned| pinned < self.link.mtu)
    }
}
