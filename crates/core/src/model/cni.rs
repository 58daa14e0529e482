//! The pods of a node, and the VPC CNI's aws-node, which gives them their MTU.

use serde::{Deserialize, Serialize};

use super::{Link, NetworkFile, keywords};

/// What the VPC CNI and networkd set unless told otherwise.
pub const VPC_MTU: u32 = 9001;
pub const ENI_MTU_VARIABLE: &str = "AWS_VPC_ENI_MTU";
pub const POD_MTU_VARIABLE: &str = "POD_MTU";

keywords!(CniMode, "tell or leave" { Tell = "tell", Leave = "leave" });

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodNetwork {
    /// The interfaces that carry the traffic of pods, and those that the CNI may yet take for it.
    #[serde(skip)]
    pub open_to_pods: Vec<Link>,
    /// Those of them that carry it now.
    #[serde(skip)]
    pub used_by_pods: Vec<Link>,
    /// The interfaces that networkd has set up for the host's own use.
    #[serde(skip)]
    pub host_only: Vec<Link>,
    pub pods: Vec<Pod>,
    pub aws_node: Option<AwsNode>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pod {
    /// Of the host's end of its link.
    pub index: u32,
    /// Of the pod's own end, from which TCP takes its segment size.
    pub mtu: u32,
}

/// The latest container of the aws-node pod.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AwsNode {
    pub container: String,
    /// `None` if it ended before its environment was seen.
    pub mtus: Option<CniMtus>,
}

/// What aws-node takes from its environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CniMtus {
    pub eni_mtu: u32,
    /// Without it, pods get `eni_mtu`.
    pub pod_mtu: Option<u32>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CniStatus {
    pub mode: CniMode,
    /// The MTU that the config needs of the CNI, if that is below the CNI's own.
    pub wanted: Option<u32>,
    pub plugin: PluginState,
    /// The MTU that the plugin gave aws-node at its latest start.
    pub told: Option<u32>,
    pub aws_node: Option<CniMtus>,
}

keywords!(PluginState, "connected, disconnected or stopped" {
    Connected = "connected",
    Disconnected = "disconnected",
    Stopped = "stopped",
});

impl PodNetwork {
    pub fn largest_pod_mtu(&self) -> Option<u32> {
        self.pods.iter().map(|pod| pod.mtu).max()
    }

    pub fn cni_mtus(&self) -> Option<CniMtus> {
        self.aws_node.as_ref()?.mtus
    }

    /// The least MTU at which this link cuts off neither the running pods, nor the next that aws-node starts.
    pub fn floor_of(&self, link: &Link) -> Option<u32> {
        if self
            .open_to_pods
            .iter()
            .all(|interface| interface.id != link.id)
        {
            return None;
        }
        self.largest_pod_mtu()
            .max(self.cni_mtus().map(CniMtus::of_pods))
    }

    /// The least MTU that networkd may set on all links of this file, and take nothing from pods.
    pub fn floor_of_file(&self, file: &NetworkFile) -> u32 {
        let links = self
            .open_to_pods
            .iter()
            .filter(|link| file.links.contains(&link.id.index));
        links
            .filter_map(|link| Some(self.floor_of(link)?.min(link.mtu)))
            .max()
            .unwrap_or(0)
    }
}

impl CniMtus {
    /// From a container's `NAME=value` entries. Of two with one name, the later counts.
    pub fn of_environment(entries: &[impl AsRef<[u8]>]) -> Self {
        Self {
            eni_mtu: number_in(entries, ENI_MTU_VARIABLE).unwrap_or(VPC_MTU),
            pod_mtu: number_in(entries, POD_MTU_VARIABLE),
        }
    }

    pub fn of_pods(self) -> u32 {
        self.pod_mtu.unwrap_or(self.eni_mtu)
    }

    pub fn largest(self) -> u32 {
        self.eni_mtu.max(self.of_pods())
    }

    pub fn at_most(self, mtu: u32) -> Self {
        Self {
            eni_mtu: self.eni_mtu.min(mtu),
            pod_mtu: self.pod_mtu.map(|own| own.min(mtu)),
        }
    }
}

fn number_in(entries: &[impl AsRef<[u8]>], name: &str) -> Option<u32> {
    let value = entries.iter().rev().find_map(|entry| {
        entry
            .as_ref()
            .strip_prefix(name.as_bytes())?
            .strip_prefix(b"=")
    });
    str::from_utf8(value?).ok()?.parse().ok()
}
