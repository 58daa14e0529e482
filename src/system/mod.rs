//! The rest of the machine: its files, processes and logs, systemd, networkd and kubelet.

mod kubelet;
pub mod log;
pub mod networkd;
pub mod process;
pub mod systemd;

pub use self::kubelet::{ARGUMENTS_VARIABLE, KubeletArguments, KubeletConfig, KubeletError, TAINT};
pub use self::networkd::{LINK_STATES, NetworkdError, OWED_PREFIX};
pub use self::process::{RunError, tool};
pub use self::systemd::{
    AFTER_KUBELET, DAEMON, GATE, KUBELET, LINK_HOOKS, NODEADM_CONFIG, NODEADM_RUN, NRI_PLUGIN, PUBLISHER,
    PUBLISHER_TRIGGER, Systemd, Unit,
};
