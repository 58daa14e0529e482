//! The CNI's part of the report.

use prejoin_core::finding::Finding;
use prejoin_core::model::{CniMode, CniStatus, PluginState, Reason};
use prejoin_core::plan::Plan;
use prejoin_core::plan::cni::{cni_mtu_differs, pods_cut_off};

use crate::pods::{Cni, NRI_SOCKET};
use crate::state::PluginRecord;
use crate::system::NRI_PLUGIN;

pub fn check_cni(cni: &Cni, mode: CniMode, plan: &mut Plan) {
    if let Some(finding) = pods_cut_off(mode, &cni.network) {
        plan.report(Reason::PodMtuTooLarge, finding);
    }
    if let Some(finding) = cni
        .wanted
        .and_then(|wanted| cni_mtu_differs(mode, wanted, &cni.network))
    {
        plan.report(Reason::CniMtuDiffers, finding);
    }
}

pub fn cni_status(cni: &Cni, mode: CniMode, record: PluginRecord) -> Option<CniStatus> {
    let latest = cni
        .network
        .aws_node
        .as_ref()
        .map(|aws_node| &aws_node.container);
    if cni.wanted.is_none() && latest.is_none() {
        return None;
    }
    let plugin = record.state();
    let is_of_the_latest = record.aws_node.map(|told| told.container).as_ref() == latest;
    let told = record.told.filter(|_| is_of_the_latest);
    Some(CniStatus {
        mode,
        wanted: cni.wanted,
        plugin,
        told,
        aws_node: cni.network.cni_mtus(),
    })
}

/// Warns if aws-node would go untold at its next start.
pub fn plugin_trouble(cni: &Cni, status: &CniStatus, is_serving: bool) -> Option<Finding> {
    let mtu = cni.wanted.filter(|_| status.mode == CniMode::Tell)?;
    let has_aws_node = cni.network.aws_node.is_some();
    match status.plugin {
        PluginState::Stopped if has_aws_node => Some(Finding::warning(
            format!(
                "prejoin's NRI plugin is not running, so aws-node will not be told MTU {mtu} when it starts"
            ),
            format!("run `systemctl start {NRI_PLUGIN}`, and see `journalctl -u {NRI_PLUGIN}`"),
        )),
        PluginState::Disconnected if has_aws_node || is_serving => Some(Finding::warning(
            format!(
                "containerd does not answer on {NRI_SOCKET}, so aws-node will not be told MTU {mtu}"
            ),
            "if containerd runs, NRI is off, as it is by default in 1.7. Add two lines to the NodeConfig's \
             `spec.containerd.config`: `[plugins.\"io.containerd.nri.v1.nri\"]` and `disable = false`",
        )),
        _ => None,
    }
}
