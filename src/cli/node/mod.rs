//! The commands that work on a node, and so only on Linux.

mod apply;
mod daemon;
mod demo;
mod gate;
mod install;
mod kubelet_flags;
mod plan;
mod probe;
mod publish;
mod release;
mod revert;
mod status;
mod uninstall;
mod xdp;

use std::time::Duration;

use clap::{Args, Subcommand};

pub(super) use self::plan::plan_this_node;
use super::output::{self, Failure};
use super::{ConfigArg, Exit};
use crate::deadline::Deadline;
use crate::explain::Explanation;
use crate::linux::Machine;
use crate::node::{Consent, NodeError};

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Change the interfaces, read them back, and prove XDP
    ///
    /// It is all or nothing: a value past an interface's limits is refused before the first write, and a later
    /// failure puts back what this run changed. A second run changes nothing. Needs root.
    Apply(apply::Command),
    /// Put back what the interfaces had before prejoin first changed them in this boot
    ///
    /// Needs no config, and works after an apply that was killed halfway. Needs root.
    Revert(revert::Command),
    /// Say whether the node is ready, and compare its interfaces with the active config
    ///
    /// Exits 1 if the node is not ready, any setting differs, or the join is held. With no config at all it only
    /// warns. Needs neither root nor the daemon.
    Status(status::Command),
    /// Prove that XDP attaches and works, measure its traffic, or try your own program
    ///
    /// The probe passes every packet unless told otherwise, never displaces a program, and is gone when prejoin is.
    /// On ENA, attaching and detaching each restart the queues. Needs root, and no config.
    Probe(probe::Command),
    /// Show the main job on throw-away interfaces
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
    /// Tune new interfaces, repair drift, and write metrics
    ///
    /// Follows the config that the gate or `apply` last put in force; with none, it only watches. It runs in the
    /// foreground, never probes or raises an interface, and leaves the interfaces as they are when it stops. Needs root.
    Daemon(daemon::Command),
    /// Bring the Node's labels and its `PrejoinReady` condition up to date
    ///
    /// Uses kubelet's own kubeconfig and node name, and writes nothing if the Node is right already. Exits 0 when
    /// the Node is up to date, whether or not it is ready. With `publish: true` in the config, a unit does this
    /// at every change. Needs root.
    Publish(publish::Command),
    /// Add prejoin's labels and taint to kubelet's arguments (kubelet's drop-in runs this)
    #[command(hide = true)]
    KubeletFlags(kubelet_flags::Command),
    /// Put this binary, the units, and the drop-ins for nodeadm-run and kubelet in place
    ///
    /// Works from a user-data script and in an image build. Run it again to upgrade. Needs root.
    Install(install::Command),
    /// Take away the drop-ins, the units, the binary, and the Node's labels and condition
    ///
    /// The drop-ins go first, so that nothing left over can hold a later join. The interfaces stay as they are
    /// until the next boot, unless --revert is given. Needs root.
    Uninstall(uninstall::Command),
}

#[derive(Clone, Copy, Debug, Args)]
struct ConsentArg {
    /// Once kubelet has started, allow queue restarts, probes, networkd reloads, an MTU below the pods', and early hooks
    #[arg(long)]
    allow_disruption: bool,
}

impl Command {
    pub fn run(self) -> Exit {
        let machine = Machine::default();
        match self {
            Self::Apply(command) => command.run(&machine),
            Self::Revert(command) => command.run(&machine),
            Self::Status(command) => command.run(&machine),
            Self::Probe(command) => command.run(&machine),
            Self::Demo(command) => command.run(),
            Self::Gate(command) => command.run(&machine),
            Self::Release(command) => command.run(&machine),
            Self::Daemon(command) => command.run(&machine),
            Self::Publish(command) => command.run(&machine),
            Self::KubeletFlags(command) => command.run(&machine),
            Self::Install(command) => command.run(&machine),
            Self::Uninstall(command) => command.run(&machine),
        }
    }
}

pub fn explain_this_node() -> Explanation {
    crate::node::explain_this_node(&Machine::default(), Deadline::after(Duration::from_secs(60)))
}

impl ConsentArg {
    fn get(self) -> Consent {
        Consent::new(self.allow_disruption)
    }
}

impl From<NodeError> for Failure {
    fn from(NodeError { finding, needs_consent }: NodeError) -> Self {
        Self { findings: vec![*finding], exit: if needs_consent { Exit::NeedsConsent } else { Exit::Failed } }
    }
}

/// For commands that must not be cut off halfway.
fn stop_only_between_steps() {
    crate::deadline::stop_only_between_steps().expect("these signals can be caught");
}
