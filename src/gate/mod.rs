//! What boot runs between nodeadm-config and nodeadm-run: preconditions, tuning, hooks, and a verdict.

pub mod kubelet_flags;
mod preconditions;
mod unit_timeout;

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use prejoin_core::config::{Config, Flag};
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, any_error};
use prejoin_core::model::{Applied, GateReport, GateResult, HookReport, OnFailure, When};
use prejoin_core::plan::{Disruption, SavedConfig};
use prejoin_core::source::{self, LoadError, Loaded, Source};
use serde::{Deserialize, Serialize};

pub use self::kubelet_flags::{AddedFlags, add_flags};
pub use self::unit_timeout::UnitTimeout;
use crate::apply::{Consent, Host, NodeError, Primary, instance, tune};
use crate::hooks::{Hooks, NO_OVERALL_LIMIT, each_link};
use crate::state::{Record, StoreError, verdict};
use crate::system::log;

/// What systemd allows past the gate's own deadline, for it to undo and report.
const TIME_TO_WIND_UP: Duration = Duration::from_secs(45);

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

#[derive(Debug, Default, Serialize)]
pub struct LateHooks {
    pub hooks: Vec<HookReport>,
    pub findings: Vec<Finding>,
}

struct Gate<'a> {
    host: &'a dyn Host,
    consent: &'a Consent,
    deadline: Deadline,
    report: GateReport,
}

pub fn run(host: &dyn Host, source: Option<&Source>, consent: &Consent) -> Result<GateReport, NodeError> {
    let started = Instant::now();
    host.check_privilege()?;
    let found = source.map_or_else(source::search, |source| source.find().map(Some));
    let as_written = found.as_ref().map_or_else(LoadError::stated_policy, |found| {
        found.as_ref().map(|found| found.block.stated_policy()).unwrap_or_default()
    });
    let loaded = found.and_then(|found| found.map(source::Found::parse).transpose());
    let installed_policy = || host.installation(Path::new("/")).ok()?.policy();
    let (on_failure, publish, timeout) = match &loaded {
        Ok(Some(Loaded { config, .. })) => (config.on_failure(), config.publishes(), config.timeout()),
        _ => (
            as_written.on_failure.or_else(installed_policy).unwrap_or(OnFailure::Join),
            as_written.publish == Some(Flag(true)),
            Config::default().timeout(),
        ),
    };
    let (deadline, _extension) = (Deadline::after(timeout), host.extend_unit_timeout(timeout + TIME_TO_WIND_UP));

    // This stands if the process crashes or is killed. A node that serves has no join left to hold.
    let verdict = match (on_failure, consent.is_serving(host, deadline.within(timeout / 4))) {
        (OnFailure::Taint, true) if verdict::read(host) == Some(OnFailure::Taint) => OnFailure::Taint,
        (_, true) => OnFailure::Join,
        (OnFailure::Block, false) if verdict::is_released(host) => OnFailure::Join,
        (policy, false) => policy,
    };
    verdict::write(host, verdict)?;
    let due_hooks = loaded.iter().flatten().flat_map(|loaded| loaded.config.hooks_at(When::BeforeKubelet));
    let mut earlier_failed_hooks = Vec::new();
    if let Ok(Some(earlier)) = verdict::last_gate(host) {
        add_new(&mut earlier_failed_hooks, earlier.failed_hooks().cloned());
    }
    let report = GateReport {
        result: GateResult::Unfinished,
        on_failure,
        verdict,
        publish,
        source: None,
        started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        seconds: 0.0,
        apply: None,
        hooks: Vec::new(),
        findings: Vec::new(),
        pid: std::process::id(),
        due_hooks: due_hooks.map(|hook| hook.name.clone()).collect(),
        earlier_failed_hooks,
    };
    // A gate that may yet be refused for want of consent must leave this boot's report alone.
    if consent.may_disturb(host) {
        save(host, &report)?;
    }
    let mut gate = Gate { host, consent, deadline, report };
    let result = gate.pass_through(loaded, timeout);
    let mut report = GateReport { result, seconds: started.elapsed().as_secs_f64(), ..gate.report };
    if result == GateResult::Passed {
        report.verdict = OnFailure::Join;
        verdict::write(host, OnFailure::Join)?;
    }
    report.findings.sort_by_key(|finding| finding.severity);
    if result != GateResult::NeedsConsent {
        report.findings.extend(save(host, &report).err().map(|error| error.warning()));
    }
    log::to_console(report.findings.iter().filter(|finding| finding.is_error()));
    Ok(report)
}

/// Runs the `afterKubelet` hooks of the config that this boot's gate read, and adds their results to its report.
pub fn after_kubelet(host: &dyn Host) -> Result<LateHooks, NodeError> {
    let mut late = LateHooks::default();
    let Some(GateConfig { config }) = host.store().load()? else { return Ok(late) };
    let deadline = Deadline::after(NO_OVERALL_LIMIT);
    let hooks = Hooks { host, config: &config.0, primary: &Primary::default(), on_failure: OnFailure::Join, deadline };
    hooks.run(When::AfterKubelet, &mut |hook, findings| {
        late.hooks.push(hook);
        add_new(&mut late.findings, findings);
    });
    log::to_console(late.findings.iter().filter(|finding| finding.is_error()));
    if let Some(mut report) = host.store().load::<GateReport>()? {
        report.hooks.retain(|hook| hook.when != When::AfterKubelet);
        report.hooks.extend_from_slice(&late.hooks);
        report.findings.extend_from_slice(&late.findings);
        save(host, &report)?;
    }
    Ok(late)
}

/// Anyone may read the record, so the output of hooks stays in the journal.
fn save(host: &dyn Host, report: &GateReport) -> Result<(), StoreError> {
    let mut public = report.clone();
    public.findings.iter_mut().for_each(|finding| finding.output.clear());
    host.store().save(&public)
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, more: impl IntoIterator<Item = T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

impl Gate<'_> {
    fn pass_through(&mut self, loaded: Result<Option<Loaded>, LoadError>, timeout: Duration) -> GateResult {
        let Self { host, deadline, .. } = *self;
        // First, since user data that nodeadm cannot read is the cause of all else. Tuning and hooks need time too.
        let check = || preconditions::check(host, deadline.within(timeout / 2)).err();
        let (mut unmet, mut failure) = (check(), GateResult::Failed);
        match loaded {
            Ok(Some(loaded)) if unmet.is_none() || self.report.on_failure != OnFailure::Block => {
                let with_hooks =
                    unmet.is_none() || !preconditions::nodeadm_config_has_failed(host, deadline.within(timeout / 8));
                if let Err(error) = self.tune_and_hook(&loaded, with_hooks) {
                    self.report.findings.push(*error.finding);
                    failure = if error.needs_consent { GateResult::NeedsConsent } else { failure };
                }
                // A hook may have made the file that was missing.
                unmet = unmet.and_then(|unmet| if self.report.hooks.is_empty() { Some(unmet) } else { check() });
            }
            Ok(Some(loaded)) => self.report.source = Some(loaded.source),
            Ok(None) => self.report.findings.push(LoadError::Nowhere.warning()),
            Err(error @ LoadError::Misplaced { is_in_node_config: false, .. }) => {
                log::to_console([&error.warning()]);
                self.report.findings.push(error.warning());
            }
            Err(error) => {
                self.report.findings.push(error.error());
                failure = if error.is_users_fault() { GateResult::InvalidConfig } else { failure };
            }
        }
        self.report.findings.splice(..0, unmet.map(|finding| *finding));
        if any_error(&self.report.findings) { failure } else { GateResult::Passed }
    }

    fn tune_and_hook(&mut self, loaded: &Loaded, with_hooks: bool) -> Result<(), NodeError> {
        let Self { host, consent, deadline, ref mut report } = *self;
        let (config, primary, on_failure) =
            (&instance::for_this_node(host, &loaded.config, deadline), &Primary::default(), report.on_failure);
        report.source = Some(loaded.source.clone());
        report.findings.extend_from_slice(&loaded.warnings);
        let early_hooks = config.hooks_at(When::BeforeKubelet).map(|hook| Disruption::EarlyHook(hook.name.clone()));
        let link_hooks = config.hooks_at(When::EachLink).map(|hook| Disruption::LinkHook(hook.name.clone()));
        consent.check(host, &link_hooks.chain(early_hooks).collect::<Vec<_>>())?;

        // As early as it is certain that consent will not be refused, so that later hooks run even after a crash.
        let save_config = || host.store().save(&GateConfig { config: SavedConfig(config.clone()) });
        consent.may_disturb(host).then(save_config).transpose()?;
        let tune = || match tune::tune(host, &loaded.source, config, primary, on_failure.into(), consent, deadline) {
            Err(error) if !error.needs_consent => Ok(Applied::refused(vec![*error.finding])),
            applied => applied,
        };
        let mut applied = tune()?;
        report.findings.append(&mut applied.findings);
        let may_go_on = applied.succeeded() || on_failure != OnFailure::Block;
        report.apply = Some(applied);
        save_config()?;
        save(host, report)?;
        if !(with_hooks && may_go_on) {
            return Ok(());
        }
        let hooks = Hooks { host, config, primary, on_failure, deadline };
        let record = |report: &mut GateReport, hook, findings| {
            report.hooks.push(hook);
            add_new(&mut report.findings, findings);
            // The last save says so if this cannot work.
            let _ = save(host, report);
        };
        let errors = |report: &GateReport| report.findings.iter().filter(|finding| finding.is_error()).count();
        let errors_before = errors(report);
        // A restart resets some settings, and the daemon starts too late to have them back before kubelet.
        if each_link::run_at_boot(&hooks, &mut |hook, findings| record(report, hook, findings))? {
            add_new(&mut report.findings, tune()?.findings);
        }
        if errors(report) == errors_before || on_failure != OnFailure::Block {
            hooks.run(When::BeforeKubelet, &mut |hook, findings| record(report, hook, findings));
        }
        Ok(())
    }
}
