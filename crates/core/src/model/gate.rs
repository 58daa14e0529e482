//! What the gate did in this boot. Its JSON is part of the interface.

use serde::{Deserialize, Serialize};

use super::{Applied, is_made_of, keywords, one_word};
use crate::finding::Finding;

/// What the gate's and the daemon's diagnoses start with, by which `explain` knows them when it reads the console.
pub const CONFIG_FAILED: &str = "nodeadm-config failed: ";
pub const NOT_HEALTHY: &str = "the node is not healthy: ";

keywords!(OnFailure, "join, block or taint" { Join = "join", Block = "block", Taint = "taint" });

keywords!(When, "beforeKubelet, afterKubelet or eachLink" {
    BeforeKubelet = "beforeKubelet",
    AfterKubelet = "afterKubelet",
    EachLink = "eachLink",
});

keywords!(
    /// Why an `eachLink` hook runs.
    HookEvent, "boot, new or restart" { Boot = "boot", New = "new", Restart = "restart" }
);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GateReport {
    pub result: GateResult,
    pub on_failure: OnFailure,
    /// What nodeadm-run is told: `join`, or after a failure the policy.
    pub verdict: OnFailure,
    /// What the config says of `publish`, also if it is invalid.
    pub publish: bool,
    pub source: Option<String>,
    pub started_at: String,
    pub seconds: f64,
    pub apply: Option<Applied>,
    pub hooks: Vec<HookReport>,
    pub findings: Vec<Finding>,
    /// Tells a gate that is running from one that was killed.
    pub pid: u32,
    /// The `beforeKubelet` hooks that it set out to run.
    pub due_hooks: Vec<HookName>,
    /// Those that an earlier gate of this boot left failed.
    pub earlier_failed_hooks: Vec<HookName>,
    /// Those that succeeded in an earlier gate of this boot, and that this one did not set out to run again.
    #[serde(default)]
    pub earlier_succeeded_hooks: Vec<HookReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateResult {
    /// It is running, or has crashed or been killed.
    Unfinished,
    Passed,
    Failed,
    InvalidConfig,
    NeedsConsent,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookReport {
    pub name: HookName,
    pub when: When,
    /// The interface that an `eachLink` hook ran for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// Tells the hook that ran from a later one of the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    pub result: HookResult,
    pub attempts: u32,
    pub seconds: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookResult {
    Succeeded,
    Failed,
    /// A `once` hook that has succeeded on this instance.
    AlreadyDone,
    Skipped,
}

/// Safe as it is in a file name, a journal field and a metric's label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HookName(String);

impl HookReport {
    pub fn skipped(name: &HookName, when: When) -> Self {
        Self {
            name: name.clone(),
            when,
            link: None,
            fingerprint: None,
            result: HookResult::Skipped,
            attempts: 0,
            seconds: 0.0,
        }
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.result, HookResult::Succeeded | HookResult::AlreadyDone)
    }
}

one_word! {
    HookName,
    expected: "up to 63 letters, digits, dots, dashes and underscores, such as warm-cache",
    schema: {"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$"},
    parse: |text| {
        let is_name = text.len() <= 63
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && is_made_of(text, "._-");
        if is_name { Some(Self(text.to_owned())) } else { None }
    },
    show: |Self(name)| name,
}
