//! Arguments, and text and JSON output. One file per command, and no logic.

mod apply;
mod completions;
mod config;
mod daemon;
mod demo;
mod diagnosis;
mod explain;
mod gate;
mod install;
mod lint;
mod man;
mod output;
mod plan;
mod probe;
mod release;
mod revert;
mod schema;
mod status;
mod uninstall;
mod user_data;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use self::output::Failure;
use crate::finding::Explain;
use crate::node::serving::Consent;
use crate::userdata::{self, Loaded, Source};

const EXIT_CODES: &str = "\
Exit codes:
  0  done, perhaps with warnings
  1  the work failed, or an error was found
  2  bad usage or an invalid config
  3  the node is serving: needs --allow-disruption, and nothing was changed";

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
    Status(status::Command),
    Probe(probe::Command),
    Demo(demo::Command),
    Gate(gate::Command),
    Release(release::Command),
    Daemon(daemon::Command),
    Install(install::Command),
    Uninstall(uninstall::Command),
    UserData(user_data::Command),
    Lint(lint::Command),
    Explain(explain::Command),
    Config(config::Command),
    Schema(schema::Command),
    Completions(completions::Command),
    #[command(hide = true)]
    Man(man::Command),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
    NeedsConsent = 3,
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

#[derive(Clone, Copy, Debug, Args)]
struct ConsentArg {
    /// Once kubelet has started, allow what interrupts traffic: queue restarts, probes and networkd reloads
    #[arg(long)]
    allow_disruption: bool,
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let exit = match Cli::parse().command {
        Command::Plan(command) => command.run(),
        Command::Apply(command) => command.run(),
        Command::Revert(command) => command.run(),
        Command::Status(command) => command.run(),
        Command::Probe(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Gate(command) => command.run(),
        Command::Release(command) => command.run(),
        Command::Daemon(command) => command.run(),
        Command::Install(command) => command.run(),
        Command::Uninstall(command) => command.run(),
        Command::UserData(command) => command.run(),
        Command::Lint(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Schema(_) => schema::run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
    };
    ExitCode::from(exit as u8)
}

impl Exit {
    fn unless(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl From<ConsentArg> for Consent {
    fn from(argument: ConsentArg) -> Self {
        Self(argument.allow_disruption)
    }
}

impl ConfigArg {
    fn load(&self) -> Result<Loaded, Failure> {
        userdata::load(self.config.as_ref()).map_err(|error| {
            let exit = if error.is_users_fault() { Exit::Invalid } else { Exit::Failed };
            Failure { findings: vec![error.error()], exit }
        })
    }
}

/// For commands that must not be cut off halfway.
fn stop_only_between_steps() {
    crate::deadline::stop_only_between_steps().expect("these signals can be caught");
}
