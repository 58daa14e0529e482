//! From the Node as the API server has it, to the patch and the Event that bring it up to date.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use prejoin_core::finding::printable;
use prejoin_core::model::{Expected, LABELS, Publication};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

pub const CONDITION: &str = "PrejoinReady";
/// Every client that watches Nodes gets a copy.
const LONGEST_MESSAGE: usize = 1024;

/// Safe as it is in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NodeName(String);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    metadata: Metadata,
    status: Status,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: Option<String>,
    name: String,
    uid: String,
    labels: BTreeMap<String, String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
    last_heartbeat_time: Option<String>,
    last_transition_time: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Update {
    /// A strategic merge patch, which names only what is prejoin's. The `status` subresource takes labels too, so the
    /// labels and the condition never disagree.
    pub patch: Json,
    pub event: Option<Json>,
}

impl Node {
    /// `None` if it is up to date. With no publication, it is to have nothing of prejoin's. `now` is in RFC 3339.
    ///
    /// While `is_in_doubt`, even a Node that is up to date gets a patch. Its new heartbeat gives the Node a new version,
    /// which shuts out an earlier patch that is still on its way.
    pub fn update_to(
        &self,
        publication: Option<&Publication>,
        is_in_doubt: bool,
        now: &str,
    ) -> Option<Update> {
        let present = self
            .status
            .conditions
            .iter()
            .find(|condition| condition.r#type == CONDITION);
        let values = publication
            .map(Publication::label_values)
            .map(|values| values.map(Some))
            .unwrap_or_default();
        let labels: BTreeMap<_, _> = LABELS.into_iter().zip(values).collect();
        let wanted = publication.map(|publication| Condition::of(publication, present, now));
        let has_labels = labels
            .iter()
            .all(|(key, value)| self.metadata.labels.get(*key) == value.as_ref());
        let has_condition =
            present.map(Condition::meaning) == wanted.as_ref().map(Condition::meaning);
        if has_labels && has_condition && !(is_in_doubt && wanted.is_some()) {
            return None;
        }
        let news = wanted
            .as_ref()
            .filter(|wanted| present.is_none_or(|present| present.reason != wanted.reason));
        let event = news.map(|condition| self.event(condition, now));
        let condition = wanted.map_or_else(
            || json!({"type": CONDITION, "$patch": "delete"}),
            |wanted| json!(wanted),
        );
        let mut patch =
            json!({"metadata": {"labels": labels}, "status": {"conditions": [condition]}});
        if let Some(version) = &self.metadata.resource_version {
            patch["metadata"]["resourceVersion"] = json!(version);
        }
        Some(Update { patch, event })
    }

    fn event(&self, condition: &Condition, now: &str) -> Json {
        let Metadata { name, uid, .. } = &self.metadata;
        let (kind, reason, message) = if condition.status == "True" {
            ("Normal", CONDITION, condition.message.clone())
        } else {
            (
                "Warning",
                "PrejoinNotReady",
                format!("{}: {}", condition.reason, condition.message),
            )
        };
        json!({
            "metadata": {"generateName": format!("{name}.")},
            "involvedObject": {"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid},
            "source": {"component": "prejoin", "host": name},
            "type": kind,
            "reason": reason,
            "message": message,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        })
    }
}

impl Condition {
    fn of(Publication { readiness, .. }: &Publication, present: Option<&Self>, now: &str) -> Self {
        let status = if readiness.ready { "True" } else { "False" };
        let since = present
            .filter(|present| present.status == status)
            .and_then(|same| same.last_transition_time.clone());
        Self {
            r#type: CONDITION.to_owned(),
            status: status.to_owned(),
            reason: readiness
                .reason
                .map_or_else(|| "Ready".to_owned(), |reason| reason.to_string()),
            message: printable(&readiness.message)
                .chars()
                .take(LONGEST_MESSAGE)
                .collect(),
            last_heartbeat_time: Some(now.to_owned()),
            last_transition_time: since.or_else(|| Some(now.to_owned())),
        }
    }

    fn meaning(&self) -> [&str; 3] {
        [&self.status, &self.reason, &self.message]
    }
}

/// As kubelet reads a host name.
impl FromStr for NodeName {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let name = text.trim().to_ascii_lowercase();
        let is_name = name.len() <= 253
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
        if is_name {
            Ok(Self(name))
        } else {
            Err(Expected)
        }
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
