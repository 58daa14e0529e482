//! Decides what may be done to one link now, and keeps count of what came of it.

use std::collections::BTreeSet;
use std::time::Duration;

use prejoin_core::config::Repair;
use prejoin_core::driver;
use prejoin_core::finding::{Explain, Finding, Severity};
use prejoin_core::model::{Applied, DropIn, Kind, Link, NetworkFile, PodNetwork};
use prejoin_core::plan::{LinkPlan, Plan};

use crate::state::{LinkHistory, Repairable};
use crate::status::{Drift, Objection, Past, Situation};

/// An interface, or a virtual link that a rule names.
#[derive(Debug, Default)]
pub struct Watched {
    pub link: Link,
    pub history: LinkHistory,
    pub mtu_is_the_cnis: bool,
    /// As of the last look. When it has moved, the driver has restarted its queues.
    carrier_changes: u32,
    /// What has had its wanted value.
    tuned: BTreeSet<Repairable>,
    /// A write that fails makes events of its own, so only the periodic check tries it again.
    failed: BTreeSet<Repairable>,
    /// Failures that did not count, since each setting last had its value.
    excused: BTreeSet<Repairable>,
    /// What is being written now, and whether a restart of the queues had reset it.
    pending: Vec<(Repairable, bool)>,
    /// What has been logged, and still holds.
    logged: Vec<Finding>,
}

#[derive(Clone, Copy, Debug)]
pub struct ReconcileContext<'a> {
    pub situation: Situation,
    pub network: &'a PodNetwork,
    pub network_file: Option<&'a NetworkFile>,
    /// Since boot.
    pub now: Duration,
}

#[derive(Debug, Default)]
pub struct Decision {
    /// Whether anything is left in the plan.
    pub applies: bool,
    /// Those that are new.
    pub findings: Vec<Finding>,
}

impl Watched {
    pub fn new(link: Link, history: Option<LinkHistory>) -> Self {
        let history = history.unwrap_or(LinkHistory {
            id: link.id,
            settings: [].into(),
        });
        Self {
            carrier_changes: link.carrier_changes,
            link,
            history,
            ..Self::default()
        }
    }

    pub fn allow_retries(&mut self) {
        self.failed.clear();
    }

    /// A driver may refuse on a link that has never been up what it takes afterwards.
    pub fn forget_failures(&mut self) {
        self.failed.clear();
        for attempts in self
            .history
            .settings
            .values_mut()
            .filter(|attempts| attempts.failure.is_some())
        {
            attempts.start_afresh();
        }
    }

    /// For a new config. The counts of repairs stay.
    pub fn start_afresh(&mut self) {
        for attempts in self.history.settings.values_mut() {
            attempts.start_afresh();
        }
        *self = Self::new(self.link.clone(), Some(self.history.clone()));
    }

    /// Takes out of the plan for this link what may not be done now.
    pub fn reconcile(&mut self, plan: &mut Plan, context: ReconcileContext<'_>) -> Decision {
        let mut findings = std::mem::take(&mut plan.findings);
        self.mtu_is_the_cnis = false;
        self.pending.clear();
        if let Some(link) = plan.links.first_mut() {
            let has_restarted = self.carrier_changes != self.link.carrier_changes;
            self.carrier_changes = self.link.carrier_changes;
            let reset = if has_restarted {
                driver::of(&self.link.driver).reset_by_restart
            } else {
                &[]
            };
            self.excuse_failures(reset);
            self.note_what_holds(link);
            self.hold_back(link, context, &mut findings);
            self.pending.extend(link.changes().map(|change| {
                (
                    (&change.setting).into(),
                    reset.contains(&change.setting.kind()),
                )
            }));
        }
        if plan.links.is_empty() || !self.may_pin(plan, context) {
            plan.drop_ins.clear();
        }
        if let Some(file) = context.network_file {
            let floor = context.network.floor_of_file(file);
            plan.drop_ins
                .retain(|drop_in| drop_in.to.is_none_or(|mtu| mtu >= floor));
            if plan.drop_ins.is_empty() && file.pinned_mtu.is_some_and(|pinned| pinned < floor) {
                // networkd would set the pinned MTU at its next restart, and ask no one.
                plan.drop_ins.extend(file.toward(Some(floor)));
            }
        }
        if !plan.drop_ins.is_empty() {
            self.pending.push((Repairable::DropIn, false));
        }

        let logged = std::mem::replace(&mut self.logged, findings.clone());
        findings.retain(|finding| !logged.contains(finding));
        Decision {
            applies: !self.pending.is_empty(),
            findings,
        }
    }

    /// Takes in what came of [`Self::reconcile`]'s plan, and gives the failures that are new.
    pub fn record(
        &mut self,
        applied: &Applied,
        has_just_arrived: bool,
        now: Duration,
    ) -> Vec<Finding> {
        let mut failures = applied.findings.clone();
        failures.retain(|finding| finding.severity != Severity::Note);
        for (subject, was_reset) in std::mem::take(&mut self.pending) {
            let (worked, own_failure) = match &subject {
                Repairable::Setting(key) => (
                    applied.changes.iter().any(|change| change.setting == *key),
                    applied
                        .failures
                        .iter()
                        .find(|(failed, _)| failed == key)
                        .map(|(_, finding)| finding),
                ),
                Repairable::DropIn => (!applied.drop_ins.is_empty(), None),
            };
            let attempts = self.history.settings.entry(subject.clone()).or_default();
            attempts.failure = own_failure
                .or(failures.first())
                .filter(|_| !worked)
                .cloned();
            // A new link's first tuning is no repair. A failure always counts, so that retries end too.
            let is_repair = self.tuned.contains(&subject) || !has_just_arrived;
            attempts.repairs += u64::from(worked && is_repair);
            // A queue restart resets this setting, so restoring it does not count toward the back-off.
            if !worked || is_repair && !was_reset {
                attempts.add(now);
            }
            if worked {
                self.tuned.insert(subject);
            } else {
                self.failed.insert(subject);
            }
        }
        failures.retain(|finding| !self.logged.contains(finding));
        self.logged.extend_from_slice(&failures);
        failures
    }

    /// A write that a restart of the queues overtook is tried again at once, and does not count toward the back-off.
    /// That goes only once in a row, in case the write itself causes the restart.
    fn excuse_failures(&mut self, reset: &[Kind]) {
        for subject in self.failed.clone() {
            let is_overtaken =
                matches!(&subject, Repairable::Setting(key) if reset.contains(&key.kind()));
            if is_overtaken && self.excused.insert(subject.clone()) {
                self.failed.remove(&subject);
                self.history
                    .settings
                    .entry(subject)
                    .or_default()
                    .take_back();
            }
        }
    }

    fn note_what_holds(&mut self, link: &LinkPlan) {
        let differing: BTreeSet<_> = link.changes().map(|change| &change.setting).collect();
        for target in link
            .targets
            .values()
            .flatten()
            .filter(|target| !differing.contains(&target.setting))
        {
            let subject = Repairable::from(&target.setting);
            self.failed.remove(&subject);
            self.excused.remove(&subject);
            // The entry also makes each counter start from a zero that Prometheus has seen.
            self.history
                .settings
                .entry(subject.clone())
                .or_default()
                .failure = None;
            self.tuned.insert(subject);
        }
    }

    fn hold_back(
        &mut self,
        link: &mut LinkPlan,
        context: ReconcileContext<'_>,
        findings: &mut Vec<Finding>,
    ) {
        let mut held = BTreeSet::new();
        let cni = context.situation.cni;
        for change in link.changes() {
            let subject = Repairable::from(&change.setting);
            let objection = context
                .situation
                .objection_to(change, self.past(&subject, context.now));
            let failure = self
                .history
                .settings
                .get(&subject)
                .and_then(|attempts| attempts.failure.clone());
            if objection == Some(Objection::BelongsToCni) && !context.situation.is_new {
                self.mtu_is_the_cnis = true;
            }
            findings.extend(failure.or(objection.map(|_| {
                Drift {
                    change,
                    objection,
                    cni,
                }
                .warning()
            })));
            if objection.is_some() || self.failed.contains(&subject) {
                held.insert(change.setting.clone());
            }
        }
        link.leave_alone(held);
    }

    /// A reload makes every link under the file drop its lease, so this one's being new is not enough.
    fn may_pin(
        &self,
        plan: &Plan,
        ReconcileContext { situation, now, .. }: ReconcileContext<'_>,
    ) -> bool {
        let is_alone = plan.drop_ins.iter().all(|drop_in| drop_in.links.len() == 1);
        let may_reload = Situation {
            is_new: situation.is_new && is_alone,
            ..situation
        }
        .may_reload_networkd();
        let follows_the_cni = plan
            .drop_ins
            .iter()
            .all(|drop_in| self.follows_the_cni(drop_in, situation));
        (may_reload || follows_the_cni)
            // networkd sets its own MTU before it raises a link, and a lower one from before that must not be pinned.
            && self.link.is_up()
            && self.past(&Repairable::DropIn, now) != Past::Contested
    }

    /// A drop-in that was raised for the sake of pods comes down again once aws-node has lowered the link.
    fn follows_the_cni(&self, drop_in: &DropIn, situation: Situation) -> bool {
        let DropIn {
            from: Some(from),
            to: Some(to),
            ..
        } = *drop_in
        else {
            return false;
        };
        situation.repair != Repair::None
            && to < from
            && to == self.link.mtu
            && situation.eni_mtu == Some(to)
    }

    fn past(&self, subject: &Repairable, now: Duration) -> Past {
        if self
            .history
            .settings
            .get(subject)
            .is_some_and(|attempts| attempts.is_backing_off(now))
        {
            Past::Contested
        } else if self.tuned.contains(subject) {
            Past::Tuned
        } else {
            Past::Untuned
        }
    }
}
