//! Arguments, and text and JSON output. One file per command, and no logic.

mod completions;
mod config;
mod diagnosis;
mod explain;
mod help;
mod lint;
mod man;
#[cfg(target_os = "linux")]
mod node;
mod output;
mod plan;
mod schema;
mod user_data;
mod wrap;

use std::process::ExitCode;

use clap::{Args, FromArgMatches, Parser, Subcommand};
use prejoin_core::finding::Explain;
use prejoin_core::source::{self, Loaded, Source};

use self::output::Failure;
use crate::system::log;

const EXIT_CODES: &str = "\
Exit codes:
  0  done, perhaps with warnings
  1  the work failed, or an error was found
  2  bad usage or an invalid config
  3  running pods could be disturbed, so nothing was changed: see --allow-disruption";

/// Prepares a Kubernetes node's network interfaces for XDP, and proves it.
///
/// Start with `prejoin demo`, which changes nothing on this machine.
#[derive(Debug, Parser)]
#[command(version, after_help = EXIT_CODES, max_term_width = 110)]
struct Cli {
    /// Log each request to the kernel and each decision, as `PREJOIN_LOG=debug` does
    #[cfg(target_os = "linux")]
    #[arg(short, long, global = true, display_order = 100)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Show what `apply` would change, here or on instance types
    ///
    /// Writes nothing and needs no root. Exits 1 if `apply` would refuse.
    Plan(plan::Command),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Node(node::Command),
    /// Make user data that installs prejoin with your config
    ///
    /// The same input gives the same bytes in every release. The installer has the config's `timeout` to
    /// download the binary, and follows its `onFailure` if it cannot. Notes and warnings go to stderr.
    UserData(user_data::Command),
    /// Find what in user data would keep a node from joining
    ///
    /// An error means that the node will not join, or that no script will run. A warning means that something is
    /// silently dropped, or is likely trouble. A note is a guess, or advice.
    Lint(lint::Command),
    /// Say why a node did not join
    ///
    /// Reads this node's journal, or the logs that you give. Exits 0 only if there is evidence that the node registered, and none against it.
    Explain(explain::Command),
    /// Check a config, and print it with its source
    ///
    /// Prints nothing of the user data around it. The output is itself a valid config.
    Config(config::Command),
    /// Print the config's JSON Schema, for editors and CI
    Schema(schema::Command),
    /// Print shell completions
    Completions(completions::Command),
    /// Write a man page for each command, for packaging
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
    /// Default: /etc/prejoin/config.yaml if it exists, and otherwise the config in the node's user data.
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    #[arg(short, long = "config", value_name = "SOURCE", value_hint = clap::ValueHint::FilePath)]
    config: Option<Source>,
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&help::command().get_matches()).unwrap_or_else(|error| error.exit());
    #[cfg(target_os = "linux")]
    log::start(cli.verbose);
    let exit = match cli.command {
        #[cfg(target_os = "linux")]
        Command::Node(command) => command.run(),
        Command::Plan(command) => command.run(),
        Command::UserData(command) => command.run(),
        Command::Lint(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Schema(_) => schema::run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
    };
    output::flush_log();
    ExitCode::from(exit as u8)
}

impl Exit {
    fn unless(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

impl ConfigArg {
    fn load(&self) -> Result<Loaded, Failure> {
        source::load(self.config.as_ref()).map_err(|error| {
            let exit = if error.is_users_fault() { Exit::Invalid } else { Exit::Failed };
            Failure { findings: vec![error.error()], exit }
        })
    }
}
