//! The CNI of this node: the MTU that it needs, the plugin that tells it, and its part of the report.

use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Finding;
use prejoin_core::model::{CniMode, CniStatus, Kind, ObservedLink, PluginState, PodNetwork, Reason};
use prejoin_core::plan::{Active, Observed, Plan, cni};

use super::aws_node::PluginRecord;
use super::under_config;
use crate::apply::{Host, NodeError, WithoutFrags};
use crate::kernel::KernelError;
use crate::nri::NRI_SOCKET;
use crate::system::{NRI_PLUGIN, Systemd};

/// The plugin tries to connect ten times a second, so this runs out only if it cannot.
const TIME_TO_CONNECT: Duration = Duration::from_secs(5);

/// The pods as they are now, and the MTU that a config needs of their CNI.
#[derive(Debug, Default)]
pub struct Cni {
    pub network: PodNetwork,
    pub wanted: Option<u32>,
}

impl Cni {
    /// It needs no capability.
    pub fn read(host: &dyn Host, active: &Active) -> Result<Self, KernelError> {
        let config = &active.config.0;
        let network = under_config(host, config, active.primary)?;
        let mut links = Vec::new();
        for link in network.open_to_pods.iter().chain(&network.host_only).cloned() {
            let readings = [(Kind::Mtu, host.read(&link, Kind::Mtu).unwrap_or_default())].into();
            links.push(ObservedLink { link, peer: None, readings });
        }
        let observed = Observed {
            platform: host.platform(),
            primary: active.primary,
            objects: active.objects.clone(),
            links,
            proofs: Vec::new(),
            without_frags: WithoutFrags::load(host.store()).drivers,
            network_files: Vec::new(),
        };
        Ok(Self { wanted: cni::wanted_mtu(config, &observed, &network), network })
    }

    pub fn check(&self, mode: CniMode, plan: &mut Plan) {
        if let Some(finding) = cni::pods_cut_off(mode, &self.network) {
            plan.report(Reason::PodMtuTooLarge, finding);
        }
        if let Some(finding) = self.wanted.and_then(|wanted| cni::cni_mtu_differs(mode, wanted, &self.network)) {
            plan.report(Reason::CniMtuDiffers, finding);
        }
    }

    pub fn status(&self, host: &dyn Host, mode: CniMode) -> Option<CniStatus> {
        let aws_node = self.network.aws_node.as_ref();
        if self.wanted.is_none() && aws_node.is_none() {
            return None;
        }
        let record = PluginRecord::load(host);
        let is_of_the_latest = record.aws_node.as_ref().map(|told| &told.container) == aws_node.map(|it| &it.container);
        Some(CniStatus {
            mode,
            wanted: self.wanted,
            plugin: record.state(host),
            told: record.told.filter(|_| is_of_the_latest),
            aws_node: self.network.cni_mtus(),
        })
    }

    /// Warns if aws-node would go untold at its next start.
    pub fn plugin_trouble(&self, status: &CniStatus, is_serving: bool) -> Option<Finding> {
        let mtu = self.wanted.filter(|_| status.mode == CniMode::Tell)?;
        let has_aws_node = self.network.aws_node.is_some();
        match status.plugin {
            PluginState::Stopped if has_aws_node => Some(Finding::warning(
                format!("prejoin's NRI plugin is not running, so aws-node will not be told MTU {mtu} when it starts"),
                format!("run `systemctl start {NRI_PLUGIN}`, and see `journalctl -u {NRI_PLUGIN}`"),
            )),
            PluginState::Disconnected if has_aws_node || is_serving => Some(Finding::warning(
                format!("containerd does not answer on {NRI_SOCKET}, so aws-node will not be told MTU {mtu}"),
                "if containerd runs, NRI is off, as it is by default in 1.7. Add two lines to the NodeConfig's \
                 `spec.containerd.config`: `[plugins.\"io.containerd.nri.v1.nri\"]` and `disable = false`",
            )),
            _ => None,
        }
    }
}

/// `None` where the active config has nothing to tell aws-node.
pub fn to_tell(host: &dyn Host) -> Result<Option<Cni>, NodeError> {
    let active = host.store().load::<Active>()?;
    let Some(active) = active.filter(|active| active.config.0.cni() == CniMode::Tell) else { return Ok(None) };
    let cni = Cni::read(host, &active)?;
    Ok(cni.wanted.is_some().then_some(cni))
}

/// Where that cannot be found out, a plugin too many costs little.
pub fn is_plugin_needed(host: &dyn Host) -> bool {
    !matches!(to_tell(host), Ok(None))
}

/// A machine on which prejoin is not installed has no such unit. Where it matters, `status` says that it is stopped.
pub fn start_or_stop_plugin(host: &dyn Host) {
    let Some(systemd) = Systemd::of(host) else { return };
    let is_running = PluginRecord::load(host).state(host) != PluginState::Stopped;
    if is_plugin_needed(host) != is_running {
        // The unit comes after the gate, so the gate must not wait for it.
        let _ = systemd.systemctl(&[if is_running { "stop" } else { "start" }, "--no-block", NRI_PLUGIN]);
    }
}

/// For an uninstall that leaves the interfaces as they are. With no plugin, aws-node's next start gives pods 9001,
/// and with no daemon, networkd would then lower the interfaces under them.
pub fn unpin_if_told(host: &dyn Host) -> Result<Option<Finding>, NodeError> {
    let Some(mtu) = PluginRecord::load(host).told else { return Ok(None) };
    let indexes: Vec<_> = host.links()?.iter().map(|link| link.id.index).collect();
    for file in host.network_files(&indexes).iter().filter(|file| file.pinned_mtu.is_some()) {
        host.pin_mtu(&file.name, None)?;
    }
    Ok(Some(Finding::warning(
        format!("aws-node has MTU {mtu} only until its next start, and then fails if an XDP program is attached"),
        "reboot or replace the node; `uninstall --revert` also takes prejoin's program off",
    )))
}

/// Keeps kubelet from starting aws-node before the plugin is there to see it.
pub fn await_plugin(host: &dyn Host) {
    if host.exists(NRI_SOCKET) && is_plugin_needed(host) {
        let is_connected = || (PluginRecord::load(host).state(host) == PluginState::Connected).then_some(());
        if Deadline::after(TIME_TO_CONNECT).wait_for(is_connected).is_err() {
            tracing::warn!("the NRI plugin has not connected to containerd, and kubelet starts without it");
        }
    }
}
