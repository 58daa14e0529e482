//! The daemon's policy: state and an event in, actions out. The daemon performs each action, and feeds back what
//! came of it as another event. An event on a link that is not watched costs one match of the rules.

mod reconcile;
mod reloads;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use prejoin_core::config::Repair;
use prejoin_core::driver;
use prejoin_core::finding::Finding;
use prejoin_core::model::{AdminState, Applied, Change, Key, Link, LinkEvent, NetworkFile, PodNetwork};
use prejoin_core::plan::{Active, Plan};

use self::reconcile::{ReconcileContext, ReconcileResult, Watched};
use self::reloads::Reloads;
use crate::state::{LinkHistory, RepairHistory};
use crate::status::Situation;

const NEW_FOR: Duration = Duration::from_secs(30);
const TIME_FOR_UDEV: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub enum Event {
    Link(LinkEvent),
    /// The active config or the owed reloads may have changed.
    StateChanged,
    /// aws-node has started, or the plugin has come or gone.
    CniChanged,
    /// The periodic check, for what sends no event.
    Tick,
    /// Under the lock, so that neither `apply` nor `revert` can be halfway.
    ConfigRead(Option<Active>),
    /// The indexes of the links that have originals or proofs on record.
    RecordsRead(BTreeSet<u32>),
    /// The lock is held, and the work that has gathered can be done.
    Pass,
    /// The lock cannot be had. Trying again at once would only spin, so the periodic check does.
    PassFailed,
    /// With the time at which udev took each link up. `None` if the links could not be listed.
    Listed(Option<Vec<(Option<Duration>, Link)>>),
    Inspected(Box<Inspected>),
    /// udev has yet to rename it, or its queues restarted while it was read.
    Unsettled(u32),
    Gone(u32),
    Applied(u32, Applied),
    ReloadsOwed {
        files: Vec<NetworkFile>,
        is_serving: bool,
    },
    Reloaded(NetworkFile, Option<Finding>),
}

#[derive(Debug, Default)]
pub struct Inspected {
    pub link: Link,
    pub plan: Plan,
    /// The one that governs the link.
    pub network_file: Option<NetworkFile>,
    /// This and the next are found out only where they can matter.
    pub is_serving: bool,
    pub network: PodNetwork,
}

#[derive(Debug)]
pub enum Action {
    ListLinks,
    /// Read the link afresh and plan for it. If it `may_await_name`, first see whether udev has yet to rename it.
    Inspect {
        index: u32,
        may_await_name: bool,
    },
    /// Carry out the plan, and leave its reload of networkd owed.
    Apply(u32, Plan),
    /// Drop the records of links that were deleted.
    Forget(BTreeSet<u32>),
    FindOwedReloads,
    /// Reload networkd and wait for the file's links, in the background.
    Reload(NetworkFile),
    /// Record that the reload is no longer owed.
    Settle(NetworkFile),
    Say(String),
    Report(Finding),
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
    recorded: BTreeSet<u32>,
    reloads: Reloads,
    /// Of the pods that have come or changed since the last periodic check.
    largest_pod_mtu: u32,
    work: Work,
    postponed_listing: Option<Listing>,
}

/// What waits for the next pass.
#[derive(Debug, Default)]
struct Work {
    is_due: bool,
    listing: Option<Listing>,
    dirty: BTreeSet<u32>,
    deleted: BTreeSet<u32>,
    reloaded: Vec<NetworkFile>,
}

/// Why all links must be listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Listing {
    NewConfig,
    /// Links that turn up have arrived unseen.
    Overrun,
}

impl Policy {
    pub fn new(inherited: RepairHistory) -> Self {
        let work = Work { is_due: true, listing: Some(Listing::NewConfig), ..Work::default() };
        Self { inherited, work, ..Self::default() }
    }

    /// `now` is the time since boot.
    pub fn handle(&mut self, event: Event, now: Duration) -> Vec<Action> {
        match event {
            Event::Link(event) => self.notice(event, now),
            Event::StateChanged => self.work.is_due = true,
            Event::CniChanged => self.look_at_all(),
            Event::Tick => self.check_all(now),
            Event::ConfigRead(active) => return self.follow(active).into_iter().collect(),
            Event::RecordsRead(indexes) => self.recorded = indexes,
            Event::Pass if self.work.listing.is_some() => return vec![Action::ListLinks],
            Event::Pass => return self.take_work(now),
            Event::PassFailed => self.work.is_due = false,
            Event::Listed(links) => return self.take_listing(links, now),
            Event::Inspected(inspected) => return self.reconcile(*inspected, now),
            Event::Unsettled(index) => self.look_at(index),
            Event::Gone(index) => self.stop_watching(index),
            Event::Applied(index, applied) => return self.record(index, &applied, now),
            Event::ReloadsOwed { files, is_serving } => {
                return self.reloads.start(files, !is_serving || self.repair() == Repair::All, now);
            }
            Event::Reloaded(file, failure) => return vec![self.end_reload(file, failure, now)],
        }
        Vec::new()
    }

    /// Whether [`Self::watched`] may lack links, because a listing is still to come.
    pub fn is_unlisted(&self) -> bool {
        self.work.listing.or(self.postponed_listing).is_some()
    }

    pub fn has_work(&self) -> bool {
        self.work.is_due
    }

    pub fn active(&self) -> Option<&Active> {
        self.active.as_ref()
    }

    pub fn watched(&self) -> Vec<u32> {
        self.links.keys().copied().collect()
    }

    /// Whether the daemon has done all that it may for the link.
    pub fn is_settled(&self, link: &Link) -> bool {
        !self.work.dirty.contains(&link.id.index)
            && self.links.get(&link.id.index).is_some_and(|watched| {
                (watched.link.state, watched.link.carrier_changes) == (link.state, link.carrier_changes)
            })
    }

    pub fn is_of_interest(&self, link: &Link) -> bool {
        link.hardware || self.active().is_some_and(|active| active.config.0.rule_for(link, active.primary).is_some())
    }

    pub fn history(&self) -> Vec<LinkHistory> {
        self.links.values().map(|watched| &watched.history).chain(&self.inherited.links).cloned().collect()
    }

    fn repair(&self) -> Repair {
        self.active().map_or(Repair::None, |active| active.config.0.repair())
    }

    fn notice(&mut self, event: LinkEvent, now: Duration) {
        match event {
            LinkEvent::Changed { link, has_arrived } => {
                let index = link.id.index;
                if has_arrived {
                    self.arrivals.insert(index, now);
                }
                if driver::is_pod_link(&link) && link.mtu > self.largest_pod_mtu && !self.is_of_interest(&link) {
                    self.largest_pod_mtu = link.mtu;
                    self.look_at_all();
                }
                if self.is_of_interest(&link) {
                    self.links.entry(index).or_insert_with(|| Watched::new(*link, None));
                }
                self.look_at(index);
            }
            LinkEvent::Removed { index, is_deleted } => {
                self.arrivals.remove(&index);
                self.stop_watching(index);
                // One that has moved to another namespace may come back, and still needs its originals.
                if is_deleted && self.recorded.remove(&index) {
                    self.work.is_due |= self.work.deleted.insert(index);
                }
            }
            LinkEvent::SettingChanged(index) => self.look_at(index),
            LinkEvent::Overrun => {
                (self.work.is_due, self.work.listing) = (true, self.work.listing.or(Some(Listing::Overrun)))
            }
        }
    }

    fn look_at(&mut self, index: u32) {
        if self.links.contains_key(&index) {
            self.work.dirty.insert(index);
            self.work.is_due = true;
        }
    }

    fn look_at_all(&mut self) {
        self.work.dirty.extend(self.links.keys());
        self.work.is_due = true;
    }

    fn stop_watching(&mut self, index: u32) {
        if self.links.remove(&index).is_some() {
            self.recorded.insert(index);
            self.work.is_due = true;
        }
    }

    /// Links always send events, so this need not list them.
    fn check_all(&mut self, now: Duration) {
        self.look_at_all();
        self.largest_pod_mtu = 0;
        self.work.listing = self.work.listing.or(self.postponed_listing.take());
        self.links.values_mut().for_each(Watched::allow_retries);
        self.reloads.allow_retries();
        self.arrivals.retain(|_, arrived| now < *arrived + NEW_FOR);
    }

    fn follow(&mut self, active: Option<Active>) -> Option<Action> {
        let message = match (&active, &self.active) {
            (None, None) => return None,
            (Some(new), Some(old)) if new.wants_the_same_as(old) => return None,
            (Some(new), _) => format!("following the config from {}", new.source),
            (None, _) => "there is no active config any more, so only watching".to_owned(),
        };
        self.active = active;
        self.links.values_mut().for_each(Watched::start_afresh);
        self.work.listing = Some(Listing::NewConfig);
        Some(Action::Say(message))
    }

    fn take_listing(&mut self, links: Option<Vec<(Option<Duration>, Link)>>, now: Duration) -> Vec<Action> {
        let listing = self.work.listing.take();
        let Some(links) = links else {
            self.postponed_listing = listing;
            return self.take_work(now);
        };
        let (inherited, was_overrun) = (std::mem::take(&mut self.inherited), listing == Some(Listing::Overrun));
        for (named_at, link) in links {
            let history = inherited.of_link(link.id).cloned();
            // It came between two daemons. udev may know when; else, no sooner than the last one's last word.
            let between_daemons = (inherited.pid != 0 && history.is_none())
                .then(|| named_at.unwrap_or(Duration::from_secs(inherited.written)));
            let arrived = if was_overrun { Some(now) } else { between_daemons };
            if let Some(arrived) = arrived.filter(|_| !self.links.contains_key(&link.id.index)) {
                self.arrivals.entry(link.id.index).or_insert(arrived);
            }
            self.links.entry(link.id.index).or_insert_with(|| Watched::new(link, history));
        }
        self.work.dirty.extend(self.links.keys());
        let said = was_overrun.then(|| Action::Say("events were lost, so every interface was read again".to_owned()));
        said.into_iter().chain(self.take_work(now)).collect()
    }

    fn take_work(&mut self, now: Duration) -> Vec<Action> {
        let Work { dirty, deleted, reloaded, .. } = std::mem::take(&mut self.work);
        // An interface arrives as `eth0`. Where rules go by name, the one for its lasting name must get it.
        let mut rules = self.active().into_iter().flat_map(|active| &active.config.0.interfaces);
        let goes_by_name = rules.any(|rule| rule.selector.name().is_some());
        let inspect = |index| {
            let is_fresh = self.arrivals.get(&index).is_some_and(|arrived| now < *arrived + TIME_FOR_UDEV);
            Action::Inspect { index, may_await_name: goes_by_name && is_fresh }
        };
        let mut actions: Vec<_> = reloaded.into_iter().map(Action::Settle).collect();
        actions.extend((!deleted.is_empty()).then_some(Action::Forget(deleted)));
        actions.extend(dirty.into_iter().filter(|index| self.links.contains_key(index)).map(inspect));
        actions.push(Action::FindOwedReloads);
        actions
    }

    fn reconcile(&mut self, inspected: Inspected, now: Duration) -> Vec<Action> {
        let Inspected { link, plan, network_file, is_serving, network } = inspected;
        let index = link.id.index;
        if !self.is_of_interest(&link) {
            self.stop_watching(index);
            return Vec::new();
        }
        let mut known = self.links.remove(&index).filter(|watched| watched.link.id == link.id);
        // Its first start is the moment for what had to wait for that, however long ago it arrived.
        if let Some(watched) = &mut known
            && watched.link.state == AdminState::NeverUp
            && link.is_up()
        {
            watched.forget_failures();
            self.arrivals.insert(index, now);
        }
        let situation = Situation {
            is_new: link.state == AdminState::NeverUp
                || self.arrivals.get(&index).is_some_and(|arrived| now < *arrived + NEW_FOR),
            cni_disagrees: self.links.values().any(|other| other.mtu_is_the_cnis),
            ..Situation::new(self.active().map(|active| &active.config.0), is_serving).among(&network, &link)
        };
        let watched = self.links.entry(index).or_insert(known.unwrap_or_else(|| Watched::new(link.clone(), None)));
        watched.link = link;
        let context = ReconcileContext { situation, network: &network, network_file: network_file.as_ref(), now };
        let ReconcileResult { plan, findings } = watched.reconcile(plan, context);
        findings.into_iter().map(Action::Report).chain(plan.map(|plan| Action::Apply(index, plan))).collect()
    }

    fn record(&mut self, index: u32, applied: &Applied, now: Duration) -> Vec<Action> {
        let Some(watched) = self.links.get_mut(&index) else { return Vec::new() };
        let failures = watched.record(applied, self.arrivals.contains_key(&index), now);
        applied.drop_ins.iter().for_each(|drop_in| self.reloads.allow(&drop_in.network_file));
        let say = |Change { link, setting, from, to, .. }: &Change| {
            Action::Say(format!("set {setting} on {link} from {from} to {to}"))
        };
        applied.changes.iter().map(say).chain(failures.into_iter().map(Action::Report)).collect()
    }

    fn end_reload(&mut self, file: NetworkFile, failure: Option<Finding>, now: Duration) -> Action {
        self.reloads.end(&file.name, failure.is_none(), now);
        file.links.iter().for_each(|index| self.look_at(*index));
        self.work.is_due = true;
        failure.map_or_else(
            || {
                let said = format!("reloaded networkd after a change to the drop-in for {}", file.name);
                self.work.reloaded.push(file);
                Action::Say(said)
            },
            Action::Report,
        )
    }
}

impl Inspected {
    /// Whether an MTU is about to change, or networkd would lower it. Listing the pods is too slow for every event.
    pub fn concerns_pods(&self) -> bool {
        let pinned = self.network_file.as_ref().and_then(|file| file.pinned_mtu);
        self.plan.changes().any(|change| change.setting == Key::Mtu)
            || !self.plan.drop_ins.is_empty()
            || pinned.is_some_and(|pinned| pinned < self.link.mtu)
    }
}
