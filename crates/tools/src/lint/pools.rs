//! The `NodePools` of each EC2NodeClass, which is often in another file.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, PathBuf};
use std::rc::Rc;

use super::content::{NODE_POOL, is_plan};
use super::nodes::NamedTypes;
use super::requirements::Requirements;
use super::terraform;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::source::manifest::{Carrier, NODE_CLASS, documents};
use prejoin_core::text::{Growth, contains_any};

/// Of one class, with different requirements. Each costs a pass over all instance types.
const MOST_POOLS: usize = 256;

/// By a class's name, and by a file or a directory that the pools are in.
#[derive(Debug, Default)]
pub struct Pools(HashMap<(String, PathBuf), BTreeSet<Rc<Requirements>>>);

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
        for (class, requirements) in pools {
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
                    .insert(Rc::clone(&requirements));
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
        let pools = beside.into_iter().chain(around).flatten();
        NamedTypes {
            pools: pools.take(MOST_POOLS).cloned().collect(),
            ..NamedTypes::default()
        }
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

/// With the name of its class.
fn read_pool(pool: &YamlNode) -> Option<(String, Rc<Requirements>)> {
    let template = pool
        .get("spec.template")
        .filter(|_| pool.is_of_kind(NODE_POOL))?;
    let class = template.text_at("spec.nodeClassRef.name")?;
    Some((class.to_owned(), Rc::new(Requirements::of(template)?)))
}
