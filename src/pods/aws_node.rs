//! What aws-node really has. containerd may ignore the plugin, so its own record of the container comes first.

use std::fs;

use prejoin_core::model::{AwsNode, CniMtus};
use serde::Deserialize;

use crate::state::{PluginRecord, Record, State};
use crate::system::{age_of, paths_matching, since_boot};

/// kubelet names these links `POD_NAMESPACE_CONTAINER-ID.log`.
const LOGS: &str = "/var/log/containers/*_kube-system_aws-node-*.log";
/// containerd keeps each container's OCI spec here, for as long as it runs.
const BUNDLES: &str = "/run/containerd/io.containerd.runtime.v2.task/k8s.io";

#[derive(Deserialize)]
struct OciSpec {
    process: OciProcess,
}

#[derive(Deserialize)]
struct OciProcess {
    env: Vec<String>,
}

/// `recorded` is what the daemon last found.
pub fn find_aws_node(state: &State, recorded: Option<&AwsNode>) -> Option<AwsNode> {
    let of_plugin = state.read::<PluginRecord>().unwrap_or_default().aws_node;
    let logs = paths_matching(LOGS);
    let logs: Vec<_> = logs
        .iter()
        .filter_map(|log| Some((log, container_of(log)?)))
        .collect();
    if logs.is_empty() {
        return of_plugin;
    }
    // Only root can follow the links.
    let Some((age, container)) = logs
        .iter()
        .filter_map(|(log, container)| Some((age_of(log)?, *container)))
        .min()
    else {
        return recorded.cloned().or(of_plugin);
    };
    if age > since_boot() {
        return of_plugin;
    }
    let mut seen_earlier = recorded
        .into_iter()
        .chain(&of_plugin)
        .filter(|known| known.container == container);
    let mtus = in_bundle(container).or(seen_earlier.find_map(|known| known.mtus));
    // A container gets its log only once it has started, which is after the plugin has seen it.
    let has_plugin_spoken_since =
        age_of(state.path(PluginRecord::FILE)).is_some_and(|of_record| of_record < age);
    if mtus.is_none() && of_plugin.is_some() && has_plugin_spoken_since {
        return of_plugin;
    }
    Some(AwsNode {
        container: container.to_owned(),
        mtus,
    })
}

/// `None` for a container whose name only starts like aws-node's, as that of aws-node-termination-handler does.
fn container_of(log: &str) -> Option<&str> {
    let (name, id) = log.strip_suffix(".log")?.rsplit_once('-')?;
    name.ends_with("_aws-node").then_some(id)
}

fn in_bundle(container: &str) -> Option<CniMtus> {
    let json = fs::read(format!("{BUNDLES}/{container}/config.json")).ok()?;
    let spec: OciSpec = serde_json::from_slice(&json).ok()?;
    Some(CniMtus::of_environment(&spec.process.env))
}
