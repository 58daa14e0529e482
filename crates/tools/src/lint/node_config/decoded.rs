//! A NodeConfig that is YAML and says that it is one, and the merge of several.

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::{Site, SourceText};

#[derive(Debug)]
pub struct NodeConfig<'a> {
    pub source: &'a SourceText,
    pub root: YamlNode,
    /// False if a value has a type that nodeadm refuses.
    pub decodes: bool,
}

impl<'a> NodeConfig<'a> {
    pub fn at(&self, node: &YamlNode) -> Site<'a> {
        self.source.at(node.mark)
    }
}

/// The value that nodeadm's merge leaves at `path`: the last that is not empty.
pub fn merged<'a>(configs: &'a [NodeConfig<'a>], path: &str) -> Option<(Site<'a>, &'a str)> {
    configs.iter().rev().find_map(|config| {
        let node = config.root.get(path)?;
        Some((
            config.at(node),
            node.text().filter(|text| !text.is_empty())?,
        ))
    })
}
