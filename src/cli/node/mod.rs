//! The commands that work on a node, and so only on Linux.

mod apply;
mod common;
mod demo;
mod evidence;
mod gate;
mod install;
mod kubelet_flags;
mod plan;
mod probe;
mod publish;
mod release;
mod revert;
mod services;
mod status;
mod tables;
mod xdp;

use clap::Subcommand;
use prejoin_tools::cli::output::Exit;

pub use self::evidence::explain_this_node;
pub use self::plan::plan_this_node;

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Change the interfaces, read them back, and prove XDP
    ///
    /// It is all or nothing. A value past an interface's limits is refused before anything is changed, and a later
    /// failure undoes what this run changed. A second run changes nothing. Needs root.
    Apply(apply::Command),
    /// Undo every change that prejoin has made in this boot
    ///
    /// Needs no config, and also works after an apply that was killed halfway. Needs root.
    Revert(revert::Command),
    /// Say whether the node is ready, and which settings differ
    ///
    /// Compares the interfaces with the config that was last applied. Exits 1 if the node is not ready, any
    /// setting differs, or a failure at boot keeps the node from joining. If no config has been applied, it
    /// only warns. Needs neither root nor the daemon.
    Status(status::Command),
    /// Test that XDP works, measure traffic, or try your own program
    ///
    /// Attaches a small XDP program, which passes every packet unless you give --action. It never replaces
    /// another program, and is removed when prejoin exits.
    /// On ENA, attaching and detaching each restart the queues. Needs root, and no config.
    Probe(probe::Command),
    /// See prejoin work, on throw-away interfaces
    ///
    /// Runs in a private network namespace, and changes nothing on this machine. Needs root.
    Demo(demo::Command),
    /// Prepare the node, and decide whether it may join
    ///
    /// systemd runs this at boot, before kubelet starts. It applies the config and runs the hooks. The exit code
    /// says whether that worked, and the config's `onFailure` says whether the node joins after a failure.
    /// To run it again by hand, use `systemctl restart prejoin`.
    Gate(gate::Command),
    /// Let a node that is held after a failure join the cluster
    ///
    /// This lasts until the next boot. It stops `prejoin gate` if that is still running, and starts nodeadm-run. Needs root.
    Release(release::Command),
    /// Tune new interfaces, repair drift, and write metrics
    ///
    /// Follows the config that `gate` or `apply` last applied, and only watches if there is none. It runs in the
    /// foreground, never probes an interface or brings one up, and leaves the interfaces as they are when it stops. Needs root.
    Daemon(services::Daemon),
    /// Give the VPC CNI on this node the config's MTU
    ///
    /// A plugin of containerd's Node Resource Interface. As aws-node starts, it lowers the MTU in that container's
    /// environment to what the active config needs, unless running pods have a larger one. It changes no other
    /// container, and runs in the foreground. `cni: leave` in the config turns it off. Needs root, with no capability.
    Nri(services::Nri),
    /// Update the Node's labels and its `PrejoinReady` condition
    ///
    /// Uses kubelet's own kubeconfig and node name, and writes nothing if the Node is right already. Exits 0 when
    /// the Node is up to date, whether or not it is ready. Unless the config says `publish: false`, a unit does this
    /// at every change. Needs root.
    Publish(publish::Command),
    /// Add prejoin's labels and taint to kubelet's arguments, and wait for the NRI plugin (kubelet's drop-in runs this)
    #[command(hide = true)]
    KubeletFlags(kubelet_flags::Command),
    /// Run the eachLink hooks that are due on one interface (the daemon starts this)
    #[command(hide = true)]
    LinkHooks(services::LinkHooks),
    /// Wait for the end of the input, and undo the swaps of programs that it lists (`apply` starts this)
    #[command(hide = true)]
    PutBack,
    /// Install this binary and its systemd units
    ///
    /// Also adds drop-ins to nodeadm-run and kubelet. Works from a user-data script and in an image build. Run it again to upgrade. Needs root.
    Install(install::Install),
    /// Remove prejoin from a node, and its labels from the Node
    ///
    /// The drop-ins are removed first, so that nothing left over can keep the node from joining later.
    /// The interfaces stay as they are
    /// until the next boot, unless --revert is given. Needs root.
    Uninstall(install::Uninstall),
}

impl Command {
    pub fn run(self) -> Exit {
        match self {
            Self::Apply(command) => command.run(),
            Self::Revert(command) => command.run(),
            Self::Status(command) => command.run(),
            Self::Probe(command) => command.run(),
            Self::Demo(command) => command.run(),
            Self::Gate(command) => command.run(),
            Self::Release(command) => command.run(),
            Self::Daemon(command) => command.run(),
            Self::Nri(command) => command.run(),
            Self::Publish(command) => command.run(),
            Self::KubeletFlags(command) => command.run(),
            Self::LinkHooks(command) => command.run(),
            Self::PutBack => services::put_back(),
            Self::Install(command) => command.run(),
            Self::Uninstall(command) => command.run(),
        }
    }
}
