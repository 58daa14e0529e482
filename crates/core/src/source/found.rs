//! Finds the config in one input, whatever its shape.

use super::encoding::Unwrapped;
use super::manifest::{
    COMMANDS, Carrier, OVERRIDE, config_written_by, documents, may_have_carriers,
};
use super::{Block, CONFIG_FILE, Document, InputError, LoadError};
use crate::config::Config;
use crate::config::yaml::YamlNode;
use crate::file::{FileError, replace_file};
use crate::finding::{Finding, list};
use crate::text::redact::name;
use crate::text::{Growth, MAX_BYTES, SourceBytes, SourceText};

/// The block that wins, and a warning for each that it shadows.
#[derive(Debug)]
pub struct Found {
    pub block: Block,
    pub warnings: Vec<Finding>,
}

#[derive(Debug)]
pub struct Loaded {
    pub config: Config,
    /// For people: the file, and the place in it.
    pub source: String,
    /// The config alone, with its comments where it was a text of its own.
    pub text: String,
    /// Whether it was an extension block, and not all of its file.
    pub is_extension: bool,
    pub warnings: Vec<Finding>,
}

/// What a source may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accept {
    Anything,
    /// The node's own user data, which may be anything at all and need not be meant for prejoin.
    ExtensionBlockOnly,
}

impl Loaded {
    /// Makes it the config that later boots find first. Only root may read hooks.
    pub fn save(&self) -> Result<(), FileError> {
        let mode = if self.config.hooks.is_empty() {
            0o644
        } else {
            0o600
        };
        replace_file(CONFIG_FILE.as_ref(), self.text.as_bytes(), mode).map(drop)
    }
}

impl Found {
    pub fn parse(self) -> Result<Loaded, LoadError> {
        let config = self.block.parse()?;
        let text = self
            .block
            .text()
            .map_or_else(|| config.to_yaml(), str::to_owned);
        Ok(Loaded {
            config,
            source: self.block.to_string(),
            text,
            is_extension: self.block.is_extension(),
            warnings: self.warnings,
        })
    }
}

/// The content decides what `bytes` is. `name` is for messages.
pub fn find(name: &str, bytes: &[u8], accept: Accept) -> Result<Option<Found>, LoadError> {
    let file = SourceText::new(name, bytes.to_vec());
    if bytes.len() > MAX_BYTES {
        return Err(InputError::TooLarge.at(&file, None));
    }
    find_in(&file, accept, &mut Growth::default())
}

pub fn find_in(
    file: &SourceBytes,
    accept: Accept,
    growth: &mut Growth,
) -> Result<Option<Found>, LoadError> {
    let unwrapped = Unwrapped::of(file, "decoded", growth)?;
    let document = Document::read(&unwrapped.read_on("decoded", growth)?);
    if accept == Accept::Anything
        && document.is_bare_yaml()
        && let Some(found) = find_in_manifest(&document.source.to_yaml(), growth)?
    {
        return Ok(Some(found));
    }
    let node_configs = document.node_configs(growth)?;
    let mut blocks = Vec::new();
    for text in &node_configs {
        blocks.extend(Block::in_node_config(text).map_err(|(error, mark)| error.at(text, mark))?);
    }
    if node_configs.is_empty() && accept == Accept::Anything {
        blocks.extend(document.bare_config()?.map(Block::bare));
    }
    // As in nodeadm, a later part wins.
    let Some(block) = blocks.pop() else {
        return document
            .misplaced_block(&node_configs)
            .map_or(Ok(None), |near| Err(near.error()));
    };
    Ok(Some(Found {
        warnings: blocks.iter().map(|loser| shadowed(&block, loser)).collect(),
        block,
    }))
}

pub fn shadowed(winner: &Block, loser: &Block) -> Finding {
    let message = format!("the config in {loser} is not used: {winner} takes its place");
    Finding::warning(
        message,
        "keep only one of the two; configs are never merged",
    )
}

/// The config that the manifest's nodes get. `None` if `file` is no manifest.
fn find_in_manifest(file: &SourceText, growth: &mut Growth) -> Result<Option<Found>, LoadError> {
    let mut is_manifest = false;
    let mut configs = Vec::new();
    for range in
        documents(&file.content).filter(|range| may_have_carriers(&file.content[range.clone()]))
    {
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
            if let Some(found) = find_in_carrier(&carrier, &document, growth)? {
                configs.push((name(carrier.name()).to_owned(), found));
            }
        }
    }
    if growth.is_excessive() {
        return Err(InputError::GrowsTooMuch.at(file, None));
    }
    let parsed = configs
        .iter()
        .map(|(_, found)| found.block.parse())
        .collect::<Result<Vec<_>, _>>()?;
    if parsed
        .windows(2)
        .any(|pair| pair[0].fingerprint() != pair[1].fingerprint())
    {
        return Err(
            InputError::SeveralConfigs(list(configs.iter().map(|(name, _)| name))).at(file, None),
        );
    }
    match configs.into_iter().next() {
        None if is_manifest => Err(LoadError::NotIn(file.name())),
        first => Ok(first.map(|(_, found)| found)),
    }
}

fn is_surely_manifest(document: &str) -> bool {
    document
        .lines()
        .any(|line| line.starts_with("kind:") && !line.contains("NodeConfig"))
}

fn find_in_carrier(
    carrier: &Carrier<'_>,
    document: &SourceText,
    growth: &mut Growth,
) -> Result<Option<Found>, LoadError> {
    // On the node, the file that a command writes goes before the user data.
    let commands = carrier
        .node
        .items_at(COMMANDS)
        .iter()
        .filter_map(|command| command.embedded_in(document));
    if let Some(config) = commands
        .rev()
        .find_map(|command| config_written_by(&command))
    {
        return Ok(Some(Found {
            block: Block::bare(config),
            warnings: Vec::new(),
        }));
    }
    let user_data = carrier
        .node
        .get("spec.userData")
        .or(carrier.node.get(OVERRIDE));
    match user_data.and_then(|node| node.embedded_in(document)) {
        Some(text) => find_in(&text.to_bytes(), Accept::ExtensionBlockOnly, growth),
        None => Ok(None),
    }
}
