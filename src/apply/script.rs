//! Runs the operator's scripts and commands: a hook, or a program's `setup`.

use std::process::Command;
use std::time::Duration;

use prejoin_core::config::Action;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::text::hex;
use sha2::{Digest, Sha256};

use crate::state::State;
use crate::system::{RunError, process};

pub const HOOK_VARIABLE: &str = "PREJOIN_HOOK";
/// Its name in the journal.
const SETUP: &str = "prejoin-setup";
/// As long as a hook has, unless it says otherwise.
const TIME_FOR_SETUP: Duration = Duration::from_secs(60);

/// Its output goes to the journal under `name`, and to `on_line`.
pub fn run_action(
    state: &State,
    name: &str,
    action: Action<'_>,
    variables: &[(&str, String)],
    deadline: Deadline,
    on_line: &mut dyn FnMut(&str),
) -> Result<(), RunError> {
    // A script is handed to its interpreter and never executed itself, so a `noexec` mount does no harm.
    let (words, script) = match action {
        Action::Command(words) => (words.iter().map(String::as_str).collect(), None),
        Action::Script(text) => (
            interpreter(text),
            Some(state.temporary(&format!("hook-{name}."), text)?),
        ),
    };
    let mut command = Command::new(words.first().unwrap_or(&""));
    command
        .args(words.iter().skip(1))
        .args(&script)
        .current_dir("/");
    command
        .envs(variables.iter().cloned())
        .env(HOOK_VARIABLE, name);
    process::run(command, deadline, &mut |line| {
        tracing::info!(hook = %name, "{line}");
        on_line(line);
    })
}

/// `program` is what messages call the one that it is for.
pub fn run_setup(
    state: &State,
    program: &str,
    script: &str,
    variables: &[(&str, String)],
    deadline: Deadline,
) -> Result<()> {
    tracing::info!("running the setup of {program}");
    let deadline = deadline.within(TIME_FOR_SETUP);
    run_action(
        state,
        SETUP,
        Action::Script(script),
        variables,
        deadline,
        &mut |_| {},
    )
    .map_err(|cause| {
        let fix = format!("see `journalctl -t {SETUP}`, and fix `setup`");
        Finding::error(
            format!("the setup of {program} {cause}"),
            cause.fix_for_start().unwrap_or(&fix),
        )
    })
}

/// Tells a `setup` that has run from a changed one.
pub fn fingerprint(script: &str) -> String {
    hex(&Sha256::digest(script)[..6])
}

/// As the kernel reads a `#!` line: a program, and all the rest as one argument.
fn interpreter(script: &str) -> Vec<&str> {
    let Some(line) = script
        .trim_start()
        .lines()
        .next()
        .and_then(|line| line.strip_prefix("#!"))
    else {
        return vec!["bash", "-euo", "pipefail"];
    };
    line.trim().splitn(2, [' ', '\t']).map(str::trim).collect()
}
