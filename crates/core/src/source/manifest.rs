//! The places in Karpenter's and eksctl's manifests that hold user data.

use std::ops::Range;

use super::CONFIG_FILE;
use super::encoding::decode_base64;
use super::tree::YamlNode;
use super::{Accept, Block, Found, InputError, LoadError};
use crate::config::yaml;
use crate::finding::list;
use crate::text::redact::name;
use crate::text::{Growth, SourceText};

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
    /// Also in a `List`, as `kubectl get` prints it. A document may be one group's commands, as `user-data` prints them.
    pub fn all_in(root: &'a YamlNode) -> Vec<Self> {
        let listed = |key: &'static str| {
            root.items_at(key).iter().enumerate().map(move |(index, node)| (format!("/{key}/{index}"), node))
        };
        let whole = || std::iter::once((String::new(), root));
        // The `nodeClassRef` of a NodePool has the same `kind`, but is never a document or an item.
        let classes = whole().chain(listed("items")).filter(|(_, node)| node.text_at("kind") == Some(NODE_CLASS));
        let groups = whole().filter(|_| root.get(COMMANDS).is_some()).chain(NODE_GROUPS.into_iter().flat_map(listed));
        let of = |kind| move |(pointer, node)| Self { kind, node, pointer };
        let mut all: Vec<_> =
            classes.map(of(CarrierKind::NodeClass)).chain(groups.map(of(CarrierKind::NodeGroup))).collect();
        all.sort_by_key(|carrier| carrier.node.mark);
        all
    }

    pub fn name(&self) -> &'a str {
        self.node.text_at("metadata.name").or(self.node.text_at("name")).unwrap_or_default()
    }

    /// Its AMI family, where it names one. AL2023 is each tool's default.
    pub fn family(&self) -> Option<&'a YamlNode> {
        let alias = || self.node.items_at("spec.amiSelectorTerms").iter().find_map(|term| term.get("alias"));
        self.node.get("amiFamily").or(self.node.get("spec.amiFamily")).or_else(alias)
    }

    fn find_config(&self, document: &SourceText, growth: &mut Growth) -> Result<Option<Found>, LoadError> {
        let text = |node: &YamlNode| Some(document.embedded(node.mark, node.text()?));
        // On the node, the file that a command writes goes before the user data.
        let written = self.node.items_at(COMMANDS).iter().rev().find_map(|command| config_written_by(&text(command)?));
        if let Some(config) = written {
            return Ok(Some(Found { block: Block::bare(config), warnings: Vec::new() }));
        }
        let user_data = self.node.get("spec.userData").or(self.node.get(OVERRIDE)).and_then(text);
        user_data.map_or(Ok(None), |text| super::find_in(&text.to_bytes(), Accept::ExtensionBlockOnly, growth))
    }
}

/// The bytes of user data that eksctl makes of a node group's commands and its NodeConfig.
pub fn eksctl_size<'a>(parts: impl Iterator<Item = &'a str>) -> usize {
    parts.map(|part| part.len() + EKSCTL_FRAMING).sum()
}

/// Goes by the lines, so that a config or a NodeConfig is spared a parse.
pub fn may_have_carriers(text: &str) -> bool {
    let has_key = |line: &str, key: &str| line.starts_with(key) || line.contains(&format!("\"{key}\""));
    text.contains(NODE_CLASS)
        || text.lines().any(|line| NODE_GROUPS.iter().chain([&COMMANDS]).any(|key| has_key(line, key)))
}

/// Where each YAML document of `text` is.
pub fn documents(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    std::iter::from_fn(move || {
        let length = yaml::split_first_document(&text[start..]).0.len();
        start += length;
        (length > 0).then_some(start - length..start)
    })
}

/// The config that the manifest's nodes get. `None` if `file` is no manifest.
pub(super) fn find(file: &SourceText, growth: &mut Growth) -> Result<Option<Found>, LoadError> {
    let (mut is_manifest, mut configs) = (false, Vec::new());
    for range in documents(&file.content).filter(|range| may_have_carriers(&file.content[range.clone()])) {
        let document = file.slice(range).to_text();
        let root = match YamlNode::parse(&document.content, growth) {
            Ok(root) => root,
            Err(error) if is_surely_manifest(&document.content) => {
                let mark = error.mark;
                return Err(InputError::Yaml(error).at(&document, mark));
            }
            Err(_) => continue,
        };
        for carrier in Carrier::all_in(&root) {
            is_manifest = true;
            configs
                .extend(carrier.find_config(&document, growth)?.map(|found| (name(carrier.name()).to_owned(), found)));
        }
    }
    if growth.is_excessive() {
        return Err(InputError::GrowsTooMuch.at(file, None));
    }
    let parsed = configs.iter().map(|(_, found)| found.block.parse()).collect::<Result<Vec<_>, _>>()?;
    if parsed.windows(2).any(|pair| pair[0].fingerprint() != pair[1].fingerprint()) {
        return Err(InputError::SeveralConfigs(list(configs.iter().map(|(name, _)| name))).at(file, None));
    }
    match configs.into_iter().next() {
        None if is_manifest => Err(LoadError::NotIn(file.name())),
        first => Ok(first.map(|(_, found)| found)),
    }
}

fn is_surely_manifest(document: &str) -> bool {
    document.lines().any(|line| line.starts_with("kind:") && !line.contains("NodeConfig"))
}

/// The config, if `command` is all and only what `user-data` writes for eksctl.
pub fn config_written_by(command: &SourceText) -> Option<SourceText> {
    let rest = command.content.strip_prefix(&format!("install -D -m 600 /dev/null {CONFIG_FILE}\n"))?;
    let (head, rest) = rest.split_once('\n')?;
    let (filter, end) = head.strip_suffix('\'')?.split_once(&format!(" >{CONFIG_FILE} <<'"))?;
    let body = rest.trim_end().strip_suffix(end).filter(|body| body.lines().all(|line| line != end))?;
    let start = command.content.len() - rest.len();
    match filter {
        "cat" => Some(command.slice(start..start + body.len()).to_text()),
        "base64 -d" => Some(command.derived("decoded", decode_base64(body.as_bytes())?).to_yaml()),
        _ => None,
    }
}
