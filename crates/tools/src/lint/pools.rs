//! The instance types that Karpenter's `NodePools` list for each EC2NodeClass, which is often in another file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, PathBuf};

use super::content::{NODE_POOL, is_plan};
use super::instances::NamedTypes;
use super::terraform;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::source::manifest::{Carrier, NODE_CLASS, documents};
use prejoin_core::text::{Growth, contains_any};

const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// By a class's name, and by a file or a directory that the pools are in.
#[derive(Debug, Default)]
pub struct Pools(HashMap<(String, PathBuf), BTreeSet<String>>);

impl Pools {
    pub fn add_file(&mut self, path: &str, text: &str) {
        if !text.contains(NODE_POOL) {
            return;
        }
        let text = if is_plan(text) {
            &terraform::manifests(text)
        } else {
            text
        };
        let mut pools = Vec::new();
        let mut classes = HashSet::new();
        let growth = &mut Growth::default();
        let documents = documents(text).map(|range| &text[range]);
        for document in
            documents.filter(|document| contains_any(document, &[NODE_POOL, NODE_CLASS]))
        {
            let Ok(root) = YamlNode::parse(document, growth) else {
                continue;
            };
            classes.extend(
                Carrier::all_in(&root)
                    .iter()
                    .map(|class| class.name().to_owned()),
            );
            pools.extend(
                root.items_at("items")
                    .iter()
                    .chain([&root])
                    .filter_map(read_pool),
            );
        }
        for (class, types) in pools {
            // A pool that has its class beside it is about no other of that name.
            let reach = if classes.contains(&class) {
                1
            } else {
                usize::MAX
            };
            for place in absolute(path).ancestors().take(reach) {
                self.0
                    .entry((class.clone(), place.to_owned()))
                    .or_default()
                    .extend(types.iter().cloned());
            }
        }
    }

    /// A tree may hold several clusters, each with a class named `default`, so only the nearest pools count.
    pub fn types_for(&self, class: &str, path: &str) -> NamedTypes {
        let path = absolute(path);
        let mut found = path
            .ancestors()
            .map(|place| self.0.get(&(class.to_owned(), place.to_owned())));
        let beside = found.next().flatten();
        let around = if beside.is_some() {
            found.next().flatten()
        } else {
            found.flatten().next()
        };
        NamedTypes::of(
            beside
                .into_iter()
                .chain(around)
                .flatten()
                .map(String::as_str),
        )
    }
}

/// So that two ways to write one directory are the same place.
fn absolute(path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in std::path::absolute(path)
        .unwrap_or_else(|_| path.into())
        .components()
    {
        if part != Component::ParentDir || !plain.pop() {
            plain.push(part);
        }
    }
    plain
}

/// The name of its class, and the types that it lists. All of its requirements must hold at once.
fn read_pool(pool: &YamlNode) -> Option<(String, Vec<String>)> {
    let spec = pool
        .get("spec.template.spec")
        .filter(|_| pool.is_of_kind(NODE_POOL))?;
    let mut lists = Vec::new();
    let mut excluded = BTreeSet::new();
    for need in spec
        .items_at("requirements")
        .iter()
        .filter(|need| need.text_at("key") == Some(INSTANCE_TYPE))
    {
        let values: BTreeSet<_> = need
            .items_at("values")
            .iter()
            .filter_map(YamlNode::text)
            .collect();
        match need.text_at("operator") {
            Some("In") => lists.push(values),
            Some("NotIn") => excluded.extend(values),
            _ => {}
        }
    }
    let listed = lists
        .into_iter()
        .reduce(|all, list| &all & &list)
        .unwrap_or_default();
    let types = listed.difference(&excluded).map(|name| (*name).to_owned());
    Some((
        spec.text_at("nodeClassRef.name")?.to_owned(),
        types.collect(),
    ))
}
