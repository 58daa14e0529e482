//! Keeps one link as the active config wants it, through the same planner and the same steps as `apply`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::ledger::LinkLedger;
use super::policy::{Drift, Objection, Past, Situation};
use crate::apply::{self, OnError};
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity};
use crate::host::Host;
use crate::kernel::KernelError;
use crate::link::{AdminState, Link};
use crate::node::Active;
use crate::plan::{self, Change, LinkPlan, Plan};
use crate::store::{Lock, Store};

pub const NEW_FOR: Duration = Duration::from_secs(30);
/// Stands for the link's networkd drop-in where settings are counted.
const DROP_IN: &str = "networkd";
const TIME_ALLOWED: Duration = Duration::from_secs(60);

/// A card, or a virtual link that a rule names.
#[derive(Debug)]
pub struct Watched {
    pub link: Link,
    pub ledger: LinkLedger,
    /// `None` while no rule governs it.
    pub in_sync: Option<bool>,
    pub contested: BTreeSet<String>,
    pub mtu_is_the_cnis: bool,
    /// As of the last look. When it has moved, the driver has restarted its queues.
    carrier_changes: u32,
    /// Settings that have had their wanted value.
    tuned: BTreeSet<String>,
    /// A write that fails makes events of its own, so only the periodic check tries it again.
    failed: BTreeSet<String>,
    /// What has been said, and still holds.
    said: Vec<Finding>,
}

/// One look at one link.
pub struct Round<'a> {
    pub host: &'a dyn Host,
    pub store: &'a Store,
    pub lock: &'a Lock,
    pub active: &'a Active,
    /// Every watched link, since one may share this one's `.network` file.
    pub others: &'a dyn Fn() -> Vec<u32>,
    /// Asked only when it matters, since it may run `systemctl`.
    pub is_serving: &'a dyn Fn() -> bool,
    pub cni_disagrees: bool,
    /// Both since boot.
    pub now: Duration,
    pub arrived: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct News {
    pub changes: Vec<Change>,
    pub pinned: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Watched {
    pub fn new(link: Link, ledger: Option<LinkLedger>) -> Self {
        let ledger = ledger.unwrap_or(LinkLedger { id: link.id, settings: [].into() });
        Self {
            carrier_changes: link.carrier_changes,
            link,
            ledger,
            in_sync: None,
            contested: [].into(),
            mtu_is_the_cnis: false,
            tuned: [].into(),
            failed: [].into(),
            said: Vec::new(),
        }
    }

    pub fn allow_retries(&mut self) {
        self.failed.clear();
    }

    /// For a new config. The counts of repairs stay.
    pub fn start_afresh(&mut self) {
        self.ledger.settings.values_mut().for_each(super::ledger::History::start_afresh);
        *self = Self::new(self.link.clone(), Some(self.ledger.clone()));
    }

    /// [`Self::link`] must be fresh.
    pub fn reconcile(&mut self, round: &Round<'_>) -> Result<News, KernelError> {
        let mut plan = self.plan(round)?;
        let mut news = News { findings: std::mem::take(&mut plan.findings), ..News::default() };
        (self.contested, self.mtu_is_the_cnis) = ([].into(), false);
        let Some(link) = plan.links.first() else {
            self.in_sync = None;
            return Ok(news);
        };
        let wiped = self.take_stock(link);
        let mut is_in_sync = !link.is_refused();
        if !(link.steps.is_empty() && plan.drop_ins.is_empty()) {
            let situation = self.situation(round);
            is_in_sync &= self.hold_back(&mut plan.links[0], situation, round.now, &mut news.findings);
            is_in_sync &= self.hold_back_drop_in(&mut plan, situation, round.now);
            is_in_sync &= self.carry_out(round, &plan, &wiped, &mut news)?;
        }
        self.in_sync = Some(is_in_sync);
        let said = std::mem::replace(&mut self.said, news.findings.clone());
        news.findings.retain(|finding| !said.contains(finding));
        Ok(news)
    }

    /// Notes which settings are as wanted, and gives those that a restart of the queues has wiped.
    fn take_stock(&mut self, link: &LinkPlan) -> Vec<String> {
        let differing: BTreeSet<_> = link.steps.iter().flat_map(|step| step.values().into_keys()).collect();
        for target in link.targets.values().flatten().filter(|target| !differing.contains(&target.setting)) {
            self.tuned.insert(target.setting.clone());
            self.failed.remove(&target.setting);
            // The entry also makes each counter start from a zero that Prometheus has seen.
            self.ledger.settings.entry(target.setting.clone()).or_default().failure = None;
        }
        let has_restarted =
            std::mem::replace(&mut self.carrier_changes, self.link.carrier_changes) != self.link.carrier_changes;
        let wiped = link.steps.iter().filter(|step| has_restarted && step.kind.follows_queues());
        wiped.flat_map(|step| step.values().into_keys()).collect()
    }

    fn situation(&self, round: &Round<'_>) -> Situation {
        Situation {
            repair: round.active.config.0.repair(),
            is_new: self.link.state == AdminState::NeverUp
                || round.arrived.is_some_and(|arrived| round.now < arrived + NEW_FOR),
            is_serving: (round.is_serving)(),
            cni_disagrees: round.cni_disagrees,
        }
    }

    /// The plan for this link alone, with no probe: that would restart its queues behind the CNI's back.
    fn plan(&self, round: &Round<'_>) -> Result<Plan, KernelError> {
        let Round { host, active, .. } = round;
        let index = self.link.id.index;
        let mut links = vec![self.link.clone()];
        if !host.network_files(&[index]).is_empty() {
            let files = host.network_files(&(round.others)());
            let sharers = files.iter().filter(|file| file.links.contains(&index)).flat_map(|file| &file.links);
            links.extend(sharers.filter(|other| **other != index).filter_map(|other| host.link(*other).ok()));
        }
        let observed = host.observe_links(links, &active.config.0, active.primary, Vec::new())?;
        let mut plan = plan::plan_links(&active.config.0, &observed);
        plan.links.retain(|link| link.card.link.id.index == index);
        plan.links.iter_mut().for_each(|link| link.xdp = None);
        Ok(plan)
    }

    /// Takes out of the plan what may not be done now, and says whether all of it is left.
    fn hold_back(
        &mut self,
        link: &mut LinkPlan,
        situation: Situation,
        now: Duration,
        findings: &mut Vec<Finding>,
    ) -> bool {
        let mut held = BTreeSet::new();
        for change in link.steps.iter().flat_map(|step| &step.changes) {
            let objection = situation.objection_to(change, self.past(&change.setting, now));
            let failure = self.ledger.settings.get(&change.setting).and_then(|history| history.failure.clone());
            self.contested
                .extend((objection == Some(Objection::Contested) && failure.is_none()).then(|| change.setting.clone()));
            self.mtu_is_the_cnis |= objection == Some(Objection::BelongsToCni) && !situation.is_new;
            findings.extend(failure.or(objection.map(|_| Drift { change, objection }.warning())));
            if objection.is_some() || self.failed.contains(&change.setting) {
                held.insert(change.setting.clone());
            }
        }
        let holds_nothing = held.is_empty();
        link.leave_alone(held);
        holds_nothing
    }

    /// Likewise. A reload makes every link under the file drop its lease, so this one's being new is not enough.
    fn hold_back_drop_in(&self, plan: &mut Plan, situation: Situation, now: Duration) -> bool {
        let is_alone = plan.drop_ins.iter().all(|drop_in| drop_in.links.len() == 1);
        let may_reload = Situation { is_new: situation.is_new && is_alone, ..situation }.may_reload_networkd();
        // networkd sets its own MTU before it raises a link, and a lower one from before that must not be pinned.
        may_reload && self.link.is_up() && self.past(DROP_IN, now) != Past::Contested
            || std::mem::take(&mut plan.drop_ins).is_empty()
    }

    /// Says whether it all worked.
    fn carry_out(
        &mut self,
        round: &Round<'_>,
        plan: &Plan,
        wiped: &[String],
        news: &mut News,
    ) -> Result<bool, KernelError> {
        let settings =
            plan.changes().map(|change| change.setting.as_str()).chain(plan.drop_ins.first().map(|_| DROP_IN));
        let settings: Vec<_> = settings.collect();
        if settings.is_empty() {
            return Ok(true);
        }
        let applied = apply::apply(
            round.host,
            round.store,
            round.lock,
            plan,
            OnError::KeepWhatWorks,
            Deadline::after(TIME_ALLOWED),
        );
        // A link that has vanished is no failure.
        round.host.link(self.link.id.index)?;

        let failures: Vec<_> =
            applied.findings.into_iter().filter(|finding| finding.severity != Severity::Note).collect();
        for setting in settings {
            let worked = applied.changes.iter().any(|change| change.setting == setting)
                || setting == DROP_IN && !applied.drop_ins.is_empty();
            let was_tuned = self.tuned.contains(setting);
            let history = self.ledger.settings.entry(setting.to_owned()).or_default();
            let failure = failures.iter().find(|failure| failure.message.contains(setting)).or(failures.first());
            history.failure = failure.filter(|_| !worked).cloned();
            // A new link's first tuning is no sign of a rival, but a failure counts, so that retries end too.
            if was_tuned || !worked || round.arrived.is_none() {
                history.repairs += u64::from(worked);
                // Nor is the driver a rival, however often others restart it.
                if !worked || wiped.iter().all(|wiped| wiped != setting) {
                    history.note_attempt(round.now);
                }
            }
            (if worked { &mut self.tuned } else { &mut self.failed }).insert(setting.to_owned());
        }
        news.changes = applied.changes;
        news.pinned = applied.drop_ins.into_iter().map(|drop_in| drop_in.network_file).collect();
        news.findings.extend_from_slice(&failures);
        Ok(failures.is_empty())
    }

    fn past(&self, setting: &str, now: Duration) -> Past {
        if self.ledger.settings.get(setting).is_some_and(|history| history.is_backing_off(now)) {
            Past::Contested
        } else if self.tuned.contains(setting) {
            Past::Tuned
        } else {
            Past::Untuned
        }
    }
}
