//! Arguments, and text and JSON output. One file per command, and no logic.

mod help;
#[cfg(target_os = "linux")]
mod node;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use prejoin_core::config::Config;
use prejoin_tools::cli::output::print_json;
use prejoin_tools::cli::{config, explain, lint, plan, user_data};

use self::help::{grouped, print_completions, write_man_pages};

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
    /// The same input gives the same bytes from the same release. The installer has the config's `timeout` to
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
    Schema,
    /// Print shell completions
    #[command(after_help = "Example:\n  prejoin completions bash > /etc/bash_completion.d/prejoin")]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command, for packaging
    #[command(hide = true)]
    Man {
        /// A directory that exists
        dir: PathBuf,
    },
}

/// Runs the command that the process's arguments name.
#[must_use]
pub fn run() -> ExitCode {
    let cli = Cli::from_arg_matches(&grouped(Cli::command()).get_matches())
        .unwrap_or_else(|error| error.exit());
    #[cfg(target_os = "linux")]
    crate::system::log::start(cli.verbose);
    let exit = match cli.command {
        #[cfg(target_os = "linux")]
        Command::Node(command) => command.run(),
        #[cfg(target_os = "linux")]
        Command::Plan(command) if command.instances.instance_types.is_empty() => {
            node::plan_this_node(&command.config, command.format)
        }
        #[cfg(target_os = "linux")]
        Command::Explain(command) if command.files.is_empty() => command
            .format
            .show_report(&node::explain_this_node(command.timeout)),
        Command::Plan(command) => command.run(),
        Command::UserData(command) => command.run(),
        Command::Lint(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Config(command) => command.run(),
        Command::Schema => print_json(&Config::schema()),
        Command::Completions { shell } => print_completions(Cli::command(), shell),
        Command::Man { dir } => write_man_pages(Cli::command(), &dir),
    };
    #[cfg(target_os = "linux")]
    crate::system::log::flush();
    ExitCode::from(exit as u8)
}

#[test]
fn every_command_is_listed_once_and_fits_a_line() {
    let help = grouped(Cli::command()).render_help().to_string();
    for each in Cli::command()
        .get_subcommands()
        .filter(|each| !each.is_hide_set())
    {
        let lines: Vec<_> = help
            .lines()
            .filter(|line| line.starts_with(&format!("  {} ", each.get_name())))
            .collect();
        assert!(
            matches!(lines[..], [line] if line.len() <= 80),
            "{}: {lines:?}",
            each.get_name()
        );
    }
}
