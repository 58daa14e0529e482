//! Which launch template each managed node group of a plan uses.
//!
//! A new template has no id yet, so the group's reference to it is followed through the plan's `configuration`.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value as Json;

use super::plan::{LAUNCH_TEMPLATE, ModuleCode, NODE_GROUP, Plan, Resource};
use prejoin_core::text::unquoted_separator;

/// How many outputs and variables a reference is followed through.
const FURTHEST: usize = 16;

#[derive(Default)]
pub struct NodeGroups<'a> {
    /// By the template's address.
    by_template: HashMap<&'a str, Vec<&'a Resource>>,
    /// Those whose template is new, and cannot be told.
    pub unbound: Vec<&'a Resource>,
}

#[derive(Default)]
struct Index<'a> {
    /// The addresses of the templates: by id, by name, by address, and by address without the last key.
    templates: HashMap<&'a str, Vec<&'a str>>,
    /// The new templates in each module and below it.
    new_templates: HashMap<String, Vec<&'a Resource>>,
    /// What each group's template, each output and each variable refers to, by an address without keys.
    references: HashMap<String, Vec<&'a str>>,
}

impl<'a> NodeGroups<'a> {
    pub fn of(Plan { resources, code }: &'a Plan) -> Self {
        let mut groups = Self::default();
        let mut index = Index::default();
        for template in resources
            .iter()
            .filter(|resource| resource.kind == LAUNCH_TEMPLATE)
        {
            index.add_template(template);
        }
        index.add_module("", code);
        for group in resources
            .iter()
            .filter(|resource| resource.kind == NODE_GROUP)
        {
            let given = &group.change.after["launch_template"][0];
            if let Some(key) = ["id", "name"]
                .iter()
                .find_map(|key| given[key].as_str().filter(|key| !key.is_empty()))
            {
                if let Some(template) = index.only(key) {
                    groups.bind(template, group);
                }
            } else if given.is_object() {
                match index.referred_to_by(group).or_else(|| index.beside(group)) {
                    Some(template) => groups.bind(template, group),
                    None => groups.unbound.push(group),
                }
            }
        }
        groups
    }

    pub fn using(&self, template: &Resource) -> &[&'a Resource] {
        self.by_template
            .get(template.address.as_str())
            .map_or(&[], Vec::as_slice)
    }

    fn bind(&mut self, template: &'a str, group: &'a Resource) {
        self.by_template.entry(template).or_default().push(group);
    }
}

impl<'a> Index<'a> {
    fn add_template(&mut self, template: &'a Resource) {
        let address = template.address.as_str();
        let whole = address.strip_suffix(last_key(&steps(address)));
        let keys = BTreeSet::from([
            template.text("id"),
            template.text("name"),
            Some(address),
            whole,
        ]);
        for key in keys.into_iter().flatten() {
            self.templates.entry(key).or_default().push(address);
        }
        if template.text("id").is_none() {
            let module = module_of(template);
            for length in (0..=module.len()).step_by(2).take(FURTHEST) {
                self.new_templates
                    .entry(module[..length].join("."))
                    .or_default()
                    .push(template);
            }
        }
    }

    fn add_module(&mut self, prefix: &str, module: &'a ModuleCode) {
        for resource in &module.resources {
            let given = &resource.expressions.launch_template[0];
            for key in ["name", "id"] {
                self.add_references(prefix, &resource.address, &given[key]["references"]);
            }
        }
        for (name, output) in &module.outputs {
            self.add_references(
                prefix,
                &format!("output.{name}"),
                &output.expression.references,
            );
        }
        for (name, call) in &module.module_calls {
            let prefix = format!("{prefix}module.{name}.");
            for (variable, expression) in &call.expressions {
                self.add_references(&prefix, &format!("var.{variable}"), &expression.references);
            }
            self.add_module(&prefix, &call.module);
        }
    }

    fn add_references(&mut self, prefix: &str, name: &str, references: &'a Json) {
        if let Some(references) = references.as_array() {
            self.references.insert(
                format!("{prefix}{name}"),
                references.iter().filter_map(Json::as_str).collect(),
            );
        }
    }

    fn only(&self, key: &str) -> Option<&'a str> {
        if let [address] = self.templates.get(key)?[..] {
            Some(address)
        } else {
            None
        }
    }

    fn references_of(&self, address: &[&str]) -> Option<&Vec<&'a str>> {
        self.references.get(
            &address
                .iter()
                .map(|step| name_of(step))
                .collect::<Vec<_>>()
                .join("."),
        )
    }

    fn referred_to_by(&self, group: &'a Resource) -> Option<&'a str> {
        let address = steps(&group.address);
        let mut module = module_of(group);
        let mut references = self.references_of(&address)?;
        let mut key = last_key(&address);
        for _ in 0..FURTHEST {
            let direct = references
                .iter()
                .map(|each| steps(each))
                .filter(|steps| steps[0] == LAUNCH_TEMPLATE);
            let mut direct = direct
                .filter_map(|steps| Some([&module, steps.get(..2)?].concat().join(".")))
                .peekable();
            if direct.peek().is_some() {
                let has_same_key = references
                    .iter()
                    .any(|each| ["each.key", "count.index"].contains(each));
                let key = if has_same_key { key } else { "" };
                let mut found: BTreeSet<_> = direct
                    .filter_map(|address| {
                        self.only(&address).or_else(|| self.only(&(address + key)))
                    })
                    .collect();
                return found.pop_first().filter(|_| found.is_empty());
            }
            match steps(references.first()?)[..] {
                ["module", call, output, ..] => {
                    module.extend(["module", call]);
                    references =
                        self.references_of(&[&module[..], &["output", output]].concat())?;
                    key = "";
                }
                ["var", variable, ..] => {
                    references = self.references_of(&[&module[..], &["var", variable]].concat())?;
                    key = last_key(&module);
                    module.truncate(module.len().checked_sub(2)?);
                }
                _ => return None,
            }
        }
        None
    }

    /// The plan leaves out `dynamic` blocks and locals. Then the only new template of the group's module is its own.
    fn beside(&self, group: &Resource) -> Option<&'a str> {
        let mut references = self
            .references_of(&steps(&group.address))
            .into_iter()
            .flatten();
        if references.any(|reference| matches!(steps(reference)[0], "var" | "module" | "data")) {
            return None;
        }
        let [template] = self.new_templates.get(&module_of(group).join("."))?[..] else {
            return None;
        };
        if template.module_address == group.module_address {
            Some(&template.address)
        } else {
            None
        }
    }
}

fn module_of(resource: &Resource) -> Vec<&str> {
    resource
        .module_address
        .as_deref()
        .map(steps)
        .unwrap_or_default()
}

/// Splits an address at each dot that is not in a key, as in `module.a["b.c"]`.
fn steps(address: &str) -> Vec<&str> {
    address.split(unquoted_separator('.')).collect()
}

fn name_of(step: &str) -> &str {
    step.split('[').next().unwrap_or_default()
}

/// With its brackets. Empty if there is none.
fn last_key<'a>(steps: &[&'a str]) -> &'a str {
    steps.last().map_or("", |step| &step[name_of(step).len()..])
}
