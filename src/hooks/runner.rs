//! Runs the operator's hooks, in order.

use std::collections::VecDeque;
use std::process::Command;
use std::time::{Duration, Instant};

use prejoin_core::config::{Action, Config, Hook};
use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Severity, count};
use prejoin_core::model::{HookEvent, HookName, HookReport, HookResult, Link, OnFailure, When};
use serde::{Deserialize, Serialize};

use super::environment;
use crate::apply::{Host, Primary};
use crate::state::{Lock, Record, StoreError};
use crate::system::RunError;

const LINES_KEPT: usize = 10;
/// The console is slow, and EC2 keeps only its last 64 KiB.
const CHARACTERS_KEPT: usize = 300;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(1);
/// Both of the first two give EC2's instance ID.
const INSTANCE_ID_FILES: [&str; 3] =
    ["/var/lib/cloud/data/instance-id", "/sys/class/dmi/id/board_asset_tag", "/etc/machine-id"];
/// Each hook has its own timeout, and after the gate nothing waits for them.
pub const NO_OVERALL_LIMIT: Duration = Duration::from_secs(365 * 24 * 60 * 60);
const ONCE_LOCK: &str = "once.lock";

pub struct Hooks<'a> {
    pub host: &'a dyn Host,
    pub config: &'a Config,
    pub primary: &'a Primary,
    /// Under `block` a required hook's failure skips the rest. Otherwise the node runs anyway, and so do they.
    pub on_failure: OnFailure,
    pub deadline: Deadline,
}

/// Keyed by instance, so that an image made from a node does not carry its markers to others.
#[derive(Debug, Default, Serialize, Deserialize)]
struct DoneOnce {
    instance: String,
    hooks: Vec<HookName>,
}

impl Record for DoneOnce {
    const FILE: &str = "once.json";
}

impl Hooks<'_> {
    /// Gives `record` each result as it comes, so that the next hook is told of it.
    pub fn run(&self, when: When, record: &mut dyn FnMut(HookReport, Vec<Finding>)) {
        self.run_with(when, &[], record);
    }

    pub fn run_for(&self, link: &Link, event: HookEvent, record: &mut dyn FnMut(HookReport, Vec<Finding>)) {
        tracing::info!("running the eachLink hooks for {} ({event})", link.name);
        let variables = [("PREJOIN_INTERFACE", link.name.clone()), ("PREJOIN_EVENT", event.to_string())];
        self.run_with(When::EachLink, &variables, &mut |report, mut findings| {
            if let Some(failure) = findings.last_mut().filter(|_| !report.has_succeeded()) {
                failure.message = format!("on {}, {}", link.name, failure.message);
            }
            record(HookReport { link: Some(link.name.clone()), ..report }, findings);
        });
    }

    fn run_with(&self, when: When, variables: &[(&str, String)], record: &mut dyn FnMut(HookReport, Vec<Finding>)) {
        let mut is_stopped = false;
        for hook in self.config.hooks_at(when) {
            let (started, mut findings) = (Instant::now(), Vec::new());
            let mut report = HookReport {
                name: hook.name.clone(),
                when,
                link: None,
                result: HookResult::Skipped,
                attempts: 0,
                seconds: 0.0,
            };
            if let Err(finding) = self.run_if_due(hook, variables, is_stopped, &mut report, &mut findings) {
                findings
                    .push(finding.graded(Severity::of_failure(hook.is_required())).at(&self.config.file, hook.mark));
                is_stopped |=
                    hook.is_required() && self.on_failure == OnFailure::Block && self.deadline.check().is_ok();
            }
            record(HookReport { seconds: started.elapsed().as_secs_f64(), ..report }, findings);
        }
    }

    fn run_if_due(
        &self,
        hook: &Hook,
        variables: &[(&str, String)],
        is_stopped: bool,
        report: &mut HookReport,
        warnings: &mut Vec<Finding>,
    ) -> Result<(), Box<Finding>> {
        let not_run =
            |cause: &dyn Explain, fix| Finding::error(format!("hook {} was not run, because {cause}", hook.name), fix);
        // Where it is not known whether the hook has run, it must not run again.
        let once =
            hook.is_once().then(|| self.claim_once(hook)).transpose().map_err(|error| not_run(&error, error.fix()))?;
        if once.as_ref().is_some_and(|(done, _)| done.hooks.contains(&hook.name)) {
            report.result = HookResult::AlreadyDone;
        } else if !is_stopped {
            let fix =
                "see what took the time before it, or raise the config's `timeout`, which covers all the work at boot";
            self.deadline.check().map_err(|stopped| not_run(&stopped, fix.to_owned()))?;
            let common =
                environment::prepare(self.host, self.config, self.primary.get(self.host, self.deadline), warnings);
            report.result = HookResult::Failed;
            self.run_with_retries(hook, &[&common, variables].concat(), &mut report.attempts)?;
            if let Some((mut done, _lock)) = once {
                done.hooks.push(hook.name.clone());
                self.host.store().lasting().save(&done).map_err(|error| error.error())?;
            }
            report.result = HookResult::Succeeded;
        }
        Ok(())
    }

    /// The lock is held from reading the record until the hook's success is in it.
    fn claim_once(&self, hook: &Hook) -> Result<(DoneOnce, Lock), StoreError> {
        let lasting = self.host.store().lasting();
        let lock = lasting.lock_named(ONCE_LOCK, self.deadline)?;
        let read = |path| self.host.text_of(path).map(|text| text.trim().to_owned()).filter(|id| !id.is_empty());
        let instance = INSTANCE_ID_FILES.into_iter().find_map(read).unwrap_or_default();
        let saved = lasting.load::<DoneOnce>()?.filter(|saved| saved.instance == instance);
        let done = saved.unwrap_or(DoneOnce { instance, hooks: Vec::new() });
        if !done.hooks.contains(&hook.name) {
            // A success that could not be recorded would be repeated.
            lasting.check_writable::<DoneOnce>()?;
            lasting.temporary(".room", "x").map_err(FileError::of("write to", &lasting.path("")))?;
        }
        Ok((done, lock))
    }

    fn run_with_retries(
        &self,
        hook: &Hook,
        variables: &[(&str, String)],
        attempts: &mut u32,
    ) -> Result<(), Box<Finding>> {
        loop {
            *attempts += 1;
            let mut last_lines = VecDeque::new();
            let Err(cause) = self.attempt(hook, variables, *attempts, &mut last_lines) else { return Ok(()) };
            if *attempts == hook.attempts() || self.deadline.sleep(PAUSE_BEFORE_RETRY).is_err() {
                return Err(Finding { output: last_lines.into(), ..failure(&hook.name, &cause, *attempts) }.into());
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
        tracing::info!("running hook {name}, attempt {attempt} of {}", hook.attempts());
        // A script is handed to its interpreter and never executed itself, so a `noexec` mount does no harm.
        let (words, script) = match hook.action() {
            Action::Command(words) => (words.iter().map(String::as_str).collect(), None),
            Action::Script(text) => {
                (interpreter(text), Some(self.host.store().temporary(&format!("hook-{name}."), text)?))
            }
        };
        let mut command = Command::new(words.first().unwrap_or(&""));
        command.args(words.iter().skip(1)).args(&script).current_dir("/").envs(variables.iter().cloned());
        command.env("PREJOIN_HOOK", &name).env("PREJOIN_ATTEMPT", attempt.to_string());
        self.host.run(command, self.deadline.within(hook.timeout()), &mut |line| {
            tracing::info!(hook = %name, "{line}");
            if last_lines.len() == LINES_KEPT {
                last_lines.pop_front();
            }
            last_lines.push_back(line.chars().take(CHARACTERS_KEPT).collect());
        })
    }
}

/// As the kernel reads a `#!` line: a program, and all the rest as one argument.
fn interpreter(script: &str) -> Vec<&str> {
    let Some(line) = script.trim_start().lines().next().and_then(|line| line.strip_prefix("#!")) else {
        return vec!["bash", "-euo", "pipefail"];
    };
    line.trim().splitn(2, [' ', '\t']).map(str::trim).collect()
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
            format!("see `journalctl -t {name}`; fix the hook, give it `retries`, or set `required: false`")
        }
    };
    let effort = if attempts > 1 { format!(", after {}", count(attempts, "attempt")) } else { String::new() };
    Finding::error(format!("hook {name} {cause}{effort}"), fix)
}
