//! What `terraform show -json` prints of a plan or a state.

use serde::Deserialize;
use serde_json::Value as Json;

use prejoin_core::source::manifest::NODE_CLASS;

pub const LAUNCH_TEMPLATE: &str = "aws_launch_template";

#[derive(Deserialize)]
pub struct Shown {
    /// Of a plan. It also lists the resources that stay as they are.
    #[serde(default)]
    resource_changes: Vec<Resource>,
    /// Of a state.
    values: Option<State>,
    /// Of a plan: the code, with what each expression refers to.
    #[serde(default)]
    configuration: Json,
}

#[derive(Deserialize)]
struct State {
    #[serde(default)]
    root_module: Module,
}

#[derive(Default, Deserialize)]
struct Module {
    #[serde(default)]
    resources: Vec<Resource>,
    #[serde(default)]
    child_modules: Vec<Module>,
    address: Option<String>,
}

#[derive(Deserialize)]
pub struct Resource {
    pub address: String,
    pub module_address: Option<String>,
    mode: Option<String>,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub change: Change,
    values: Option<Json>,
}

#[derive(Default, Deserialize)]
pub struct Change {
    /// Null for what is to be deleted.
    #[serde(default)]
    pub after: Json,
    /// The same shape, with `true` for each value that only the apply will tell.
    #[serde(default)]
    after_unknown: Json,
}

/// The manifests in a plan, as one file.
pub fn manifests(plan: &str) -> String {
    let (resources, _) = serde_json::from_str(plan)
        .map(resources)
        .unwrap_or_default();
    resources
        .iter()
        .filter_map(Resource::manifest)
        .collect::<Vec<_>>()
        .join("\n---\n")
}

pub fn resources(
    Shown {
        mut resource_changes,
        values,
        configuration,
    }: Shown,
) -> (Vec<Resource>, Json) {
    let mut modules: Vec<_> = values.into_iter().map(|state| state.root_module).collect();
    while let Some(Module {
        resources,
        child_modules,
        address,
    }) = modules.pop()
    {
        for mut resource in resources {
            resource.change.after = resource.values.take().unwrap_or_default();
            resource_changes.push(Resource {
                module_address: address.clone(),
                ..resource
            });
        }
        modules.extend(child_modules.into_iter().rev());
    }
    resource_changes.retain(|resource| {
        resource.mode.as_deref() != Some("data") && !resource.change.after.is_null()
    });
    (resource_changes, configuration)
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
