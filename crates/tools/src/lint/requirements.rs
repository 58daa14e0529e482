//! Which instance types a `NodePool` admits. The labels follow `computeRequirements` in Karpenter's `instancetype`.

use std::collections::BTreeSet;

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::driver::InstanceType;

const INSTANCE_TYPE: &str = "instance-type";

/// How sure it is that a type can be launched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Admitted {
    No,
    /// A requirement that lint has no data for, such as one on memory, may rule it out.
    Maybe,
    Yes,
}

/// Those that bear on the instance type. All must hold at once.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirements(Vec<Requirement>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Requirement {
    /// Without its domain.
    label: String,
    operator: String,
    values: BTreeSet<String>,
}

impl Requirements {
    /// Of a pool's `spec.template`. `None` if a template engine has yet to fill one in.
    pub fn of(template: &YamlNode) -> Option<Self> {
        let mut all = Self(Vec::new());
        for need in template.items_at("spec.requirements") {
            all.add(
                need.text_at("key")?,
                need.text_at("operator")?,
                need.items_at("values"),
            )?;
        }
        for (key, value) in template.entries_at("metadata.labels") {
            all.add(key.as_str(), "In", std::slice::from_ref(value))?;
        }
        Some(all)
    }

    fn add(&mut self, key: &str, operator: &str, values: &[YamlNode]) -> Option<()> {
        let label = match key.trim_start_matches("beta.").split_once('/') {
            Some(
                ("kubernetes.io", label @ ("arch" | INSTANCE_TYPE))
                | ("node.kubernetes.io", label @ INSTANCE_TYPE),
            ) => label,
            Some(("karpenter.k8s.aws", label)) if label.starts_with("instance-") => label,
            _ => return Some(()),
        };
        let values = values
            .iter()
            .map(|value| value.scalar().filter(|text| !text.contains(['$', '{'])));
        self.0.push(Requirement {
            label: label.to_owned(),
            operator: operator.to_owned(),
            values: values.collect::<Option<_>>()?,
        });
        Some(())
    }

    /// The types that it asks for by name.
    pub fn listed(&self) -> impl Iterator<Item = &String> {
        self.0
            .iter()
            .filter(|need| need.label == INSTANCE_TYPE && need.operator == "In")
            .flat_map(|need| &need.values)
    }

    pub fn admit(&self, each: InstanceType) -> Admitted {
        // EC2 gives the Macs architectures of their own, which Karpenter does not ask for.
        if each.category() == "mac" {
            return Admitted::No;
        }
        match self.0.iter().map(|need| need.admit(each)).min() {
            Some(Admitted::Maybe) if !self.listed().any(|name| name == each.name) => {
                Admitted::Maybe
            }
            Some(Admitted::No) => Admitted::No,
            _ => Admitted::Yes,
        }
    }
}

impl Requirement {
    fn admit(&self, each: InstanceType) -> Admitted {
        let is_arm = InstanceType::architecture_of(each.name) == "aarch64";
        let value = match self.label.as_str() {
            INSTANCE_TYPE => each.name,
            "instance-family" => each.family(),
            "instance-category" => each.category(),
            "instance-generation" => each.generation().unwrap_or_default(),
            "instance-size" => each.size(),
            "instance-cpu" => &each.cpus.to_string(),
            "instance-cpu-manufacturer" if is_arm => "aws",
            "arch" if is_arm => "arm64",
            "arch" => "amd64",
            _ => return Admitted::Maybe,
        };
        let number = value.parse::<u32>().ok();
        let bound = self.values.first().and_then(|bound| bound.parse().ok());
        let holds = match (self.operator.as_str(), number.zip(bound)) {
            ("In", _) => self.values.contains(value),
            ("NotIn", _) => !self.values.contains(value),
            ("Exists", _) => true,
            ("Gt", Some((number, bound))) => number > bound,
            ("Gte", Some((number, bound))) => number >= bound,
            ("Lt", Some((number, bound))) => number < bound,
            ("Lte", Some((number, bound))) => number <= bound,
            _ => false,
        };
        if holds { Admitted::Yes } else { Admitted::No }
    }
}
