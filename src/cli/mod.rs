//! Arguments, and text and JSON output. One file per command, and no logic.

mod apply;
mod completions;
mod config;
mod demo;
mod output;
mod plan;
mod probe;
mod revert;
mod schema;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use self::output::Failure;
use crate::finding::Explain;
use crate::userdata::{self, LoadError, Loaded, Source};

const EXIT_CODES: &str = "\
Exit codes:
  0  done, perhaps with warnings
  1  the work failed, or an error was found
  2  bad usage or an invalid config";

/// Prepares a Kubernetes node's network cards for XDP, and proves it.
///
/// Start with `prejoin demo`, which touches nothing of this machine.
#[derive(Debug, Parser)]
#[command(version, after_help = EXIT_CODES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Plan(plan::Command),
    Apply(apply::Command),
    Revert(revert::Command),
    Probe(probe::Command),
    Demo(demo::Command),
    Config(config::Command),
    Schema(schema::Command),
    Completions(completions::Command),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
}

#[derive(Debug, Args)]
struct ConfigArg {
    /// A config, a NodeConfig or whole user data: a path, -, file://PATH or imds://user-data
    ///
    /// Without this: /etc/prejoin/config.yaml, else the extension block of the node's user data.
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    #[arg(short, long = "config", value_name = "SOURCE", value_hint = clap::ValueHint::FilePath)]
    config: Option<Source>,
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let exit = match Cli::parse().command {
        Command::Plan(command) => command.run(),
        Command::Apply(command) => command.run(),
        Command::Revert(command) => command.run(),
        Command::Probe(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Schema(_) => schema::run(),
        Command::Completions(command) => command.run(),
    };
    ExitCode::from(exit as u8)
}

impl Exit {
    fn unless(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl ConfigArg {
    fn load(&self) -> Result<Loaded, Failure> {
        userdata::load(self.config.as_ref()).map_err(|error| {
            let exit = if matches!(error, LoadError::Imds(_)) { Exit::Failed } else { Exit::Invalid };
            Failure { findings: vec![error.error()], exit }
        })
    }
}

/// For commands that must not be cut off halfway.
fn stop_only_between_steps() {
    crate::deadline::stop_only_between_steps().expect("these signals can be caught");
}
