//! Performs the policy's actions on the host, and feeds it what came of them.

use std::path::Path;
use std::time::{Duration, SystemTime};

use prejoin_core::deadline::Deadline;
use prejoin_core::file::replace_file;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{GateResult, Link, NetworkFile, Reason};
use prejoin_core::plan;

use super::hooks::HookStarter;
use super::metrics;
use super::policy::{Action, Event, Inspected, Policy};
use crate::apply::{self, Host, OnError, Terms, is_serving};
use crate::hooks::each_link;
use crate::kernel::KernelError;
use crate::state::{Lock, RepairHistory};
use crate::status::{self, Known};
use crate::system::{log, systemd};
use crate::{pods, publish};

const TIME_TO_APPLY: Duration = Duration::from_secs(60);

pub struct Shell<'a> {
    host: &'a dyn Host,
    pub policy: Policy,
    /// Starts a reload in the background. Its end must come back as [`Event::Reloaded`].
    start_reload: &'a dyn Fn(NetworkFile),
    /// It stays so until reboot.
    has_served: bool,
    /// When the links were last looked at, which a lock that is stuck prevents.
    last_check: SystemTime,
    hooks: HookStarter,
    pass_trouble: Recurring,
    report_trouble: Recurring,
}

/// Trouble that may come up at every check, and is logged only when it is new.
#[derive(Debug, Default)]
struct Recurring(Vec<Finding>);

impl<'a> Shell<'a> {
    pub fn new(host: &'a dyn Host, start_reload: &'a dyn Fn(NetworkFile)) -> Self {
        let mut policy = Policy::new(status::repair_history(host));
        policy.handle(Event::RecordsRead(apply::recorded_links(host)), host.since_boot());
        let (pass_trouble, report_trouble) = Default::default();
        Self {
            host,
            policy,
            start_reload,
            has_served: false,
            last_check: SystemTime::UNIX_EPOCH,
            hooks: HookStarter::default(),
            pass_trouble,
            report_trouble,
        }
    }

    /// For an event from outside a pass, to which the policy answers only with words.
    pub fn notice(&mut self, event: Event) {
        self.dispatch(event, None, &mut Vec::new());
    }

    /// Does the work that has gathered, unless the lock is someone else's.
    pub fn pass(&mut self) {
        let mut trouble = Vec::new();
        match self.host.store().try_lock() {
            Ok(None) => return,
            Ok(Some(lock)) => {
                // A record that is damaged leaves the last good config in force.
                let config = self.host.store().load().map_err(|error| trouble.push(error.error()));
                for event in config.map(Event::ConfigRead).into_iter().chain([Event::Pass]) {
                    self.dispatch(event, Some(&lock), &mut trouble);
                }
                self.last_check = SystemTime::now();
            }
            Err(error) => {
                trouble.push(error.error());
                self.notice(Event::PassFailed);
            }
        }
        self.pass_trouble.tell(trouble);
    }

    /// Tuning matters more than telling of it, so a failure here is only logged. Says whether another report is due:
    /// nothing announces the death of a gate or a hook, the end of a run that changed no record, or a change in a pod.
    pub fn report(&mut self, metrics_file: &Path) -> bool {
        let history = RepairHistory {
            pid: std::process::id(),
            written: self.host.since_boot().as_secs(),
            metrics_file: Some(metrics_file.to_owned()),
            links: self.policy.history(),
        };
        let saved = self.host.store().save(&history).err().map(|error| error.warning());
        // Halfway through `apply`, the links match neither config. Pods must not be evicted for that.
        let lock = self.host.store().try_lock();
        let is_halfway = matches!(lock, Ok(None));
        let links = self
            .policy
            .is_unlisted()
            .then(|| self.host.links().ok())
            .flatten()
            .unwrap_or_else(|| self.links(&self.policy.watched()));
        let known = Known { links, history, is_serving: self.has_served };
        let report = status::report(self.host, &known, None);
        let text = metrics::text(&report, &known.history, self.policy.active().is_some(), self.last_check);
        let written = replace_file(metrics_file, text.as_bytes(), 0o644).err().map(|error| error.warning());
        let handed_over =
            (!is_halfway).then(|| publish::hand_over(self.host, &report).err()).flatten().map(|error| error.warning());
        let recorded = self.host.store().save(&report.pod_network).err().map(|error| error.warning());
        let awaits_pods = matches!(report.readiness.reason, Some(Reason::PodMtuTooLarge | Reason::CniMtuDiffers));
        let of_pods = awaits_pods.then(|| Finding::warning(&report.readiness.message, "see `prejoin status`"));
        self.report_trouble.tell([saved, written, handed_over, recorded, of_pods].into_iter().flatten().collect());
        let gate = report.gate.filter(|gate| gate.result == GateResult::Unfinished);
        let is_another_at_work = is_halfway || gate.is_some_and(|gate| self.host.is_running(gate.pid, "gate"));
        if let (Ok(Some(lock)), false) = (&lock, is_another_at_work) {
            let settled: Vec<_> = known.links.iter().filter(|link| self.policy.is_settled(link)).collect();
            self.hooks.start_due(self.host, lock, self.policy.active(), &settled).iter().for_each(log::finding);
        }
        self.hooks.is_any_running() || is_another_at_work || awaits_pods
    }

    fn dispatch(&mut self, event: Event, lock: Option<&Lock>, trouble: &mut Vec<Finding>) {
        for action in self.policy.handle(event, self.host.since_boot()) {
            let outcome = match (action, lock) {
                (Action::Say(message), _) => {
                    tracing::info!("{message}");
                    None
                }
                (Action::Report(finding), _) => {
                    log::finding(&finding);
                    None
                }
                (action, lock) => self.perform(action, lock.expect("the policy acts only in a pass"), trouble),
            };
            outcome.into_iter().for_each(|event| self.dispatch(event, lock, trouble));
        }
    }

    fn perform(&mut self, action: Action, lock: &Lock, trouble: &mut Vec<Finding>) -> Option<Event> {
        let host = self.host;
        match action {
            Action::ListLinks => {
                let links = host.links_where(&|link| self.policy.is_of_interest(link));
                let links = links.map_err(|error| trouble.push(error.error())).ok();
                return Some(Event::Listed(
                    links.map(|links| links.into_iter().map(|link| (named_at(host, &link), link)).collect()),
                ));
            }
            Action::Inspect { index, may_await_name } => match self.inspect(index, may_await_name) {
                Ok(event) => return Some(event),
                Err(error) if error.link_is_gone() => return Some(Event::Gone(index)),
                Err(error) => trouble.push(error.error()),
            },
            Action::Apply(index, plan) => {
                let (on_error, deadline) = (OnError::KeepWhatWorks, Deadline::after(TIME_TO_APPLY));
                let terms = Terms { on_error, may_disturb: false, reloads_networkd: false, active: None, deadline };
                let applied = each_link::excusing_restarts(host, lock, || apply::apply(host, lock, &plan, terms));
                // A pass over many links can outlast the watchdog.
                systemd::notify_alive();
                // A link that has vanished is no failure.
                let is_gone = host.link(index).is_err_and(|error| error.link_is_gone());
                return Some(if is_gone { Event::Gone(index) } else { Event::Applied(index, applied) });
            }
            Action::Forget(indexes) => {
                trouble.extend(apply::forget(host, lock, &indexes).err().map(|error| error.warning()))
            }
            Action::FindOwedReloads => {
                let is_any_owed = !host.network_files(&[]).is_empty();
                let mut files = if is_any_owed { host.network_files(&self.policy.watched()) } else { Vec::new() };
                files.retain(|file| file.is_reload_owed);
                return Some(Event::ReloadsOwed { files, is_serving: is_any_owed && self.is_serving() });
            }
            Action::Reload(file) => (self.start_reload)(file),
            // A drop-in that has changed again meanwhile needs another reload.
            Action::Settle(file) if host.pinned_mtu(&file.name) == file.pinned_mtu => {
                trouble.extend(host.settle_reload(&file.name).err().map(|error| error.error()));
            }
            Action::Settle(_) | Action::Say(_) | Action::Report(_) => {}
        }
        None
    }

    fn inspect(&mut self, index: u32, may_await_name: bool) -> Result<Event, KernelError> {
        let (host, link) = (self.host, self.host.link(index)?);
        if may_await_name && link.hardware && host.exists("/run/udev/control") && named_at(host, &link).is_none() {
            return Ok(Event::Unsettled(index));
        }
        let mut found = Inspected { link, ..Inspected::default() };
        let Some(active) = self.policy.active() else { return Ok(Event::Inspected(found.into())) };
        let config = &active.config.0;
        let links = self.with_related(found.link.clone());
        let observed = apply::observe(host, &links, config, active.primary, apply::objects_in_force(host, active))?;
        found.plan = plan::plan_for(index, config, &observed);
        found.network_file = observed.network_files.into_iter().find(|file| file.links.contains(&index));
        let has_changes = found.plan.changes().next().is_some();
        if has_changes && host.link(index)?.carrier_changes != found.link.carrier_changes {
            return Ok(Event::Unsettled(index));
        }
        if found.concerns_pods() {
            found.network = pods::under_config(host, config, active.primary)?;
        }
        // It may run `systemctl`.
        found.is_serving = (has_changes || !found.plan.drop_ins.is_empty()) && self.is_serving();
        Ok(Event::Inspected(found.into()))
    }

    /// With the links that share its `.network` file or are stacked on it. Listing all would take too long beside
    /// thousands of pods.
    fn with_related(&self, link: Link) -> Vec<Link> {
        let (index, mut links, mut next) = (link.id.index, vec![link], 0);
        let add = |links: &mut Vec<Link>, mut indexes: Vec<u32>| {
            indexes.retain(|index| links.iter().all(|link| link.id.index != *index));
            links.extend(self.links(&indexes));
        };
        while let Some(stacked) = links.get(next).map(|link| self.host.stacked_on(link)) {
            add(&mut links, stacked);
            next += 1;
        }
        if !self.host.network_files(&[index]).is_empty() {
            let files = self.host.network_files(&self.policy.watched()).into_iter();
            add(&mut links, files.filter(|file| file.links.contains(&index)).flat_map(|file| file.links).collect());
        }
        links
    }

    fn links(&self, indexes: &[u32]) -> Vec<Link> {
        indexes.iter().filter_map(|index| self.host.link(*index).ok()).collect()
    }

    fn is_serving(&mut self) -> bool {
        self.has_served = self.has_served || is_serving(self.host);
        self.has_served
    }
}

/// The time since boot at which udev took the link up. There is none until it has also renamed it.
fn named_at(host: &dyn Host, link: &Link) -> Option<Duration> {
    let entry = host.text_of(&format!("/run/udev/data/n{}", link.id.index))?;
    entry.lines().find_map(|line| line.strip_prefix("I:")?.parse().ok()).map(Duration::from_micros)
}

impl Recurring {
    fn tell(&mut self, trouble: Vec<Finding>) {
        trouble.iter().filter(|finding| !self.0.contains(finding)).for_each(log::finding);
        self.0 = trouble;
    }
}
