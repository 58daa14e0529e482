//! The places in Karpenter's and eksctl's manifests that hold user data.

use std::ops::Range;

use super::CONFIG_FILE;
use super::encoding::decode_base64;
use crate::config::yaml::{self, YamlNode};
use crate::text::{SourceText, has_line_starting};

pub const NODE_CLASS: &str = "EC2NodeClass";
pub const NODE_GROUPS: [&str; 2] = ["nodeGroups", "managedNodeGroups"];
pub const COMMANDS: &str = "preBootstrapCommands";
pub const OVERRIDE: &str = "overrideBootstrapCommand";
/// The boundary and the headers that eksctl puts before each part, with a script's `#!` line.
const EKSCTL_FRAMING: usize = 145;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CarrierKind {
    NodeClass,
    NodeGroup,
}

/// An EC2NodeClass, or one of eksctl's node groups.
#[derive(Debug)]
pub struct Carrier<'a> {
    pub kind: CarrierKind,
    pub node: &'a YamlNode,
    /// The way to it from its document's root, as a JSON pointer.
    pub pointer: String,
}

impl<'a> Carrier<'a> {
    /// Also in a `List`, as `kubectl get` prints it. A document may be one group's commands, as `user-data` prints
    /// them.
    pub fn all_in(root: &'a YamlNode) -> Vec<Self> {
        let mut all = Vec::new();
        // The `nodeClassRef` of a NodePool has the same `kind`, but is never a document or an item.
        if root.is_of_kind(NODE_CLASS) {
            all.push(Self {
                kind: CarrierKind::NodeClass,
                node: root,
                pointer: String::new(),
            });
        }
        if root.get(COMMANDS).is_some() {
            all.push(Self {
                kind: CarrierKind::NodeGroup,
                node: root,
                pointer: String::new(),
            });
        }
        all.extend(
            Self::listed(root, "items", CarrierKind::NodeClass)
                .filter(|item| item.node.is_of_kind(NODE_CLASS)),
        );
        for key in NODE_GROUPS {
            all.extend(Self::listed(root, key, CarrierKind::NodeGroup));
        }
        all.sort_by_key(|carrier| carrier.node.mark);
        all
    }

    fn listed(root: &'a YamlNode, key: &str, kind: CarrierKind) -> impl Iterator<Item = Self> {
        root.items_at(key)
            .iter()
            .enumerate()
            .map(move |(index, node)| Self {
                kind,
                node,
                pointer: format!("/{key}/{index}"),
            })
    }

    pub fn name(&self) -> &'a str {
        self.node
            .text_at("metadata.name")
            .or(self.node.text_at("name"))
            .unwrap_or_default()
    }
}

/// The AMI family of a node class or a node group, where it names one. AL2023 is each tool's default.
pub fn family_of(carrier: &YamlNode) -> Option<&YamlNode> {
    let alias = carrier
        .items_at("spec.amiSelectorTerms")
        .iter()
        .find_map(|term| term.get("alias"));
    carrier
        .get("amiFamily")
        .or(carrier.get("spec.amiFamily"))
        .or(alias)
}

/// The bytes of user data that eksctl makes of a node group's commands and its NodeConfig.
pub fn eksctl_size<'a>(parts: impl Iterator<Item = &'a str>) -> usize {
    parts.map(|part| part.len() + EKSCTL_FRAMING).sum()
}

/// Goes by the lines, so that a config or a NodeConfig is spared a parse.
pub fn may_have_carriers(text: &str) -> bool {
    text.contains(NODE_CLASS)
        || NODE_GROUPS
            .iter()
            .chain([&COMMANDS])
            .any(|key| has_line_starting(text, &[key]) || text.contains(&format!("\"{key}\"")))
}

/// Where each YAML document of `text` is.
pub fn documents(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let length = yaml::split_first_document(&text[start..]).0.len();
        start += length;
        if length == 0 {
            None
        } else {
            Some(start - length..start)
        }
    })
}

/// The config, if `command` is all and only what `user-data` writes for eksctl.
pub fn config_written_by(command: &SourceText) -> Option<SourceText> {
    let rest = command
        .content
        .strip_prefix(&format!("install -D -m 600 /dev/null {CONFIG_FILE}\n"))?;
    let (head, rest) = rest.split_once('\n')?;
    let (filter, end) = head
        .strip_suffix('\'')?
        .split_once(&format!(" >{CONFIG_FILE} <<'"))?;
    let body = rest
        .trim_end()
        .strip_suffix(end)
        .filter(|body| body.lines().all(|line| line != end))?;
    let start = command.content.len() - rest.len();
    match filter {
        "cat" => Some(command.slice(start..start + body.len()).to_text()),
        "base64 -d" => Some(
            command
                .derived("decoded", decode_base64(body.as_bytes())?)
                .to_yaml(),
        ),
        _ => None,
    }
}
