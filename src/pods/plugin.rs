//! Has the NRI plugin running where the active config needs it.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::model::PluginState;

use super::cni::Cni;
use crate::kernel::Kernel;
use crate::state::{PluginRecord, State};
use crate::system::{NRI_PLUGIN, Systemd, exists};

pub const NRI_SOCKET: &str = "/var/run/nri/nri.sock";
/// The plugin tries to connect ten times a second, so this runs out only if it cannot.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

/// Where that cannot be found out, a plugin too many costs little.
pub fn is_plugin_needed(kernel: &Kernel, state: &State) -> bool {
    !matches!(Cni::to_tell(kernel, state), Ok(None))
}

/// A machine on which prejoin is not installed has no such unit. Where it matters, `status` says that it is stopped.
pub fn start_or_stop_plugin(kernel: &Kernel, state: &State) {
    let Some(systemd) = Systemd::find() else {
        return;
    };
    let is_running = state
        .read::<PluginRecord>()
        .is_ok_and(|record| record.state() != PluginState::Stopped);
    if is_plugin_needed(kernel, state) != is_running {
        // The unit comes after the gate, so the gate must not wait for it.
        let _ = systemd.systemctl(&[
            if is_running { "stop" } else { "start" },
            "--no-block",
            NRI_PLUGIN,
        ]);
    }
}

/// Keeps kubelet from starting aws-node before the plugin is there to see it.
pub fn await_plugin(kernel: &Kernel, state: &State) {
    if exists(NRI_SOCKET) && is_plugin_needed(kernel, state) {
        let connected = Deadline::after(TIME_TO_CONNECT).wait_until(|| {
            state
                .read::<PluginRecord>()
                .is_ok_and(|record| record.state() == PluginState::Connected)
        });
        if connected.is_err() {
            tracing::warn!(
                "the NRI plugin has not connected to containerd, and kubelet starts without it"
            );
        }
    }
}
