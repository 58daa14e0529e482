//! Runs the operator's hooks, in order.

use std::collections::VecDeque;
use std::fmt;
use std::time::{Duration, Instant};

use prejoin_core::config::{Config, Hook};
use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::finding::{Explain, Finding, Result, Severity, count};
use prejoin_core::model::{HookEvent, HookName, HookReport, HookResult, Link, OnFailure, When};

use super::environment::{Environment, prepare_environment};
use super::once::Claim;
use crate::apply::{Machine, Primary, run_action};
use crate::system::RunError;

const LINES_KEPT: usize = 10;
const CHARACTERS_KEPT: usize = 300;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(1);
/// Each hook has its own timeout, and after the gate nothing waits for them.
pub const NO_OVERALL_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

pub struct Hooks<'a> {
    pub machine: &'a Machine,
    pub config: &'a Config,
    pub primary: &'a Primary,
    /// Under `block` a required hook's failure skips the rest. Otherwise the node runs anyway, and so do they.
    pub on_failure: OnFailure,
    pub deadline: Deadline,
}

impl Hooks<'_> {
    /// Gives `record` each result as it comes, so that the next hook is told of it.
    pub fn run(&self, when: When, record: &mut dyn FnMut(HookReport, Vec<Finding>)) {
        self.run_with(when, &mut || self.environment(), record);
    }

    pub(super) fn environment(&self) -> Environment {
        let primary = self.primary.get(&self.machine.kernel, self.deadline);
        prepare_environment(self.machine, self.config, &primary)
    }

    /// `shared` serves many links, since reading them all for each would take quadratic time.
    pub(super) fn run_for(
        &self,
        link: &Link,
        event: HookEvent,
        shared: &mut Environment,
        record: &mut dyn FnMut(HookReport, Vec<Finding>),
    ) {
        tracing::info!("running the eachLink hooks for {} ({event})", link.name);
        let own = [
            ("PREJOIN_INTERFACE", link.name.clone()),
            ("PREJOIN_EVENT", event.to_string()),
        ];
        let mut environment = || Environment {
            variables: [&shared.variables[..], &own].concat(),
            is_ready: shared.is_ready,
            warnings: std::mem::take(&mut shared.warnings),
        };
        self.run_with(
            When::EachLink,
            &mut environment,
            &mut |report, mut findings| {
                if let Some(failure) = findings.last_mut().filter(|_| !report.has_succeeded()) {
                    failure.message = format!("on {}, {}", link.name, failure.message);
                }
                record(
                    HookReport {
                        link: Some(link.name.clone()),
                        ..report
                    },
                    findings,
                );
            },
        );
    }

    fn run_with(
        &self,
        when: When,
        environment: &mut dyn FnMut() -> Environment,
        record: &mut dyn FnMut(HookReport, Vec<Finding>),
    ) {
        let mut is_stopped = false;
        for hook in self.config.hooks_at(when) {
            let started = Instant::now();
            let mut findings = Vec::new();
            let mut report = HookReport {
                // A `once` hook is done for good, whatever its text becomes.
                fingerprint: Some(hook.fingerprint()).filter(|_| !hook.is_once()),
                ..HookReport::skipped(&hook.name, when)
            };
            if let Err(finding) =
                self.run_if_due(hook, environment, is_stopped, &mut report, &mut findings)
            {
                findings.push(
                    finding
                        .graded(Severity::of_failure(hook.is_required()))
                        .at(&self.config.file, hook.mark),
                );
                is_stopped |= hook.is_required()
                    && self.on_failure == OnFailure::Block
                    && self.deadline.check().is_ok();
            }
            record(
                HookReport {
                    seconds: started.elapsed().as_secs_f64(),
                    ..report
                },
                findings,
            );
        }
    }

    fn run_if_due(
        &self,
        hook: &Hook,
        environment: &mut dyn FnMut() -> Environment,
        is_stopped: bool,
        report: &mut HookReport,
        warnings: &mut Vec<Finding>,
    ) -> Result<()> {
        let mut claim = None;
        if hook.is_once() {
            // Where it is not known whether the hook has run, it must not run again.
            claim = Claim::take(&hook.name, self.deadline)
                .map_err(|cause| not_run(hook, cause.message, cause.fix))?;
            if claim.is_none() {
                report.result = HookResult::AlreadyDone;
                return Ok(());
            }
        }
        if is_stopped {
            return Ok(());
        }
        let fix = "see what took the time before it, or raise the config's `timeout`, which covers all the work at boot";
        self.deadline
            .check()
            .map_err(|stopped| not_run(hook, stopped, fix))?;
        let mut environment = environment();
        warnings.append(&mut environment.warnings);
        report.result = HookResult::Failed;
        self.run_with_retries(hook, &environment.variables, &mut report.attempts)?;
        if let Some(claim) = claim {
            claim.record_success()?;
        }
        report.result = HookResult::Succeeded;
        Ok(())
    }

    fn run_with_retries(
        &self,
        hook: &Hook,
        variables: &[(&str, String)],
        attempts: &mut u32,
    ) -> Result<()> {
        loop {
            *attempts += 1;
            let mut last_lines = VecDeque::new();
            let Err(cause) = self.attempt(hook, variables, *attempts, &mut last_lines) else {
                return Ok(());
            };
            if *attempts == hook.attempts() || self.deadline.sleep(PAUSE_BEFORE_RETRY).is_err() {
                return Err(Finding {
                    output: last_lines.into(),
                    is_output_private: true,
                    ..failure(&hook.name, &cause, *attempts)
                });
            }
        }
    }

    fn attempt(
        &self,
        hook: &Hook,
        variables: &[(&str, String)],
        attempt: u32,
        last_lines: &mut VecDeque<String>,
    ) -> Result<(), RunError> {
        let name = hook.name.to_string();
        tracing::info!(
            "running hook {name}, attempt {attempt} of {}",
            hook.attempts()
        );
        let attempt = ("PREJOIN_ATTEMPT", attempt.to_string());
        let variables = [variables, &[attempt]].concat();
        let deadline = self.deadline.within(hook.timeout());
        run_action(
            &self.machine.state,
            &name,
            hook.action(),
            &variables,
            deadline,
            &mut |line| {
                if last_lines.len() == LINES_KEPT {
                    last_lines.pop_front();
                }
                last_lines.push_back(line.chars().take(CHARACTERS_KEPT).collect());
            },
        )
    }
}

fn not_run(hook: &Hook, cause: impl fmt::Display, fix: impl Into<String>) -> Finding {
    Finding::error(
        format!("hook {} was not run, because {cause}", hook.name),
        fix,
    )
}

fn failure(name: &HookName, cause: &RunError, attempts: u32) -> Finding {
    let fix = match cause {
        RunError::Start(_) => cause.fix_for_start().unwrap_or_default().to_owned(),
        RunError::Stopped(Stopped::TimedOut(_)) => {
            format!(
                "see where it hangs with `journalctl -t {name}`, or raise its `timeout`, and the config's if that is shorter"
            )
        }
        RunError::Stopped(stopped) => stopped.fix(),
        RunError::Failed(_) => {
            format!(
                "see `journalctl -t {name}`; fix the hook, give it `retries`, or set `required: false`"
            )
        }
    };
    let effort = if attempts > 1 {
        format!(", after {}", count(attempts, "attempt"))
    } else {
        String::new()
    };
    Finding::error(format!("hook {name} {cause}{effort}"), fix)
}
