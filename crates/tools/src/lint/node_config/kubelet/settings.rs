//! The settings in force: a later config goes over an earlier one, and a flag over every config.

use std::collections::{BTreeMap, HashMap};

use self::Form::{Bool, Cpus, Duration, List, Map, OneOf, Quantity, Text, Whole};
use super::flags::Flag;
use super::layer::Author;
use super::{Layer, syntax};
use crate::lint::unknown::STAND_IN;
use prejoin_core::config::yaml::{YamlNode, YamlValue};
use prejoin_core::text::Site;
use prejoin_core::text::redact::name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Bool,
    /// From the one to the other.
    Whole(i32, i32),
    Duration,
    Quantity,
    Cpus,
    OneOf(&'static [&'static str]),
    Text,
    List,
    Map,
}

const COUNT: Form = Whole(0, i32::MAX);
const PORT: Form = Whole(0, 65535);

/// The key in `KubeletConfiguration`, the flag if there is one, and what kubelet takes.
pub const TABLE: &[(&str, &str, Form)] = &[
    ("cgroupsPerQOS", "--cgroups-per-qos", Bool),
    ("containerLogMaxFiles", "--container-log-max-files", Whole(2, i32::MAX)),
    ("containerLogMaxSize", "--container-log-max-size", Quantity),
    ("cpuCFSQuotaPeriod", "--cpu-cfs-quota-period", Duration),
    ("cpuManagerPolicy", "--cpu-manager-policy", OneOf(&["none", "static"])),
    ("cpuManagerReconcilePeriod", "--cpu-manager-reconcile-period", Duration),
    ("enforceNodeAllocatable", "--enforce-node-allocatable", List),
    ("eventBurst", "--event-burst", COUNT),
    ("eventRecordQPS", "--event-qps", COUNT),
    ("evictionHard", "--eviction-hard", Map),
    ("evictionMaxPodGracePeriod", "--eviction-max-pod-grace-period", Whole(i32::MIN, i32::MAX)),
    ("evictionMinimumReclaim", "--eviction-minimum-reclaim", Map),
    ("evictionPressureTransitionPeriod", "--eviction-pressure-transition-period", Duration),
    ("evictionSoft", "--eviction-soft", Map),
    ("evictionSoftGracePeriod", "--eviction-soft-grace-period", Map),
    ("featureGates", "--feature-gates", Map),
    ("hairpinMode", "--hairpin-mode", OneOf(&["hairpin-veth", "promiscuous-bridge", "none"])),
    ("healthzPort", "--healthz-port", PORT),
    ("imageGCHighThresholdPercent", "--image-gc-high-threshold", Whole(0, 100)),
    ("imageGCLowThresholdPercent", "--image-gc-low-threshold", Whole(0, 100)),
    ("imageMaximumGCAge", "", Duration),
    ("imageMinimumGCAge", "--minimum-image-ttl-duration", Duration),
    ("kubeAPIBurst", "--kube-api-burst", COUNT),
    ("kubeAPIQPS", "--kube-api-qps", COUNT),
    ("kubeReserved", "--kube-reserved", Map),
    ("kubeReservedCgroup", "--kube-reserved-cgroup", Text),
    ("logging.format", "--logging-format", OneOf(&["text", "json"])),
    ("maxParallelImagePulls", "", Whole(1, i32::MAX)),
    ("maxPods", "--max-pods", COUNT),
    ("memoryManagerPolicy", "--memory-manager-policy", OneOf(&["None", "Static"])),
    ("memorySwap.swapBehavior", "", OneOf(&["NoSwap", "LimitedSwap"])),
    ("nodeStatusMaxImages", "--node-status-max-images", Whole(-1, i32::MAX)),
    ("nodeStatusUpdateFrequency", "--node-status-update-frequency", Duration),
    ("oomScoreAdj", "--oom-score-adj", Whole(-1000, 1000)),
    ("podsPerCore", "--pods-per-core", COUNT),
    ("readOnlyPort", "--read-only-port", PORT),
    ("registryBurst", "--registry-burst", COUNT),
    ("registryPullQPS", "--registry-qps", COUNT),
    ("reservedMemory", "--reserved-memory", List),
    ("reservedSystemCPUs", "--reserved-cpus", Cpus),
    ("runtimeRequestTimeout", "--runtime-request-timeout", Duration),
    ("serializeImagePulls", "--serialize-image-pulls", Bool),
    ("serverTLSBootstrap", "--rotate-server-certificates", Bool),
    ("shutdownGracePeriod", "", Duration),
    ("shutdownGracePeriodByPodPriority", "", List),
    ("shutdownGracePeriodCriticalPods", "", Duration),
    ("streamingConnectionIdleTimeout", "--streaming-connection-idle-timeout", Duration),
    ("systemReserved", "--system-reserved", Map),
    ("systemReservedCgroup", "--system-reserved-cgroup", Text),
    (
        "topologyManagerPolicy",
        "--topology-manager-policy",
        OneOf(&["none", "best-effort", "restricted", "single-numa-node"]),
    ),
    ("topologyManagerScope", "--topology-manager-scope", OneOf(&["container", "pod"])),
];

#[derive(Debug, Default)]
pub struct Settings<'a>(HashMap<&'static str, Setting<'a>>);

#[derive(Debug)]
pub struct Setting<'a> {
    /// The flag or the key, in backticks.
    pub label: String,
    pub is_flag: bool,
    pub value: Value<'a>,
    pub items: Vec<String>,
    pub entries: BTreeMap<String, Value<'a>>,
}

#[derive(Debug)]
pub struct Value<'a> {
    pub site: Site<'a>,
    /// `None` where another rule has reported it, or where Karpenter works it out.
    pub text: Option<String>,
}

impl<'a> Settings<'a> {
    pub fn merge(layers: &[Layer<'a>], flags: &[Flag<'a>]) -> Self {
        let mut settings = Self::default();
        for &(key, flag_name, form) in TABLE {
            layers.iter().for_each(|layer| settings.add_key(layer, key, form));
            flags.iter().filter(|flag| flag.name == flag_name).for_each(|flag| settings.add_flag(flag, key, form));
        }
        settings
    }

    pub fn get(&self, key: &str) -> Option<&Setting<'a>> {
        self.0.get(key)
    }

    /// `default` if nothing sets it, and `None` if what sets it cannot be read.
    pub fn read<T>(&self, key: &str, default: T, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.get(key).map_or(Some(default), |setting| parse(setting.value.text.as_deref()?))
    }

    pub fn entry(&self, key: &str, name: &str) -> Option<&Value<'a>> {
        self.get(key)?.entries.get(name)
    }

    fn add_key(&mut self, layer: &Layer<'a>, key: &'static str, form: Form) {
        let (parent, last) = key
            .rsplit_once('.')
            .map_or((layer.config, key), |(parent, last)| (layer.config.and_then(|c| c.get(parent)), last));
        let entries = parent.map_or(&[][..], YamlNode::entries);
        let Some((written, node)) = entries.iter().rfind(|(written, _)| written.as_str() == last) else { return };
        let site = layer.source.at(written.mark).showing(last);
        let mut entries = self.0.remove(key).map(|earlier| earlier.entries).unwrap_or_default();
        let text = match (&node.value, form) {
            // In kubelet's drop-in, null takes nodeadm's value away.
            (YamlValue::Null, Text) => Some(String::new()),
            (YamlValue::Null, _) => return,
            (YamlValue::Text(text), OneOf(_) | Quantity) if text.is_empty() => return,
            (YamlValue::Bool(_), Bool)
            | (YamlValue::Number(_), Whole(..))
            | (YamlValue::Text(_), Duration | Quantity | Cpus | OneOf(_) | Text) => known_text(node),
            _ => None,
        };
        // Karpenter takes expressions for what it reserves.
        let is_literal = layer.author != Author::Karpenter || !key.ends_with("Reserved");
        for (entry, value) in node.entries() {
            let Some(given) = entry.text() else { continue };
            if value.is_null() {
                entries.remove(given);
            } else {
                let site = layer.source.at(entry.mark).showing(name(given));
                entries.insert(given.to_owned(), Value { site, text: known_text(value).filter(|_| is_literal) });
            }
        }
        let items = node.items().iter().map(|item| item.as_str().to_owned()).collect();
        self.0.insert(
            key,
            Setting { label: format!("`{key}`"), is_flag: false, value: Value { site, text }, items, entries },
        );
    }

    /// A flag for a list or a map replaces the config's, and adds to an earlier flag. Only feature gates are merged.
    fn add_flag(&mut self, flag: &Flag<'a>, key: &'static str, form: Form) {
        let earlier = self.0.remove(key).filter(|earlier| earlier.is_flag || key == "featureGates");
        let (mut items, mut entries) = earlier.map(|earlier| (earlier.items, earlier.entries)).unwrap_or_default();
        let (site, mut text) = (flag.site(), Some(flag.value.clone()));
        match form {
            Whole(..) => text = syntax::integer(&flag.value).map(|number| number.to_string()),
            List if !flag.value.is_empty() => items.extend(flag.value.split(',').map(str::to_owned)),
            Map => entries
                .extend(flag.pairs().map(|(key, text)| (key.to_owned(), Value { site, text: Some(text.to_owned()) }))),
            _ => {}
        }
        let label = format!("`{}`", flag.name);
        self.0.insert(key, Setting { label, is_flag: true, value: Value { site, text }, items, entries });
    }
}

fn known_text(node: &YamlNode) -> Option<String> {
    node.scalar().filter(|text| !crate::lint::node_config::placeholder::is_in(text) && !text.contains(STAND_IN))
}
