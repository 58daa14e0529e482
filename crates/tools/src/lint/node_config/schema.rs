//! The keys of a NodeConfig, as `schema.yaml` has them.

use std::sync::LazyLock;

use self::Shape::{Any, Base64, Bool, Fields, Kubelet, ListOf, MapOf, Number, Text};
use prejoin_core::config::yaml::{YamlNode, YamlValue};

pub type Field = (String, Shape);

#[derive(Debug)]
pub enum Shape {
    Any,
    Text,
    Base64,
    Bool,
    Number,
    ListOf(Box<Shape>),
    MapOf(Box<Shape>),
    /// A mapping whose other keys are dropped.
    Fields(Vec<Field>),
    /// A mapping that nodeadm passes on to kubelet, which knows more keys than these.
    Kubelet(Vec<Field>),
}

/// The feature gates that belong under `spec.featureGates`.
pub const NODEADM_GATES: [&str; 2] = ["InstanceIdNodeName", "FastImagePull"];
/// What `InstanceIdNodeName` needs of the cluster. Without it, the API server refuses the node.
pub const MAP_BY_INSTANCE_ID: &str =
    "have the cluster map the node's role to `system:node:{{SessionName}}`";

pub static NODE_CONFIG: LazyLock<Shape> = LazyLock::new(|| {
    Shape::of(&YamlNode::peek(include_str!("schema.yaml")).expect("the schema is YAML"))
});

/// Names that other tools give to a setting, and the setting's path.
pub const SYNONYMS: [(&str, &str); 12] = [
    ("clusterName", "spec.cluster.name"),
    ("endpoint", "spec.cluster.apiServerEndpoint"),
    ("apiServer", "spec.cluster.apiServerEndpoint"),
    (
        "certificateAuthorityData",
        "spec.cluster.certificateAuthority",
    ),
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
    fn of(node: &YamlNode) -> Self {
        if let [item] = node.items() {
            return ListOf(Box::new(Self::of(item)));
        } else if let Some(value) = node.get("*") {
            return MapOf(Box::new(Self::of(value)));
        }
        let mut fields: Vec<_> = node
            .entries()
            .iter()
            .map(|(key, value)| (key.as_str().to_owned(), Self::of(value)))
            .collect();
        let is_open = fields.pop_if(|(key, _)| key == "(others)").is_some();
        match node.as_str() {
            "any" => Any,
            "text" => Text,
            "base64" => Base64,
            "bool" => Bool,
            "number" => Number,
            _ if is_open => Kubelet(fields),
            _ => Fields(fields),
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let Fields(fields) | Kubelet(fields) = self {
            fields
        } else {
            &[]
        }
    }

    /// Go takes null for any type.
    pub fn admits(&self, value: &YamlValue) -> bool {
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

    pub fn kind(&self) -> &'static str {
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

/// The path of each field below `parent` that is called `key`, in any case.
pub fn homes_of(key: &str, parent: &Shape, path: &str) -> Vec<String> {
    let mut homes = Vec::new();
    for (name, shape) in parent.fields() {
        if name.eq_ignore_ascii_case(key) {
            homes.push(join(path, name));
        }
        if !shape.fields().is_empty() {
            homes.extend(homes_of(key, shape, &join(path, name)));
        }
    }
    homes
}

pub fn join(parent: &str, key: &str) -> String {
    if parent.is_empty() {
        key.to_owned()
    } else {
        format!("{parent}.{key}")
    }
}
