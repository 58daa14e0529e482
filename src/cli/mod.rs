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

// Only the command that is run has its arguments built.
#[derive(Debug, Subcommand)]
#[command(defer = true)]
enum Command {
    /// Show what `apply` would change, and why
    ///
    /// Writes nothing and needs no root. Exits 1 if `apply` would refuse.
    Plan(plan::Command),
    /// Change the cards, read them back, and prove XDP
    ///
    /// It is all or nothing: a value past a card's limits is refused before the first write, and a later
    /// failure puts back what this run changed. A second run changes nothing. Needs root.
    Apply(apply::Command),
    /// Put back what the cards had before prejoin first changed them in this boot
    ///
    /// Needs no config, and works after an apply that was killed halfway. Needs root.
    Revert(revert::Command),
    /// Compare the cards with the active config, and show the gate's result and ENA's counters
    ///
    /// Exits 1 if anything differs, the gate has failed or not finished and left no active config, or the join is
    /// held. Needs neither root nor the daemon.
    Status(status::Command),
    /// Prove that XDP attaches in driver mode, and count what it sees
    ///
    /// The probe passes every packet, never displaces another program, and is gone when prejoin is.
    /// On ENA, attaching and detaching each restart the queues. Needs root, and no config.
    Probe(probe::Command),
    /// Show the main job on throw-away links
    ///
    /// Runs in a private network namespace, and touches nothing of this machine. Needs root.
    Demo(demo::Command),
    /// Check, tune, run the hooks, and decide whether the node may join (boot runs this)
    ///
    /// The exit code says whether it worked. Whether a failure holds the join is up to `onFailure`.
    /// To run it again by hand, use `systemctl restart prejoin`.
    Gate(gate::Command),
    /// Let a held node join, for this boot
    ///
    /// Stops the gate if it is still running, and starts nodeadm-run. Needs root.
    Release(release::Command),
    /// Tune new cards, repair drift, and write metrics
    ///
    /// Follows the config that the gate or `apply` last put in force; with none, it only watches. It runs in the
    /// foreground, never probes or raises a link, and leaves the cards as they are when it stops. Needs root.
    Daemon(daemon::Command),
    /// Put this binary, the units and nodeadm-run's drop-in in place
    ///
    /// Works from a user-data script and in an image build. Run it again to upgrade. Needs root.
    Install(install::Command),
    /// Take away the drop-in, the units and the binary
    ///
    /// The drop-in goes first, so that nothing left over can hold a later join. The cards stay as they are
    /// until the next boot, unless --revert is given. Needs root.
    Uninstall(uninstall::Command),
    /// Print paste-ready user data that carries a config and installs prejoin
    ///
    /// The same input gives the same bytes in every release. The installer has the config's `timeout` to
    /// download the binary, and follows its `onFailure` if it cannot. Advice for the CNI goes to stderr.
    UserData(user_data::Command),
    /// Check user data for what would keep a node from joining, offline
    ///
    /// An error means that the node will not join, or that no script will run. A warning means that something is
    /// silently dropped, or is likely trouble. A note is a guess, or advice.
    Lint(lint::Command),
    /// Say why a node did not join: this node, or the one whose logs are given
    ///
    /// Exits 0 only if there is evidence that the node registered, and none against it.
    Explain(explain::Command),
    /// Check the config in force, and print it with its source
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
