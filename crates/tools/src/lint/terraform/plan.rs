//! What `terraform show -json` prints of a plan or a state.
//!
//! Parsed JSON takes ten times the room of its text, so only what is about nodes is parsed and kept.

use std::collections::BTreeMap;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::lint::content::NODE_POOL;
use prejoin_core::source::manifest::NODE_CLASS;
use prejoin_core::text::contains_any;

pub const LAUNCH_TEMPLATE: &str = "aws_launch_template";
pub const NODE_GROUP: &str = "aws_eks_node_group";
pub const LARGEST_RESOURCE: usize = 4 << 20;

#[derive(Default)]
pub struct Plan {
    pub resources: Vec<Resource>,
    pub code: ModuleCode,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shown {
    /// Of a plan. It also lists the resources that stay as they are.
    resource_changes: Vec<IfAboutNodes>,
    /// Of a state.
    values: Root<Module>,
    /// Of a plan.
    configuration: Root<ModuleCode>,
}

#[derive(Default, Deserialize)]
struct Root<T> {
    #[serde(default)]
    root_module: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    resources: Vec<IfAboutNodes>,
    child_modules: Vec<Module>,
    address: Option<String>,
}

/// A module's code, as far as it tells what each expression refers to.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModuleCode {
    pub resources: Vec<ResourceCode>,
    pub outputs: BTreeMap<String, Output>,
    pub module_calls: BTreeMap<String, ModuleCall>,
}

#[derive(Deserialize)]
pub struct ResourceCode {
    pub address: String,
    #[serde(default)]
    pub expressions: Arguments,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Arguments {
    pub launch_template: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Output {
    pub expression: Expression,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ModuleCall {
    pub expressions: BTreeMap<String, Expression>,
    pub module: ModuleCode,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Expression {
    pub references: Json,
}

struct IfAboutNodes(Option<Box<Resource>>);

#[derive(Deserialize)]
struct Header {
    mode: Option<String>,
    r#type: String,
}

#[derive(Deserialize)]
pub struct Resource {
    pub address: String,
    pub module_address: Option<String>,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub change: Change,
    values: Option<Json>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Change {
    /// Null for what is to be deleted.
    pub after: Json,
    /// The same shape, with `true` for each value that only the apply will tell.
    after_unknown: Json,
}

impl<'de> Deserialize<'de> for IfAboutNodes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let header: Header = serde_json::from_str(text).map_err(Error::custom)?;
        let is_large = text.len() > LARGEST_RESOURCE;
        let is_about_nodes = match header.r#type.as_str() {
            _ if header.mode.as_deref() == Some("data") => return Ok(Self(None)),
            LAUNCH_TEMPLATE | NODE_GROUP => true,
            "kubectl_manifest" | "kubernetes_manifest" => {
                contains_any(text, &[NODE_CLASS, NODE_POOL])
            }
            _ => return Ok(Self(None)),
        };
        if is_large && is_about_nodes {
            return Err(Error::custom("too large"));
        } else if is_large {
            return Ok(Self(None));
        }
        let mut resource: Box<Resource> = serde_json::from_str(text).map_err(Error::custom)?;
        if let Some(values) = resource.values.take() {
            resource.change.after = values;
        }
        if resource.change.after.is_null() || !is_about_nodes && !resource.has_unknown_user_data() {
            return Ok(Self(None));
        }
        Ok(Self(Some(resource)))
    }
}

impl Plan {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        let shown: Shown = serde_json::from_str(text)?;
        let mut resources: Vec<_> = kept(shown.resource_changes).collect();
        let mut modules = vec![shown.values.root_module];
        while let Some(module) = modules.pop() {
            for mut resource in kept(module.resources) {
                resource.module_address.clone_from(&module.address);
                resources.push(resource);
            }
            modules.extend(module.child_modules.into_iter().rev());
        }
        Ok(Self {
            resources,
            code: shown.configuration.root_module,
        })
    }
}

fn kept(resources: Vec<IfAboutNodes>) -> impl Iterator<Item = Resource> {
    resources.into_iter().filter_map(|each| Some(*each.0?))
}

/// The manifests in a plan, as one file.
pub fn manifests(plan: &str) -> String {
    let plan = Plan::parse(plan).unwrap_or_default();
    let manifests: Vec<_> = plan
        .resources
        .iter()
        .filter_map(Resource::manifest)
        .collect();
    manifests.join("\n---\n")
}

impl Resource {
    pub fn text(&self, attribute: &str) -> Option<&str> {
        self.change.after[attribute]
            .as_str()
            .filter(|text| !text.is_empty())
    }

    /// Also where what holds the value is unknown as a whole.
    pub fn is_unknown(&self, pointer: &str) -> bool {
        let ends = pointer
            .match_indices('/')
            .map(|(end, _)| end)
            .chain([pointer.len()]);
        ends.filter_map(|end| self.change.after_unknown.pointer(&pointer[..end]))
            .any(|flag| flag == true)
    }

    pub fn manifest(&self) -> Option<String> {
        match self.kind.as_str() {
            "kubectl_manifest" => self.text("yaml_body").map(str::to_owned),
            "kubernetes_manifest" => Some(format!("{:#}", self.change.after.get("manifest")?)),
            _ => None,
        }
    }

    pub fn has_unknown_user_data(&self) -> bool {
        match self.kind.as_str() {
            LAUNCH_TEMPLATE => self.is_unknown("/user_data"),
            "kubectl_manifest" => self.is_unknown("/yaml_body"),
            "kubernetes_manifest" => {
                self.change.after["manifest"]["kind"]
                    .as_str()
                    .is_none_or(|kind| kind == NODE_CLASS)
                    && self.is_unknown("/manifest/spec/userData")
            }
            _ => false,
        }
    }
}
