//! What `systemctl status` and `kubectl` print: not a log, but the state at one moment, and since when it has held.

use std::time::Duration;

use super::chain::{Stage, State, UNITS};
use super::time::Time;

#[derive(Debug)]
pub enum Snapshot {
    Unit {
        stage: Stage,
        /// `None` for a kubelet that is not running, and has not failed.
        state: Option<State>,
        since: Option<Time>,
        age: Duration,
    },
    /// The Node's condition `Ready`.
    Node(ReadyCondition),
}

#[derive(Debug, Default)]
pub struct ReadyCondition {
    /// Empty if the paste leaves it out.
    pub node: String,
    pub is_ready: bool,
    pub heartbeat: Option<Time>,
    pub transition: Option<Time>,
    pub message: String,
}

#[derive(Default)]
pub struct SnapshotReader {
    /// The unit whose status is being read.
    unit: Option<String>,
    /// The Node that is being read.
    node: String,
    /// The fields so far of a condition in YAML, where `type` comes last.
    condition: ReadyCondition,
}

impl Snapshot {
    pub fn is_older_than(&self, time: Time) -> bool {
        match self {
            // systemd rounds the age down to its two largest units.
            Self::Unit { since, age, .. } => since
                .and_then(|since| time.since(since))
                .is_some_and(|later| later / 2 > *age),
            Self::Node(condition) => condition
                .heartbeat
                .is_some_and(|heartbeat| time.is_after(heartbeat)),
        }
    }
}

impl SnapshotReader {
    /// For a line with no stamp and no source.
    pub fn take(&mut self, line: &str) -> Option<Snapshot> {
        let line = line.trim_start_matches([' ', '\t', '>', '-']);
        if let Some(unit) = unit_in_heading(line) {
            self.unit = Some(unit.to_owned());
            None
        } else if let Some(row) = line.strip_prefix("Ready") {
            condition_in_row(row).map(|condition| self.of_node(condition))
        } else {
            let (key, value) = line.split_once(": ")?;
            self.take_field(key, value.trim_matches(['"', '\'']))
        }
    }

    /// Whether the status being read is that of a unit which plays no part in the join.
    pub fn is_of_another_unit(&self) -> bool {
        self.unit.is_some() && self.stage().is_none()
    }

    /// The status's fields end where its log lines start.
    pub fn end_unit(&mut self) {
        self.unit = None;
    }

    fn stage(&self) -> Option<Stage> {
        UNITS
            .iter()
            .find(|(unit, _)| Some(*unit) == self.unit.as_deref())
            .map(|(_, stage)| *stage)
    }

    fn of_node(&mut self, condition: ReadyCondition) -> Snapshot {
        Snapshot::Node(ReadyCondition {
            node: std::mem::take(&mut self.node),
            ..condition
        })
    }

    fn take_field(&mut self, key: &str, value: &str) -> Option<Snapshot> {
        match key {
            "Active" => return unit_state(self.stage()?, value),
            "Name" | "kubernetes.io/hostname" => value.trim().clone_into(&mut self.node),
            "lastHeartbeatTime" => {
                self.condition = ReadyCondition {
                    heartbeat: Time::iso(value),
                    ..ReadyCondition::default()
                }
            }
            "lastTransitionTime" => self.condition.transition = Time::iso(value),
            "message" => value.clone_into(&mut self.condition.message),
            "status" => self.condition.is_ready = value == "True",
            // A pod has a condition `Ready` too, but no heartbeat.
            "type" => {
                let condition = std::mem::take(&mut self.condition);
                if value == "Ready" && condition.heartbeat.is_some() {
                    return Some(self.of_node(condition));
                }
            }
            _ => {}
        }
        None
    }
}

/// `● kubelet.service - Kubernetes Kubelet`. The mark in front varies with the state and the locale.
fn unit_in_heading(line: &str) -> Option<&str> {
    let (name, _) = line
        .trim_start_matches(|c: char| !c.is_ascii_alphabetic())
        .split_once(" - ")?;
    Some(name.strip_prefix("x ").unwrap_or(name))
        .filter(|name| name.ends_with(".service") && !name.contains(' '))
}

/// `active (running) since Tue 2026-06-09 07:00:20 UTC; 26min ago`
fn unit_state(stage: Stage, value: &str) -> Option<Snapshot> {
    let reached = match value.split(' ').next()? {
        "failed" => Some(State::Failed),
        "activating" if value.contains("(Result: ") => Some(State::Failed),
        "activating" => Some(State::Running),
        "active" => Some(State::Done),
        // The other units are inactive once they have finished.
        "inactive" | "deactivating" if stage == Stage::Kubelet => None,
        _ => return None,
    };
    let since = value
        .split_once(" since ")
        .and_then(|(_, rest)| Time::iso(rest.get("Tue ".len()..)?));
    let age = value
        .split_once("; ")
        .and_then(|(_, age)| humantime::parse_duration(age.strip_suffix(" ago")?).ok());
    Some(Snapshot::Unit {
        stage,
        state: reached,
        since,
        age: age.unwrap_or_default(),
    })
}

/// The columns of `kubectl describe node` after the type: status, heartbeat, transition, reason and message.
fn condition_in_row(row: &str) -> Option<ReadyCondition> {
    let (status, rest) = row.trim_start().split_once([' ', '\t'])?;
    let (heartbeat, rest) = Time::take_rfc_1123(rest.trim_start())?;
    let (transition, rest) = Time::take_rfc_1123(rest.trim_start())?;
    let message = rest
        .trim_start()
        .split_once([' ', '\t'])
        .map_or("", |(_, message)| message.trim_start())
        .to_owned();

    Some(ReadyCondition {
        node: String::new(),
        is_ready: status == "True",
        heartbeat: Some(heartbeat),
        transition: Some(transition),
        message,
    })
}

/// How often and for how long an event has recurred, from kubectl's `(x150 over 14m)`.
pub fn recurrence(line: &str) -> Option<(u64, Duration)> {
    let (count, span) = line
        .split_once(" (x")?
        .1
        .split_once(')')?
        .0
        .split_once(" over ")?;
    Some((count.parse().ok()?, humantime::parse_duration(span).ok()?))
}
