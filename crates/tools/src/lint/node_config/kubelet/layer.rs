//! One source of kubelet's settings.

use crate::lint::node_config::NodeConfig;
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::SourceText;

/// What one NodeConfig says to kubelet, or what a launcher will put in one of its own.
#[derive(Clone, Copy)]
pub struct Layer<'a> {
    pub source: &'a SourceText,
    pub author: Author,
    pub config: Option<&'a YamlNode>,
    pub flags: &'a [YamlNode],
    pub group_taints: Option<&'a YamlNode>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Author {
    User,
    Karpenter,
    Eksctl,
}

impl<'a> Layer<'a> {
    pub fn of(config: &'a NodeConfig<'a>) -> Self {
        let NodeConfig { source, root, .. } = config;
        let flags = root.items_at("spec.kubelet.flags");
        Self {
            source,
            author: Author::User,
            config: root.get("spec.kubelet.config"),
            flags,
            group_taints: None,
        }
    }

    pub fn of_node_class(source: &'a SourceText, class: &'a YamlNode) -> Self {
        Self {
            source,
            author: Author::Karpenter,
            config: class.get("spec.kubelet"),
            flags: &[],
            group_taints: None,
        }
    }

    pub fn of_node_group(source: &'a SourceText, group: &'a YamlNode) -> Self {
        let config = group.get("kubeletExtraConfig");
        Self {
            source,
            author: Author::Eksctl,
            config,
            flags: &[],
            group_taints: group.get("taints"),
        }
    }
}
