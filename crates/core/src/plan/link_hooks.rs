//! Which `eachLink` hooks are due on a link. It goes by what is on record, so no event can be missed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Active, LinkHook};
use crate::deadline::back_off;
use crate::finding::{Finding, Severity};
use crate::model::{HookEvent, HookName, Link, LinkId};

/// The carrier goes off and on. One change alone is the late end of a restart that is on record.
const CHANGES_PER_RESTART: u32 = 2;
/// A hook may leave work behind that restarts the queues after it has ended. Past this many runs, each waits longer.
const RESTARTS_WITHOUT_A_WAIT: u32 = 3;
/// A restart that comes this long after the hooks were free to run is not of their making.
const QUIET_TIME: Duration = Duration::from_secs(60);
const FIRST_RETRY: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HookRuns {
    links: Vec<LastRun>,
    begun: Vec<BegunRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BegunRun {
    id: LinkId,
    carrier_changes: u32,
    due: DueHooks,
    pid: u32,
    at: Duration,
    /// prejoin has restarted the link meanwhile.
    #[serde(default)]
    is_outdated: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LastRun {
    id: LinkId,
    event: HookEvent,
    /// As the hooks left it, so that a restart which they caused is no reason to run them again.
    carrier_changes: u32,
    /// A restart that not all the hooks followed came while they ran.
    #[serde(default)]
    is_outdated: bool,
    /// So a queue count that differs now is their doing.
    #[serde(default)]
    hooks_restarted_it: bool,
    /// By each hook's fingerprint.
    succeeded: BTreeMap<String, bool>,
    /// Since boot.
    ended: Duration,
    failures_in_a_row: u32,
    restarts_in_a_row: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DueHooks {
    pub event: HookEvent,
    pub hooks: Vec<LinkHook>,
}

impl DueHooks {
    pub fn lack_a_required_one(&self, succeeded: &[HookName]) -> bool {
        self.hooks
            .iter()
            .any(|hook| hook.required && !succeeded.contains(&hook.name))
    }
}

impl HookRuns {
    pub fn due(&self, active: &Active, link: &Link, now: Duration) -> Option<DueHooks> {
        if !link.is_up() {
            return None;
        }
        let mut hooks = active.hooks_for(link).to_vec();
        let event = match self.of(link) {
            None => HookEvent::New,
            Some(last) if last.has_restarted(link) => {
                if now < last.next_restart_at() {
                    return None;
                }
                HookEvent::Restart
            }
            Some(last) if hooks.iter().any(|hook| last.outcome(hook).is_none()) => {
                hooks.retain(|hook| last.outcome(hook).is_none());
                HookEvent::New
            }
            Some(last) if now >= last.retry_at() => {
                hooks.retain(|hook| hook.required && last.outcome(hook) == Some(false));
                last.event
            }
            Some(_) => return None,
        };
        if hooks.is_empty() {
            None
        } else {
            Some(DueHooks { event, hooks })
        }
    }

    pub fn begin(&mut self, link: &Link, due: &DueHooks, pid: u32, at: Duration) {
        self.begun.push(BegunRun {
            id: link.id,
            carrier_changes: link.carrier_changes,
            due: due.clone(),
            pid,
            at,
            is_outdated: false,
        });
    }

    /// The hooks of a process that was killed have failed.
    pub fn fail_abandoned(&mut self, is_running: impl Fn(u32) -> bool) {
        let processes: BTreeSet<_> = self.begun.iter().map(|run| run.pid).collect();
        for pid in processes.into_iter().filter(|pid| !is_running(*pid)) {
            for run in self.begun.clone().iter().filter(|run| run.pid == pid) {
                let link = Link {
                    id: run.id,
                    carrier_changes: run.carrier_changes,
                    ..Link::default()
                };
                self.record(&link, &run.due, &[], run.at);
            }
        }
    }

    /// `link` is as the hooks left it. Those that are not among `succeeded` have failed.
    pub fn record(&mut self, link: &Link, due: &DueHooks, succeeded: &[HookName], now: Duration) {
        let earlier = self.links.extract_if(.., |run| run.id == link.id).next();
        let begun = self.begun.extract_if(.., |run| run.id == link.id).last();
        let hooks_restarted_it = begun
            .as_ref()
            .is_some_and(|run| run.carrier_changes != link.carrier_changes);
        let restarts_in_a_row = match &earlier {
            Some(run)
                if due.event == HookEvent::Restart && now < run.next_restart_at() + QUIET_TIME =>
            {
                run.restarts_in_a_row.saturating_add(1)
            }
            _ => 0,
        };
        let (mut outcomes, failures) = earlier
            .map(|run| (run.succeeded, run.failures_in_a_row))
            .unwrap_or_default();
        outcomes.extend(
            due.hooks
                .iter()
                .map(|hook| (hook.fingerprint.clone(), succeeded.contains(&hook.name))),
        );
        let has_failed = due.lack_a_required_one(succeeded);
        let were_all_run = due.hooks.len() == outcomes.len();
        self.links.push(LastRun {
            id: link.id,
            is_outdated: begun.is_some_and(|run| run.is_outdated)
                || hooks_restarted_it && !were_all_run,
            hooks_restarted_it,
            event: due.event,
            carrier_changes: link.carrier_changes,
            succeeded: outcomes,
            ended: now,
            restarts_in_a_row,
            failures_in_a_row: if has_failed {
                failures.saturating_add(1)
            } else {
                0
            },
        });
    }

    /// Forgets the links that are gone, and the hooks that are no longer in force.
    pub fn keep_only(&mut self, hooks: &[LinkHook], exists: impl Fn(LinkId) -> bool) {
        self.links.retain(|run| exists(run.id));
        self.begun.retain(|run| exists(run.id));
        for run in &mut self.links {
            run.succeeded
                .retain(|fingerprint, _| hooks.iter().any(|hook| hook.fingerprint == *fingerprint));
        }
    }

    pub fn indexes(&self) -> impl Iterator<Item = u32> {
        self.links.iter().map(|run| run.id.index)
    }

    /// The links on which hooks are running, or may have changed the queues.
    pub fn affected_by_own_restarts(&self) -> impl Iterator<Item = u32> {
        let restarted = self.links.iter().filter(|run| run.hooks_restarted_it);
        restarted
            .map(|run| run.id.index)
            .chain(self.begun.iter().map(|run| run.id.index))
    }

    /// prejoin has restarted a link between these two readings, so its hooks run again, even if they are running now.
    /// The exception is a repair of the queues that the hooks themselves changed, which would go round for ever.
    pub fn note_own_restart(&mut self, before: &Link, after: &Link, repairs_queues: bool) {
        if let Some(run) = self.begun.iter_mut().find(|run| run.id == before.id) {
            run.is_outdated |= !repairs_queues || run.carrier_changes == before.carrier_changes;
        } else if let Some(run) = self.links.iter_mut().find(|run| run.id == before.id) {
            if repairs_queues && run.hooks_restarted_it && !run.has_restarted(before) {
                run.carrier_changes = after.carrier_changes;
            }
            run.hooks_restarted_it = false;
        }
    }

    /// Whether each hook that has run succeeded the last time.
    pub fn outcomes<'a>(
        &'a self,
        active: &'a Active,
        link: &Link,
    ) -> impl Iterator<Item = (&'a LinkHook, bool)> {
        let last = self.of(link);
        active
            .hooks_for(link)
            .iter()
            .filter_map(move |hook| Some((hook, last?.outcome(hook)?)))
    }

    pub fn failures(&self, active: &Active, link: &Link) -> Vec<Finding> {
        let mut failures = Vec::new();
        for (LinkHook { name, required, .. }, has_succeeded) in self.outcomes(active, link) {
            if has_succeeded {
                continue;
            }
            let again = if *required {
                "the daemon tries it again while the interface is up"
            } else {
                "it runs again after a queue restart"
            };
            let fix = format!(
                "see `journalctl -t {name}`; {again}, and at once when you apply a corrected hook"
            );
            let message = format!("hook {name} has failed on {}", link.name);
            failures.push(Finding::new(Severity::of_failure(*required), message, fix));
        }
        failures
    }

    /// The required hooks that have not run since the link came up or last restarted.
    pub fn still_due(&self, active: &Active, link: &Link) -> Vec<Finding> {
        let mut findings = Vec::new();
        let current = self.of(link).filter(|last| !last.has_restarted(link));
        for hook in active.hooks_for(link) {
            if link.is_up()
                && hook.required
                && current.and_then(|last| last.outcome(hook)).is_none()
            {
                findings.push(Finding::error(
                    format!("hook {} has yet to run on {}", hook.name, link.name),
                    "the daemon runs it; if this lasts, see `systemctl status prejoin-daemon 'prejoin-link@*'`",
                ));
            }
        }
        findings
    }

    fn of(&self, link: &Link) -> Option<&LastRun> {
        self.links.iter().find(|run| run.id == link.id)
    }
}

impl LastRun {
    fn has_restarted(&self, link: &Link) -> bool {
        self.is_outdated
            || link.carrier_changes.abs_diff(self.carrier_changes) >= CHANGES_PER_RESTART
    }

    fn outcome(&self, hook: &LinkHook) -> Option<bool> {
        self.succeeded.get(&hook.fingerprint).copied()
    }

    fn retry_at(&self) -> Duration {
        self.ended + wait(self.failures_in_a_row.saturating_sub(1))
    }

    fn next_restart_at(&self) -> Duration {
        self.ended
            + self
                .restarts_in_a_row
                .checked_sub(RESTARTS_WITHOUT_A_WAIT)
                .map_or(Duration::ZERO, wait)
    }
}

fn wait(doublings: u32) -> Duration {
    back_off(FIRST_RETRY, doublings, LONGEST_WAIT)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;
    use crate::model::{Driver, Objects};

    fn active(selector: &str, hooks: &str) -> Active {
        let config = Config::parse(&format!(
            "interfaces: [{{match: {selector}}}]\nhooks: {hooks}"
        ))
        .unwrap();
        Active::new("test", &config, None, Objects::new())
    }

    fn restarted(carrier_changes: u32) -> Link {
        Link {
            name: "ens5".to_owned(),
            carrier_changes,
            ..Link::default()
        }
    }

    #[test]
    fn every_restart_that_the_hook_did_not_cause_makes_it_due_again() {
        let (active, mut runs) = (
            active("{name: ens5}", "[{name: a, when: eachLink, run: b}]"),
            HookRuns::default(),
        );
        let event = |runs: &HookRuns, changes| {
            runs.due(&active, &restarted(changes), Duration::MAX)
                .map(|due| due.event)
        };
        let first = runs.due(&active, &restarted(1), Duration::ZERO).unwrap();
        runs.begin(&restarted(1), &first, 1, Duration::ZERO);
        runs.record(
            &restarted(4),
            &first,
            &["a".parse().unwrap()],
            Duration::ZERO,
        );
        assert_eq!(
            [4, 5, 7].map(|changes| event(&runs, changes)),
            [None, None, Some(HookEvent::Restart)]
        );

        // Only the first repair of the queues takes back what the hook did.
        let mut applied = runs.clone();
        applied.note_own_restart(&restarted(5), &restarted(9), false);
        assert_eq!(event(&applied, 9), Some(HookEvent::Restart));
        runs.note_own_restart(&restarted(5), &restarted(9), true);
        assert_eq!(event(&runs, 9), None);
        runs.note_own_restart(&restarted(9), &restarted(11), true);
        assert_eq!(event(&runs, 11), Some(HookEvent::Restart));

        runs.begin(&restarted(11), &first, 1, Duration::ZERO);
        runs.note_own_restart(&restarted(11), &restarted(13), false);
        runs.record(
            &restarted(13),
            &first,
            &["a".parse().unwrap()],
            Duration::ZERO,
        );
        assert_eq!(event(&runs, 13), Some(HookEvent::Restart));
    }

    #[test]
    fn a_required_hook_that_fails_is_tried_ever_less_often_and_no_other_with_it() {
        let hooks = "[{name: a, when: eachLink, run: b}, {name: c, when: eachLink, run: d, required: false}]";
        let (active, link, mut runs) = (
            active("{name: ens5}", hooks),
            restarted(1),
            HookRuns::default(),
        );
        let mut tries = Vec::new();
        for second in 0..2000 {
            if let Some(due) = runs.due(&active, &link, Duration::from_secs(second)) {
                assert_eq!(due.hooks.len(), if second == 0 { 2 } else { 1 });
                runs.record(&link, &due, &[], Duration::from_secs(second));
                tries.push(second);
            }
        }
        assert_eq!(tries, [0, 10, 30, 70, 150, 310, 630, 1230, 1830]);
    }

    #[test]
    fn a_hook_after_which_the_queues_always_restart_runs_ever_less_often() {
        let (active, mut runs) = (
            active("{name: ens5}", "[{name: a, when: eachLink, run: b}]"),
            HookRuns::default(),
        );
        let (mut link, mut tries) = (restarted(1), Vec::new());
        for second in 0..100 {
            if let Some(due) = runs.due(&active, &link, Duration::from_secs(second)) {
                runs.record(
                    &link,
                    &due,
                    &["a".parse().unwrap()],
                    Duration::from_secs(second),
                );
                link.carrier_changes += 2;
                tries.push(second);
            }
        }
        assert_eq!(tries, [0, 1, 2, 3, 13, 33, 73]);
    }

    #[test]
    fn a_pods_link_runs_no_hook_even_under_a_rule() {
        let hooks_for = |selector, name: &str| {
            let driver = Driver {
                name: "veth".to_owned(),
                version: String::new(),
            };
            let link = Link {
                name: name.to_owned(),
                driver,
                reaches_other_namespace: true,
                ..Link::default()
            };
            active(selector, "[{name: a, when: eachLink, run: b}]")
                .hooks_for(&link)
                .len()
        };
        assert_eq!(
            [
                hooks_for("{driver: veth}", "pod0"),
                hooks_for("{name: 'en*'}", "eni1a2b")
            ],
            [0, 0]
        );
        assert_eq!(hooks_for("{name: 'en*'}", "ens5"), 1);
    }
}
