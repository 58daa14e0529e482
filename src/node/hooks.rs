//! Runs the operator's hooks, in order.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::process::Command;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::log;
use super::process::{self, RunError};
use crate::config::{Action, Config, Hook, HookName, OnFailure, When};
use crate::deadline::{Deadline, Stopped};
use crate::finding::{Explain, Finding, Severity, count};
use crate::store::{Record, Store};

pub const LASTING_DIR: &str = "/var/lib/prejoin";

const LINES_KEPT: usize = 10;
/// The console is slow, and EC2 keeps only its last 64 KiB.
const CHARACTERS_KEPT: usize = 300;
const PAUSE_BEFORE_RETRY: Duration = Duration::from_secs(1);
/// Both of the first two give EC2's instance ID.
const INSTANCE_ID_FILES: [&str; 3] =
    ["/var/lib/cloud/data/instance-id", "/sys/class/dmi/id/board_asset_tag", "/etc/machine-id"];

#[derive(Debug)]
pub struct Hooks<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    /// The `PREJOIN_*` variables that all hooks share.
    pub variables: Vec<(&'static str, String)>,
    /// Under `block` a required hook's failure skips the rest. Under `join` the node runs anyway, and so do they.
    pub on_failure: OnFailure,
    pub deadline: Deadline,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HookReport {
    pub name: HookName,
    pub when: When,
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

/// Keyed by instance, so that an image made from a node does not carry its markers to others.
#[derive(Debug, Default, Serialize, Deserialize)]
struct DoneOnce {
    instance: String,
    hooks: Vec<HookName>,
}

impl Record for DoneOnce {
    const FILE: &str = "once.json";
}

#[derive(Debug, thiserror::Error)]
#[error("hook {name} {cause}{}", if *attempts > 1 { format!(", after {}", count(attempts, "attempt")) } else { String::new() })]
struct HookError {
    name: HookName,
    cause: RunError,
    attempts: u32,
    last_lines: VecDeque<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("hook {name} was not run, because {stopped}")]
struct NotRun {
    name: HookName,
    stopped: Stopped,
}

impl Hooks<'_> {
    pub fn run(&self, when: When, findings: &mut Vec<Finding>) -> Vec<HookReport> {
        let lasting = Store::at(LASTING_DIR);
        let mut done = DoneOnce::load(&lasting, findings);
        let mut is_stopped = false;
        let mut reports = Vec::new();
        for hook in self.config.hooks.iter().filter(|hook| hook.when() == when) {
            let started = Instant::now();
            let (result, attempts) = if hook.is_once() && done.hooks.contains(&hook.name) {
                (HookResult::AlreadyDone, 0)
            } else if is_stopped {
                (HookResult::Skipped, 0)
            } else if let Err(stopped) = self.deadline.check() {
                findings.push(
                    NotRun { name: hook.name.clone(), stopped }.finding(Severity::of_failure(hook.is_required())),
                );
                (HookResult::Skipped, 0)
            } else {
                match self.run_with_retries(hook) {
                    Ok(attempts) => (HookResult::Succeeded, attempts),
                    Err(error) => {
                        let finding = error.finding(Severity::of_failure(hook.is_required()));
                        findings.push(Finding {
                            output: error.last_lines.into(),
                            ..finding.at(&self.config.file, hook.mark)
                        });
                        is_stopped = hook.is_required() && self.on_failure == OnFailure::Block;
                        (HookResult::Failed, error.attempts)
                    }
                }
            };
            if hook.is_once() && result == HookResult::Succeeded {
                done.hooks.push(hook.name.clone());
                findings.extend(lasting.save(&done).err().map(|error| error.warning()));
            }
            reports.push(HookReport {
                name: hook.name.clone(),
                when,
                result,
                attempts,
                seconds: started.elapsed().as_secs_f64(),
            });
        }
        reports
    }

    /// Gives the number of attempts that it took.
    fn run_with_retries(&self, hook: &Hook) -> Result<u32, HookError> {
        let mut attempts = 0;
        loop {
            attempts += 1;
            let mut last_lines = VecDeque::new();
            let Err(cause) = self.attempt(hook, attempts, &mut last_lines) else { return Ok(attempts) };
            if attempts == hook.attempts() || self.deadline.sleep(PAUSE_BEFORE_RETRY).is_err() {
                return Err(HookError { name: hook.name.clone(), cause, attempts, last_lines });
            }
        }
    }

    fn attempt(&self, hook: &Hook, attempt: u32, last_lines: &mut VecDeque<String>) -> Result<(), RunError> {
        let name = hook.name.to_string();
        log::info(format_args!("running hook {name}, attempt {attempt} of {}", hook.attempts()));
        let (mut command, _script) = self.command(hook)?;
        command.current_dir("/").envs(self.variables.clone());
        command.env("PREJOIN_HOOK", &name).env("PREJOIN_ATTEMPT", attempt.to_string());
        process::run(command, self.deadline.within(hook.timeout()), &mut |line| {
            log::hook_output(&name, line);
            if last_lines.len() == LINES_KEPT {
                last_lines.pop_front();
            }
            last_lines.push_back(line.chars().take(CHARACTERS_KEPT).collect());
        })
    }

    /// A script is handed to its interpreter and never executed itself, so a `noexec` mount does no harm.
    fn command(&self, hook: &Hook) -> io::Result<(Command, Option<TempPath>)> {
        let command_of = |words: &[&str]| {
            let mut command = Command::new(words.first().unwrap_or(&""));
            command.args(words.iter().skip(1));
            command
        };
        match hook.action() {
            Action::Command(words) => Ok((command_of(&words.iter().map(String::as_str).collect::<Vec<_>>()), None)),
            Action::Script(script) => {
                let mut file = tempfile::Builder::new()
                    .prefix(&format!("hook-{}.", hook.name))
                    .tempfile_in(self.store.path(""))?;
                file.write_all(script.as_bytes())?;
                let mut command = command_of(&interpreter(script));
                command.arg(file.path());
                Ok((command, Some(file.into_temp_path())))
            }
        }
    }
}

/// As the kernel reads a `#!` line: a program, and all the rest as one argument.
fn interpreter(script: &str) -> Vec<&str> {
    let Some(line) = script.trim_start().lines().next().and_then(|line| line.strip_prefix("#!")) else {
        return vec!["bash", "-euo", "pipefail"];
    };
    line.trim().splitn(2, [' ', '\t']).map(str::trim).collect()
}

impl DoneOnce {
    fn load(lasting: &Store, findings: &mut Vec<Finding>) -> Self {
        let read = |path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned()).filter(|id| !id.is_empty());
        let instance = INSTANCE_ID_FILES.into_iter().find_map(read).unwrap_or_default();
        let saved = lasting.load::<Self>().unwrap_or_else(|error| {
            findings.push(error.warning());
            None
        });
        saved.filter(|saved| saved.instance == instance).unwrap_or(Self { instance, hooks: Vec::new() })
    }
}

impl Explain for NotRun {
    fn fix(&self) -> String {
        "see what took the time before it; the config's `timeout` covers the whole gate".to_owned()
    }
}

impl Explain for HookError {
    fn fix(&self) -> String {
        let name = &self.name;
        match self.cause {
            RunError::Start(_) => {
                "check that its program, or the interpreter in its #! line, is on this image".to_owned()
            }
            RunError::Stopped(Stopped::TimedOut(_)) => {
                format!(
                    "see where it hangs with `journalctl -t {name}`, or raise its `timeout`, and the gate's if that is shorter"
                )
            }
            RunError::Stopped(stopped) => stopped.fix(),
            RunError::Failed(_) => {
                format!("see `journalctl -t {name}`; mend the hook, give it `retries`, or set `required: false`")
            }
        }
    }
}
