//! The keys of a NodeConfig, after nodeadm's `api/v1alpha1/nodeconfig_types.go`.

use self::Shape::{Any, Base64, Bool, Fields, Kubelet, ListOf, MapOf, Number, Text};
use prejoin_core::config::yaml::YamlValue;

pub type Field = (&'static str, Shape);

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Any,
    Text,
    Base64,
    Bool,
    Number,
    ListOf(&'static Shape),
    MapOf(&'static Shape),
    /// A mapping whose other keys are dropped.
    Fields(&'static [Field]),
    /// A mapping that nodeadm passes on to kubelet, which knows more keys than these.
    Kubelet(&'static [Field]),
}

/// The feature gates that belong under `spec.featureGates`.
pub const NODEADM_GATES: [&str; 2] = ["InstanceIdNodeName", "FastImagePull"];
/// What `InstanceIdNodeName` needs of the cluster. Without it, the API server refuses the node.
pub const MAP_BY_INSTANCE_ID: &str = "have the cluster map the node's role to `system:node:{{SessionName}}`";

const TEXTS: Shape = ListOf(&Text);
const TEXT_BY_NAME: Shape = MapOf(&Text);

pub const NODE_CONFIG: &[Field] =
    &[("apiVersion", Text), ("kind", Text), ("metadata", Fields(METADATA)), ("spec", Fields(SPEC)), ("status", Any)];

const METADATA: &[Field] = &[
    ("name", Text),
    ("namespace", Text),
    ("annotations", TEXT_BY_NAME),
    ("labels", TEXT_BY_NAME),
    ("creationTimestamp", Any),
    ("generateName", Text),
    ("generation", Number),
    ("resourceVersion", Text),
    ("uid", Text),
];

const SPEC: &[Field] = &[
    ("cluster", Fields(CLUSTER)),
    ("containerd", Fields(&[("config", Text), ("baseRuntimeSpec", MapOf(&Any))])),
    ("instance", Fields(INSTANCE)),
    ("kubelet", Fields(&[("config", Kubelet(KUBELET)), ("flags", TEXTS), ("maxPodsExpression", Text)])),
    ("featureGates", Fields(&[("InstanceIdNodeName", Bool), ("FastImagePull", Bool)])),
    // Ours, which nodeadm drops.
    ("prejoin", Any),
];

const CLUSTER: &[Field] = &[
    ("name", Text),
    ("apiServerEndpoint", Text),
    ("certificateAuthority", Base64),
    ("cidr", Text),
    ("enableOutpost", Bool),
    ("id", Text),
];

const INSTANCE: &[Field] = &[
    ("localStorage", Fields(&[("strategy", Text), ("mountPath", Text), ("disabledMounts", TEXTS)])),
    ("environment", MapOf(&TEXT_BY_NAME)),
    ("network", Fields(&[("nameservers", TEXTS), ("domains", TEXTS)])),
];

/// The fields of `KubeletConfiguration` that user data commonly sets.
const KUBELET: &[Field] = &[
    ("allowedUnsafeSysctls", TEXTS),
    ("cgroupsPerQOS", Bool),
    ("clusterDNS", TEXTS),
    ("clusterDomain", Text),
    ("containerLogMaxFiles", Number),
    ("containerLogMaxSize", Text),
    ("cpuCFSQuota", Bool),
    ("cpuCFSQuotaPeriod", Text),
    ("cpuManagerPolicy", Text),
    ("cpuManagerPolicyOptions", TEXT_BY_NAME),
    ("cpuManagerReconcilePeriod", Text),
    ("enforceNodeAllocatable", TEXTS),
    ("eventBurst", Number),
    ("eventRecordQPS", Number),
    ("evictionHard", TEXT_BY_NAME),
    ("evictionMaxPodGracePeriod", Number),
    ("evictionMinimumReclaim", TEXT_BY_NAME),
    ("evictionPressureTransitionPeriod", Text),
    ("evictionSoft", TEXT_BY_NAME),
    ("evictionSoftGracePeriod", TEXT_BY_NAME),
    ("failSwapOn", Bool),
    ("featureGates", MapOf(&Bool)),
    ("hairpinMode", Text),
    ("healthzPort", Number),
    ("imageGCHighThresholdPercent", Number),
    ("imageGCLowThresholdPercent", Number),
    ("imageMaximumGCAge", Text),
    ("imageMinimumGCAge", Text),
    ("kubeAPIBurst", Number),
    ("kubeAPIQPS", Number),
    ("kubeReserved", TEXT_BY_NAME),
    ("kubeReservedCgroup", Text),
    ("logging", Kubelet(&[("format", Text), ("verbosity", Number)])),
    ("maxParallelImagePulls", Number),
    ("maxPods", Number),
    ("memoryManagerPolicy", Text),
    ("memorySwap", Kubelet(&[("swapBehavior", Text)])),
    ("nodeStatusMaxImages", Number),
    ("nodeStatusUpdateFrequency", Text),
    ("oomScoreAdj", Number),
    ("podPidsLimit", Number),
    ("podsPerCore", Number),
    ("protectKernelDefaults", Bool),
    ("readOnlyPort", Number),
    ("registerWithTaints", ListOf(&TEXT_BY_NAME)),
    ("registryBurst", Number),
    ("registryPullQPS", Number),
    ("reservedMemory", ListOf(&MapOf(&Any))),
    ("reservedSystemCPUs", Text),
    ("runtimeRequestTimeout", Text),
    ("serializeImagePulls", Bool),
    ("serverTLSBootstrap", Bool),
    ("shutdownGracePeriod", Text),
    ("shutdownGracePeriodByPodPriority", ListOf(&MapOf(&Number))),
    ("shutdownGracePeriodCriticalPods", Text),
    ("streamingConnectionIdleTimeout", Text),
    ("systemReserved", TEXT_BY_NAME),
    ("systemReservedCgroup", Text),
    ("topologyManagerPolicy", Text),
    ("topologyManagerPolicyOptions", TEXT_BY_NAME),
    ("topologyManagerScope", Text),
];

/// Names that other tools give to a setting, and the setting's path.
pub const SYNONYMS: [(&str, &str); 12] = [
    ("clusterName", "spec.cluster.name"),
    ("endpoint", "spec.cluster.apiServerEndpoint"),
    ("apiServer", "spec.cluster.apiServerEndpoint"),
    ("certificateAuthorityData", "spec.cluster.certificateAuthority"),
    ("serviceCidr", "spec.cluster.cidr"),
    ("serviceIpv4Cidr", "spec.cluster.cidr"),
    ("extraArgs", "spec.kubelet.flags"),
    ("kubeletExtraArgs", "spec.kubelet.flags"),
    ("nodeLabels", "spec.kubelet.flags"),
    ("taints", "spec.kubelet.config.registerWithTaints"),
    ("interfaces", "spec.prejoin.interfaces"),
    ("hooks", "spec.prejoin.hooks"),
];

impl Shape {
    /// Go takes null for any type.
    pub fn admits(self, value: &YamlValue) -> bool {
        matches!(
            (self, value),
            (Any, _)
                | (_, YamlValue::Null)
                | (Text | Base64, YamlValue::Text(_))
                | (Bool, YamlValue::Bool(_))
                | (Number, YamlValue::Number(_))
                | (ListOf(_), YamlValue::List(_))
                | (MapOf(_) | Fields(_) | Kubelet(_), YamlValue::Map(_))
        )
    }

    pub fn kind(self) -> &'static str {
        match self {
            Any => "anything",
            Text | Base64 => "a string",
            Bool => "a boolean",
            Number => "a number",
            ListOf(_) => "a list",
            MapOf(_) | Fields(_) | Kubelet(_) => "a mapping",
        }
    }
}

/// The path of each field that is called `key`, in any case.
pub fn homes_of(key: &str) -> Vec<String> {
    fn search(fields: &[Field], parent: &str, key: &str, homes: &mut Vec<String>) {
        for (name, shape) in fields {
            if name.eq_ignore_ascii_case(key) {
                homes.push(join(parent, name));
            }
            if let Fields(inner) | Kubelet(inner) = shape {
                search(inner, &join(parent, name), key, homes);
            }
        }
    }
    let mut homes = Vec::new();
    search(NODE_CONFIG, "", key, &mut homes);
    homes
}

pub fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}
