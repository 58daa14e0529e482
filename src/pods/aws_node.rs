//! What aws-node really has. containerd may ignore the plugin, so its own record of the container comes first.

use std::path::Path;
use std::time::Duration;

use prejoin_core::model::{AwsNode, CniMtus, PluginState};
use serde::{Deserialize, Serialize};

use crate::apply::Host;
use crate::state::Record;

/// kubelet names these links `POD_NAMESPACE_CONTAINER-ID.log`.
const LOGS: &str = "/var/log/containers/*_kube-system_aws-node-*.log";
/// containerd keeps each container's OCI spec here, for as long as it runs.
const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

/// What the NRI plugin has seen and done.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginRecord {
    pub pid: u32,
    pub is_connected: bool,
    pub aws_node: Option<AwsNode>,
    /// The MTU that it gave that container.
    pub told: Option<u32>,
}

#[derive(Deserialize)]
struct OciSpec {
    process: OciProcess,
}

#[derive(Deserialize)]
struct OciProcess {
    env: Vec<String>,
}

impl Record for PluginRecord {
    const FILE: &str = "nri.json";
}

impl PluginRecord {
    pub fn load(host: &dyn Host) -> Self {
        host.store().load().ok().flatten().unwrap_or_default()
    }

    pub fn state(&self, host: &dyn Host) -> PluginState {
        if !host.is_running(self.pid, "nri") {
            PluginState::Stopped
        } else if self.is_connected {
            PluginState::Connected
        } else {
            PluginState::Disconnected
        }
    }
}

/// `recorded` is what the daemon last found.
pub fn find(host: &dyn Host, recorded: Option<&AwsNode>) -> Option<AwsNode> {
    let of_plugin = PluginRecord::load(host).aws_node;
    let mut logs = host.matching(LOGS);
    logs.retain(|log| container_of(log).is_some());
    if logs.is_empty() {
        return of_plugin;
    }
    // Only root can follow the links.
    let Some((age, log)) = logs.iter().filter_map(|log| Some((host.age(Path::new(log))?, log))).min() else {
        return recorded.cloned().or(of_plugin);
    };
    if age > host.since_boot() {
        return of_plugin;
    }
    let container = container_of(log)?.to_owned();
    let mut seen_earlier = recorded.into_iter().chain(&of_plugin).filter(|known| known.container == container);
    let mtus = in_bundle(host, &container).or(seen_earlier.find_map(|known| known.mtus));
    if mtus.is_none() && of_plugin.is_some() && has_plugin_spoken_within(host, age) {
        return of_plugin;
    }
    Some(AwsNode { container, mtus })
}

/// `None` for a container whose name only starts like aws-node's, as that of aws-node-termination-handler does.
fn container_of(log: &str) -> Option<&str> {
    let (name, id) = log.strip_suffix(".log")?.rsplit_once('-')?;
    name.ends_with("_aws-node").then_some(id)
}

fn in_bundle(host: &dyn Host, container: &str) -> Option<CniMtus> {
    let spec: OciSpec = serde_json::from_str(&host.text_of(&format!("{BUNDLES}/{container}/config.json"))?).ok()?;
    Some(CniMtus::of_environment(&spec.process.env))
}

/// A container gets its log only once it has started, which is after the plugin has seen it.
fn has_plugin_spoken_within(host: &dyn Host, time: Duration) -> bool {
    host.age(&host.store().path(PluginRecord::FILE)).is_some_and(|age| age < time)
}
