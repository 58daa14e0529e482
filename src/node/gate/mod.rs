//! What boot runs between nodeadm-config and nodeadm-run: preconditions, tuning, hooks, and a verdict.

mod links_report;
mod preconditions;
mod unit_timeout;
pub mod verdict;

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use self::unit_timeout::UnitTimeout;
use super::hooks::{HookReport, Hooks};
use super::serving::{Consent, is_serving};
use super::systemd::{NODEADM_CONFIG, Systemd};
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
    /// It is running, or has crashed or been killed.
    Unfinished,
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
    let stated_policy =
        found.as_ref().map_or_else(LoadError::stated_policy, |found| found.as_ref()?.block.on_failure());
    let loaded = found.and_then(|found| found.map(userdata::Found::parse).transpose());
    let on_failure = match &loaded {
        Ok(Some(loaded)) => loaded.config.on_failure(),
        _ => stated_policy.or_else(|| install::installed_policy("/".as_ref())).unwrap_or(OnFailure::Join),
    };

    // Both stand if this process crashes or is killed. A node that serves has no join left to hold.
    let verdict = if is_serving(&node.store) { OnFailure::Join } else { on_failure };
    verdict::write(&node.store, verdict)?;
    let mut report = GateReport {
        result: GateResult::Unfinished,
        on_failure,
        verdict,
        source: None,
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seconds: 0.0,
        apply: None,
        hooks: Vec::new(),
        findings: Vec::new(),
    };
    report.save(&node.store)?;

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
        let _extension = UnitTimeout::extend(timeout + TIME_TO_WIND_UP);

        // First, since user data that nodeadm cannot read is the cause of all else. Tuning and hooks need time too.
        let check = || preconditions::check(deadline.within(timeout / 2)).err();
        let mut unmet = check();
        let mut failure = GateResult::Failed;
        match loaded {
            Ok(Some(loaded)) if unmet.is_none() || self.on_failure == OnFailure::Join => {
                let with_hooks = unmet.is_none() || !nodeadm_config_has_failed();
                if let Err(error) = self.tune_and_hook(node, &loaded, consent, deadline, with_hooks) {
                    self.findings.push(error.error());
                    failure = if error.needs_consent() { GateResult::NeedsConsent } else { failure };
                }
                // A hook may have made the file that was missing.
                unmet = unmet.and_then(|unmet| if self.hooks.is_empty() { Some(unmet) } else { check() });
            }
            Ok(Some(loaded)) => self.source = Some(loaded.source),
            Ok(None) => self.findings.push(LoadError::Nowhere.warning()),
            Err(error @ LoadError::Misplaced { is_in_node_config: false, .. }) => {
                log::to_console([&error.warning()]);
                self.findings.push(error.warning());
            }
            Err(error) => {
                self.findings.push(error.error());
                failure = if error.is_users_fault() { GateResult::InvalidConfig } else { failure };
            }
        }
        self.findings.splice(..0, unmet.map(|finding| *finding));
        if any_error(&self.findings) { failure } else { GateResult::Passed }
    }

    fn tune_and_hook(
        &mut self,
        node: &Node,
        loaded: &Loaded,
        consent: Consent,
        deadline: Deadline,
        with_hooks: bool,
    ) -> Result<(), NodeError> {
        let config = &loaded.config;
        self.source = Some(loaded.source.clone());
        self.findings.extend_from_slice(&loaded.warnings);
        // Such a hook may format a disk or restart containerd, trusting that no pod runs yet.
        let early_hooks = config.hooks.iter().filter(|hook| hook.when() == When::BeforeKubelet);
        consent
            .check(&node.store, early_hooks.map(|hook| format!("the beforeKubelet hook {}", hook.name)).collect())?;
        node.store.save(&GateConfig { config: SavedConfig::of(config) })?;

        let mut applied = match node.apply(loaded, self.on_failure.into(), consent, deadline) {
            Err(error) if !error.needs_consent() => Applied::refused(vec![error.error()]),
            applied => applied?,
        };
        self.findings.append(&mut applied.findings);
        let may_go_on = applied.succeeded() || self.on_failure == OnFailure::Join;
        self.apply = Some(applied);
        if with_hooks && may_go_on {
            self.hooks = run_hooks(node, config, When::BeforeKubelet, self.on_failure, deadline, &mut self.findings);
        }
        Ok(())
    }
}

/// nodeadm-run requires it, so the node then cannot join under any policy.
fn nodeadm_config_has_failed() -> bool {
    Systemd::here().and_then(|systemd| systemd.unit(NODEADM_CONFIG).ok()).is_some_and(|unit| unit.result != "success")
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
