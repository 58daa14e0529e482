//! The daemon's work on the links: one straight pass over all that has gathered, around the policy's decisions.

use std::fs;
use std::time::{Duration, SystemTime};

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, add_new, warning_of};
use prejoin_core::model::{Change, Link, NetworkFile};
use prejoin_core::plan::Plan;
use tokio::sync::mpsc::UnboundedSender;

use super::policy::{Inspected, Policy};
use crate::apply::{Machine, Mode, Pass, Wanted, forget_links, is_serving, reload_and_wait};
use crate::kernel::Kernel;
use crate::pods::under_config;
use crate::state::{Lock, State};
use crate::system::log::Recurring;
use crate::system::{exists, log, networkd, since_boot, systemd};

const TIME_TO_APPLY: Duration = Duration::from_secs(60);
const TIME_TO_RELOAD: Duration = Duration::from_secs(60);

/// The end of a reload of networkd for this file.
pub type Reloaded = (NetworkFile, Result<()>);

pub struct Repairer<'a> {
    pub machine: &'a Machine,
    pub policy: Policy,
    reloaded: UnboundedSender<Reloaded>,
    /// It stays so until reboot.
    pub has_served: bool,
    /// When the links were last looked at, which a lock that is stuck prevents.
    pub last_check: SystemTime,
    trouble: Recurring,
}

impl<'a> Repairer<'a> {
    pub fn new(machine: &'a Machine, reloaded: UnboundedSender<Reloaded>) -> Self {
        // The daemon has the whole of its history anew, less the counts.
        let history = machine
            .state
            .read()
            .inspect_err(log::finding)
            .unwrap_or_default();
        let mut repairer = Self {
            machine,
            policy: Policy::new(history),
            reloaded,
            has_served: false,
            last_check: SystemTime::UNIX_EPOCH,
            trouble: Recurring::default(),
        };
        repairer.note_recorded_links();
        repairer
    }

    pub fn note_recorded_links(&mut self) {
        let records = self.machine.state.link_records();
        let here = records
            .links()
            .filter(|id| id.namespace == self.machine.kernel.platform.namespace);
        self.policy.recorded = here.map(|id| id.index).collect();
    }

    /// Does nothing while the lock is someone else's, since `apply` or `revert` may be halfway.
    pub fn pass(&mut self) {
        match self.machine.state.try_lock() {
            Ok(None) => {}
            Ok(Some(lock)) => {
                let trouble = self.pass_under(&lock);
                self.trouble.tell(trouble);
                self.last_check = SystemTime::now();
            }
            Err(error) => {
                self.policy.postpone_work();
                self.trouble.tell(vec![error]);
            }
        }
    }

    fn pass_under(&mut self, lock: &Lock) -> Vec<Finding> {
        let mut trouble = Vec::new();
        trouble.extend(self.follow_active_config().err());
        if self.policy.needs_listing() {
            trouble.extend(self.list_links().err());
        }
        let work = self.policy.take_work();
        for file in work.reloaded {
            // A drop-in that has changed again meanwhile needs another reload.
            if networkd::pinned_mtu(&file.name) == file.pinned_mtu {
                trouble.extend(self.machine.state.settle_reload(&file.name).err());
            }
        }
        if !work.deleted.is_empty() {
            trouble.extend(warning_of(forget_links(self.machine, lock, &work.deleted)));
        }
        for index in work.dirty {
            let repaired = self.repair(lock, index);
            // A link that has vanished is no failure.
            if self.machine.kernel.is_gone(index) {
                self.policy.stop_watching(index);
            } else {
                add_new(&mut trouble, repaired.err());
            }
        }
        self.start_owed_reloads();
        trouble
    }

    /// A record that cannot be read leaves the last good config in force.
    fn follow_active_config(&mut self) -> Result<()> {
        if self.policy.follow(self.machine.state.find()?) {
            if let Some(active) = self.policy.active() {
                tracing::info!("following the config from {}", active.source);
            } else {
                tracing::info!("there is no active config any more, so only watching");
            }
        }
        Ok(())
    }

    fn list_links(&mut self) -> Result<()> {
        let listed = self
            .machine
            .kernel
            .links_where(&|link| self.policy.is_of_interest(link));
        if listed.is_err() {
            self.policy.postpone_listing();
        } else if self.policy.has_lost_events() {
            tracing::info!("events were lost, so every interface was read again");
        }
        self.policy.take_listing(listed?, named_at, since_boot());
        Ok(())
    }

    fn repair(&mut self, lock: &Lock, index: u32) -> Result<()> {
        let machine = self.machine;
        let Machine { kernel, state, .. } = machine;
        if self.policy.may_await_name(index, since_boot()) && awaits_its_name(&kernel.link(index)?)
        {
            self.policy.look_at(index);
            return Ok(());
        }
        // Only now, since udev may have renamed it just before it said that it had.
        let mut found = Inspected {
            link: kernel.link(index)?,
            ..Inspected::default()
        };
        let Some(active) = self.policy.active() else {
            self.policy
                .decide(found, &mut Plan::default(), since_boot());
            return Ok(());
        };

        let records = state.link_records();
        let wanted = Wanted::in_force(active, &records);
        let mut pass = Pass::plan(
            machine,
            Mode::Repair(index),
            &wanted,
            &records,
            &self.with_related(&found.link),
        )?;
        let has_changes = pass.plan.changes().next().is_some();
        // What was read during a restart of the queues may be neither the old state nor the new.
        if has_changes && kernel.link(index)?.carrier_changes != found.link.carrier_changes {
            self.policy.look_at(index);
            return Ok(());
        }

        found.network_file = pass
            .network_files
            .iter()
            .find(|file| file.links.contains(&index))
            .cloned();
        if found.concerns_pods(&pass.plan) {
            found.network = under_config(kernel, state, &wanted.config, active.primary)?;
        }
        if has_changes || !pass.plan.drop_ins.is_empty() {
            found.is_serving = self.is_serving();
        }
        let decision = self.policy.decide(found, &mut pass.plan, since_boot());
        log::findings(&decision.findings);
        if !decision.applies {
            return Ok(());
        }

        let applied = pass.apply(lock, false, Deadline::after(TIME_TO_APPLY));
        // A pass over many links can outlast the watchdog.
        systemd::notify_alive();
        if !kernel.is_gone(index) {
            for Change {
                link,
                setting,
                from,
                to,
                ..
            } in &applied.changes
            {
                tracing::info!("set {setting} on {link} from {from} to {to}");
            }
            log::findings(&self.policy.record(index, &applied, since_boot()));
        }
        Ok(())
    }

    fn start_owed_reloads(&mut self) {
        let state = &self.machine.state;
        let mut owed = state.network_files(&[]);
        if !owed.is_empty() {
            owed = state.network_files(&self.policy.watched());
            owed.retain(|file| file.is_reload_owed);
        }
        let serves = !owed.is_empty() && self.is_serving();
        log::findings(&self.policy.choose_reloads(&mut owed, serves, since_boot()));
        for file in owed {
            self.reload_in_the_background(file);
        }
    }

    /// The wait for one interface's addresses must hold up neither the others nor the watchdog.
    fn reload_in_the_background(&mut self, file: NetworkFile) {
        let reloaded = self.reloaded.clone();
        let own_file = file.clone();
        let started = std::thread::Builder::new().spawn(move || {
            let ended = reload(&own_file);
            reloaded.send((own_file, ended)).is_ok()
        });
        if let Err(error) = started {
            let failure = Finding::error(
                format!("cannot start a reload of networkd: {error}"),
                "run `prejoin apply`",
            );
            self.end_reload((file, Err(failure)));
        }
    }

    pub fn end_reload(&mut self, (file, ended): Reloaded) {
        match &ended {
            Ok(()) => tracing::info!(
                "reloaded networkd after a change to the drop-in for {}",
                file.name
            ),
            Err(failure) => log::finding(failure),
        }
        self.policy.end_reload(file, ended.is_ok(), since_boot());
    }

    /// With the links that share its `.network` file or are stacked on it. Listing all would take too long beside
    /// thousands of pods.
    fn with_related(&self, link: &Link) -> Vec<Link> {
        let Machine { kernel, state, .. } = self.machine;
        let mut links = vec![link.clone()];
        let mut next = 0;
        while let Some(stacked) = links.get(next).map(|link| kernel.stacked_on(link)) {
            self.add_links(&mut links, &stacked);
            next += 1;
        }
        if !state.network_files(&[link.id.index]).is_empty() {
            for file in state.network_files(&self.policy.watched()) {
                if file.links.contains(&link.id.index) {
                    self.add_links(&mut links, &file.links);
                }
            }
        }
        links
    }

    /// Reads those that are not among `links` yet.
    fn add_links(&self, links: &mut Vec<Link>, indexes: &[u32]) {
        for &index in indexes {
            if links.iter().all(|link| link.id.index != index) {
                links.extend(self.machine.kernel.link(index));
            }
        }
    }

    /// It may run `systemctl`.
    fn is_serving(&mut self) -> bool {
        self.has_served = self.has_served || is_serving(&self.machine.state);
        self.has_served
    }
}

fn reload(file: &NetworkFile) -> Result<()> {
    reload_and_wait(
        &Kernel::open()?,
        &State::default(),
        &file.links,
        Deadline::after(TIME_TO_RELOAD),
    )
}

fn awaits_its_name(link: &Link) -> bool {
    link.hardware && exists("/run/udev/control") && named_at(link).is_none()
}

/// The time since boot at which udev took the link up. There is none until it has also renamed it.
fn named_at(link: &Link) -> Option<Duration> {
    let entry = fs::read_to_string(format!("/run/udev/data/n{}", link.id.index)).ok()?;
    entry
        .lines()
        .find_map(|line| line.strip_prefix("I:")?.parse().ok())
        .map(Duration::from_micros)
}
