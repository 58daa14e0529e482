//! The rest of the machine: its files, processes and logs, systemd, networkd and kubelet.

mod explain;
mod files;
pub mod kubeconfig;
mod kubelet;
pub mod log;
pub mod networkd;
pub mod process;
pub mod systemd;

pub use self::explain::Answer;
pub use self::files::{age_of, exists, is_running, paths_matching, since_boot};
pub use self::kubeconfig::api_server_addresses;
pub use self::kubelet::{ARGUMENTS_VARIABLE, ENVIRONMENT_FILE, KubeletArguments, TAINT};
pub use self::networkd::{LINK_STATES, LinkState};
pub use self::process::{RunError, is_installed, refuse_huge_pages, tool};
pub use self::systemd::{
    AFTER_KUBELET, DAEMON, GATE, KUBELET, LINK_HOOKS, NODEADM_CONFIG, NODEADM_RUN, NRI_PLUGIN,
    PUBLISHER, PUBLISHER_TRIGGER, RETRY, Systemd, Unit, owns_run,
};
