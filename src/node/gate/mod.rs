//! What boot runs between nodeadm-config and nodeadm-run: preconditions, tuning, hooks, and a verdict.

mod links_report;
mod preconditions;
pub mod verdict;

use std::time::{Duration, Instant, SystemTime};

use sd_notify::NotifyState;
use serde::{Deserialize, Serialize};

use super::hooks::{HookReport, Hooks};
use super::serving::Consent;
use super::{Node, NodeError, SavedConfig, install, log};
use crate::apply::Applied;
use crate::config::{Config, OnFailure, When};
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, any_error};
use crate::store::{Record, Store, StoreError};
use crate::userdata::{self, LoadError, Loaded, Source};

/// What systemd allows past the gate's own deadline, for it to undo and report.
const TIME_TO_WIND_UP: Duration = Duration::from_secs(45);
/// Each `afterKubelet` hook has its own timeout, and nothing waits for them.
const NO_OVERALL_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GateReport {
    pub result: GateResult,
    pub on_failure: OnFailure,
    /// What nodeadm-run is told: `block` only for a failure under `onFailure: block`.
    pub verdict: OnFailure,
    pub source: Option<String>,
    pub started_at: String,
    pub seconds: f64,
    pub apply: Option<Applied>,
    pub hooks: Vec<HookReport>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GateResult {
    Passed,
    Failed,
    InvalidConfig,
    NeedsConsent,
}

/// The config that the gate ran with, for the hooks that come later. Only root may read their text.
#[derive(Serialize, Deserialize)]
struct GateConfig {
    config: SavedConfig,
}

impl Record for GateReport {
    const FILE: &str = "gate.json";
}

impl Record for GateConfig {
    const FILE: &str = "gate-config.json";
    const MODE: u32 = 0o600;
}

pub fn run(node: &Node, source: Option<&Source>, consent: Consent) -> Result<GateReport, NodeError> {
    let started = Instant::now();
    crate::kernel::check_privilege()?;
    let found = source.map_or_else(userdata::search, |source| source.find().map(Some));
    // Read on its own, so that a typo elsewhere in the config does not lose it.
    let stated_policy = found.as_ref().ok().and_then(|found| found.as_ref()?.block.on_failure());
    let loaded = found.and_then(|found| found.map(userdata::Found::parse).transpose());
    let on_failure = match &loaded {
        Ok(Some(loaded)) => loaded.config.on_failure(),
        _ => stated_policy.or_else(|| install::installed_policy("/".as_ref())).unwrap_or(OnFailure::Join),
    };
    // Stands if this process crashes or is killed.
    verdict::write(&node.store, on_failure)?;

    let mut report = GateReport {
        result: GateResult::Failed,
        on_failure,
        verdict: on_failure,
        source: None,
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seconds: 0.0,
        apply: None,
        hooks: Vec::new(),
        findings: Vec::new(),
    };
    report.result = report.pass_through(node, loaded, consent);
    if report.result == GateResult::Passed {
        report.verdict = OnFailure::Join;
        verdict::write(&node.store, OnFailure::Join)?;
    }
    report.seconds = started.elapsed().as_secs_f64();
    report.findings.sort_by_key(|finding| finding.severity);
    report.findings.extend(report.save(&node.store).err().map(|error| error.warning()));
    log::to_console(report.findings.iter().filter(|finding| finding.is_error()));
    Ok(report)
}

impl GateReport {
    /// Anyone may read the record, so the output of hooks stays in the journal.
    fn save(&self, store: &Store) -> Result<(), StoreError> {
        let mut public = self.clone();
        public.findings.iter_mut().for_each(|finding| finding.output.clear());
        store.save(&public)
    }

    fn pass_through(&mut self, node: &Node, loaded: Result<Option<Loaded>, LoadError>, consent: Consent) -> GateResult {
        let timeout = loaded
            .iter()
            .flatten()
            .next()
            .map_or_else(|| Config::default().timeout(), |loaded| loaded.config.timeout());
        let deadline = Deadline::after(timeout);
        extend_unit_timeout(timeout + TIME_TO_WIND_UP);

        // First, since user data that nodeadm cannot read is the cause of all else.
        let unmet = preconditions::check(deadline).err();
        let can_join = unmet.is_none();
        self.findings.extend(unmet.map(|finding| *finding));
        match loaded {
            Ok(Some(loaded)) if can_join || self.on_failure == OnFailure::Join => {
                if let Err(error) = self.tune_and_hook(node, &loaded, consent, deadline, can_join) {
                    self.findings.push(error.error());
                    return if error.needs_consent() { GateResult::NeedsConsent } else { GateResult::Failed };
                }
            }
            Ok(Some(loaded)) => self.source = Some(loaded.source),
            Ok(None) => self.findings.push(LoadError::Nowhere.warning()),
            // It may just as well be a line of some script.
            Err(error @ LoadError::Misplaced { .. }) => self.findings.push(error.warning()),
            Err(error) => {
                self.findings.push(error.error());
                return if error.is_users_fault() { GateResult::InvalidConfig } else { GateResult::Failed };
            }
        }
        if any_error(&self.findings) { GateResult::Failed } else { GateResult::Passed }
    }

    fn tune_and_hook(
        &mut self,
        node: &Node,
        loaded: &Loaded,
        consent: Consent,
        deadline: Deadline,
        can_join: bool,
    ) -> Result<(), NodeError> {
        let config = &loaded.config;
        self.source = Some(loaded.source.clone());
        self.findings.extend_from_slice(&loaded.warnings);
        node.store.save(&GateConfig { config: SavedConfig::of(config) })?;

        let mut applied = match node.apply(loaded, self.on_failure.into(), consent, deadline) {
            Err(error) if !error.needs_consent() => Applied::refused(vec![error.error()]),
            applied => applied?,
        };
        self.findings.append(&mut applied.findings);
        let may_go_on = applied.succeeded() || self.on_failure == OnFailure::Join;
        self.apply = Some(applied);
        if can_join && may_go_on {
            self.hooks = run_hooks(node, config, When::BeforeKubelet, self.on_failure, deadline, &mut self.findings);
        }
        Ok(())
    }
}

#[derive(Debug, Default, Serialize)]
pub struct LateHooks {
    pub hooks: Vec<HookReport>,
    pub findings: Vec<Finding>,
}

/// Runs the `afterKubelet` hooks of the config that this boot's gate read, and adds their results to its report.
pub fn after_kubelet(node: &Node) -> Result<LateHooks, NodeError> {
    let mut late = LateHooks::default();
    let Some(GateConfig { config }) = node.store.load()? else { return Ok(late) };
    late.hooks = run_hooks(
        node,
        &config.0,
        When::AfterKubelet,
        OnFailure::Join,
        Deadline::after(NO_OVERALL_LIMIT),
        &mut late.findings,
    );
    log::to_console(late.findings.iter().filter(|finding| finding.is_error()));
    if let Some(mut report) = node.store.load::<GateReport>()? {
        report.hooks.retain(|hook| hook.when != When::AfterKubelet);
        report.hooks.extend_from_slice(&late.hooks);
        report.findings.extend_from_slice(&late.findings);
        report.save(&node.store)?;
    }
    Ok(late)
}

fn run_hooks(
    node: &Node,
    config: &Config,
    when: When,
    on_failure: OnFailure,
    deadline: Deadline,
    findings: &mut Vec<Finding>,
) -> Vec<HookReport> {
    if config.hooks.iter().all(|hook| hook.when() != when) {
        return Vec::new();
    }
    let variables = links_report::prepare(node, config, findings);
    Hooks { config, store: &node.store, variables, on_failure, deadline }.run(when, findings)
}

/// The unit's own timeout is short, to catch a binary that hangs before it has read its config.
fn extend_unit_timeout(allowed: Duration) {
    // Outside a unit there is no one to tell, and inside one a failure only leaves the shorter timeout.
    let _ = sd_notify::notify(&[NotifyState::Custom(&format!("EXTEND_TIMEOUT_USEC={}", allowed.as_micros()))]);
}
