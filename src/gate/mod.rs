//! What boot runs between nodeadm-config and nodeadm-run. Its steps are those of `docs/boot.md`.

mod after_kubelet;
mod kubelet_flags;
mod policy;
mod preconditions;
mod release;
mod report;
mod unit_timeout;

use std::time::{Duration, Instant, SystemTime};

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, Result, add_new, any_error, warning_of};
use prejoin_core::model::{Applied, GateReport, GateResult, HookReport, OnFailure, When};
use prejoin_core::plan::{Active, Disruption, SavedConfig};
use prejoin_core::source::{LoadError, Loaded, Source};

pub use self::after_kubelet::{LateHooks, run_late_hooks};
pub use self::kubelet_flags::{AddedFlags, add_flags};
use self::policy::{BootConfig, read_config, verdict_on_failure};
use self::preconditions::{check_preconditions, nodeadm_config_has_failed};
pub use self::release::{Released, release};
use self::report::{inherit_hooks, save_report};
use self::unit_timeout::UnitTimeout;
use crate::apply::{Consent, Machine, Mode, NotBegun, Primary, Purpose, Wanted, keep_copies, tune};
use crate::hooks::Hooks;
use crate::kernel::check_privilege;
use crate::state::GateConfig;
use crate::system::log;

/// What systemd allows past the gate's own deadline, for it to undo and report.
const TIME_TO_WIND_UP: Duration = Duration::from_secs(45);

struct Gate<'a> {
    machine: &'a Machine,
    consent: &'a Consent,
    primary: &'a Primary,
    started: Instant,
    deadline: Deadline,
    report: GateReport,
    /// The result, if the report ends with an error in it.
    failure: GateResult,
}

pub fn run_gate(
    machine: &Machine,
    source: Option<&Source>,
    consent: &Consent,
) -> Result<GateReport> {
    let started = Instant::now();
    check_privilege()?;

    // 1. The config, and a verdict that stands if this process crashes.
    let config = read_config(source);
    let timeout = config.timeout;
    let _longer_timeout = UnitTimeout::extend(timeout + TIME_TO_WIND_UP);
    let primary = Primary::default();
    let mut gate = Gate::begin(machine, consent, &primary, &config, started)?;

    // 2. nodeadm-config and kubelet's files. Tuning and hooks need time too.
    let mut preconditions = check_preconditions(gate.deadline.within(timeout / 2));
    let may_go_on = preconditions.is_ok() || config.on_failure != OnFailure::Block;

    // 3. The interfaces, and 4. the hooks.
    if let Some(loaded) = gate.accept(config.loaded)
        && may_go_on
    {
        let with_hooks =
            preconditions.is_ok() || !nodeadm_config_has_failed(gate.deadline.within(timeout / 8));
        if let Err(not_begun) = gate.prepare_node(&loaded, with_hooks) {
            gate.give_up(not_begun);
        }
        // A hook may have made the file that was missing.
        if preconditions.is_err() && !gate.report.hooks.is_empty() {
            preconditions = check_preconditions(gate.deadline.within(timeout / 2));
        }
    }

    // 5. The verdict. User data that nodeadm cannot read is the cause of all else, and so comes first.
    if let Err(unmet) = preconditions {
        gate.report.findings.insert(0, unmet);
    }
    gate.finish(source.is_none())
}

impl<'a> Gate<'a> {
    fn begin(
        machine: &'a Machine,
        consent: &'a Consent,
        primary: &'a Primary,
        config: &BootConfig,
        started: Instant,
    ) -> Result<Self> {
        let state = &machine.state;
        let deadline = Deadline::after(config.timeout);
        let is_serving = consent.is_serving(state, deadline.within(config.timeout / 4));
        let verdict = verdict_on_failure(state, config.on_failure, is_serving);
        state.set_verdict(verdict)?;

        let mut due_hooks = Vec::new();
        if let Ok(Some(loaded)) = &config.loaded {
            due_hooks.extend(
                loaded
                    .config
                    .hooks_at(When::BeforeKubelet)
                    .map(|hook| hook.name.clone()),
            );
        }
        let mut report = GateReport {
            result: GateResult::Unfinished,
            on_failure: config.on_failure,
            verdict,
            publish: config.publish,
            source: None,
            started_at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            seconds: 0.0,
            apply: None,
            hooks: Vec::new(),
            findings: Vec::new(),
            pid: std::process::id(),
            earlier_failed_hooks: Vec::new(),
            earlier_succeeded_hooks: Vec::new(),
            due_hooks,
        };
        inherit_hooks(state, &mut report);
        // A gate that may yet be refused for want of consent must leave this boot's report alone.
        if consent.may_disturb(state) {
            save_report(state, &report)?;
        }
        Ok(Self {
            machine,
            consent,
            primary,
            started,
            deadline,
            report,
            failure: GateResult::Failed,
        })
    }

    /// Reports why there is no config, if there is none.
    fn accept(&mut self, loaded: Result<Option<Loaded>, LoadError>) -> Option<Loaded> {
        match loaded {
            Ok(Some(loaded)) => {
                self.report.source = Some(loaded.source.clone());
                self.report.findings.extend_from_slice(&loaded.warnings);
                return Some(loaded);
            }
            Ok(None) => self.do_without_a_config(&LoadError::Nowhere),
            Err(
                error @ LoadError::Misplaced {
                    is_in_node_config: false,
                    ..
                },
            ) => self.do_without_a_config(&error),
            Err(error) => {
                if error.is_users_fault() {
                    self.failure = GateResult::InvalidConfig;
                }
                self.report.findings.push(error.error());
            }
        }
        None
    }

    /// The policy is then the one that was installed. Only under `join` is a node meant to run untuned.
    fn do_without_a_config(&mut self, cause: &LoadError) {
        let policy = self.report.on_failure;
        if policy == OnFailure::Join {
            log::to_console([&cause.warning()]);
            self.report.findings.push(cause.warning());
        } else {
            let message = format!("{cause}; and prejoin was installed with --on-failure {policy}");
            let fix = format!(
                "{}; to leave this node's interfaces alone, give it `interfaces: []`",
                cause.fix()
            );
            self.report.findings.push(Finding {
                message,
                fix,
                ..cause.error()
            });
        }
    }

    fn prepare_node(&mut self, loaded: &Loaded, with_hooks: bool) -> Result<(), NotBegun> {
        let state = &self.machine.state;
        self.consent
            .check(state, &disruptions_of_hooks(&loaded.config))?;
        let mut wanted = Wanted::new(
            self.machine,
            loaded,
            self.primary,
            Purpose::Boot,
            self.deadline,
        );

        // As early as it is certain that consent will not be refused, so that later hooks run even after a crash.
        let for_later_hooks = GateConfig {
            config: SavedConfig(wanted.config.clone()),
        };
        if self.consent.may_disturb(state) {
            state.replace(&for_later_hooks)?;
        }
        self.report.apply = Some(self.tune(&mut wanted)?);
        self.report.findings.extend(warning_of(keep_copies(state)));
        state.replace(&for_later_hooks)?;
        save_report(state, &self.report)?;

        if with_hooks {
            self.run_hooks(&mut wanted)
        } else {
            Ok(())
        }
    }

    /// Moves the findings to the gate's own report.
    fn tune(&mut self, wanted: &mut Wanted) -> Result<Applied, NotBegun> {
        let mode = Mode::Boot(self.report.on_failure);
        let mut applied = match tune(self.machine, wanted, mode, self.consent, self.deadline) {
            Err(NotBegun::Failed(finding)) => Applied::refused(vec![finding]),
            other => other?,
        };
        add_new(&mut self.report.findings, applied.findings.drain(..));
        Ok(applied)
    }

    fn run_hooks(&mut self, wanted: &mut Wanted) -> Result<(), NotBegun> {
        let Self {
            machine,
            primary,
            deadline,
            ..
        } = *self;
        let hooks = Hooks {
            machine,
            config: &wanted.config.clone(),
            primary,
            on_failure: self.report.on_failure,
            deadline,
        };
        if self.is_blocked() {
            return Ok(());
        }
        match hooks.run_for_each_link(&mut |hook, findings| self.record(hook, findings)) {
            // A restart resets some settings, and the daemon starts too late to have them back before kubelet.
            Ok(true) => drop(self.tune(wanted)?),
            Ok(false) => {}
            Err(failure) => self.report.findings.push(failure),
        }
        if !self.is_blocked() {
            hooks.run(When::BeforeKubelet, &mut |hook, findings| {
                self.record(hook, findings)
            });
        }
        Ok(())
    }

    fn is_blocked(&self) -> bool {
        self.report.on_failure == OnFailure::Block && any_error(&self.report.findings)
    }

    fn record(&mut self, hook: HookReport, findings: Vec<Finding>) {
        let is_evidence = hook.when == When::BeforeKubelet;
        self.report.hooks.push(hook);
        add_new(&mut self.report.findings, findings);
        // `eachLink` hooks have a record of their own. The last save says so if this cannot work.
        if is_evidence {
            let _ = save_report(&self.machine.state, &self.report);
        }
    }

    fn give_up(&mut self, not_begun: NotBegun) {
        match not_begun {
            NotBegun::NeedsConsent(finding) => {
                self.failure = GateResult::NeedsConsent;
                self.report.findings.push(finding);
            }
            NotBegun::Failed(finding) => self.report.findings.push(finding),
        }
    }

    fn finish(self, has_the_nodes_config: bool) -> Result<GateReport> {
        let state = &self.machine.state;
        let mut report = self.report;
        report.seconds = self.started.elapsed().as_secs_f64();
        report.findings.sort_by_key(|finding| finding.severity);
        if any_error(&report.findings) {
            report.result = self.failure;
        } else {
            report.result = GateResult::Passed;
            report.verdict = OnFailure::Join;
            state.set_verdict(OnFailure::Join)?;
        }
        // A node that joined before prejoin was installed has no other way to say that it is untuned.
        let is_first_word = matches!(
            (state.last_gate(), state.find::<Active>()),
            (Ok(None), Ok(None))
        );
        if report.result != GateResult::NeedsConsent || has_the_nodes_config && is_first_word {
            for name in &report.due_hooks {
                if report.hooks.iter().all(|hook| hook.name != *name) {
                    report
                        .hooks
                        .push(HookReport::skipped(name, When::BeforeKubelet));
                }
            }
            report
                .findings
                .extend(warning_of(save_report(state, &report)));
        }
        log::errors_to_console(&report.findings);
        Ok(report)
    }
}

fn disruptions_of_hooks(config: &Config) -> Vec<Disruption> {
    let each_link = config
        .hooks_at(When::EachLink)
        .map(|hook| Disruption::LinkHook(hook.name.clone()));
    let early = config
        .hooks_at(When::BeforeKubelet)
        .map(|hook| Disruption::EarlyHook(hook.name.clone()));
    each_link.chain(early).collect()
}
