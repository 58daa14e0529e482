//! Finds the config in whatever the operator has: a bare config, a NodeConfig, whole user data, or a manifest.
//!
//! `lint` reads user data through the same [`Unwrapped`], [`Document`] and [`Block`].

mod block;
mod document;
pub mod encoding;
mod error;
pub mod imds;
pub mod manifest;
pub mod mime;
mod policy;
mod search;
#[cfg(test)]
mod tests;
pub mod tree;

pub use self::block::{ANNOTATION, Block};
pub use self::document::Document;
pub use self::encoding::GZIP_MAGIC;
use self::encoding::Unwrapped;
pub use self::error::{InputError, LoadError};
pub use self::policy::StatedPolicy;
pub use self::search::{CONFIG_FILE, SAVED_USER_DATA, Source, search};
use crate::config::Config;
use crate::file::{FileError, replace_file};
use crate::finding::Finding;
use crate::text::{Growth, MAX_BYTES, SourceText};

/// For all of an instance's user data, before base64, and with what EKS or Karpenter adds.
pub const EC2_LIMIT: usize = 16384;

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

/// Reads the named source, or else what the default search finds.
pub fn load(source: Option<&Source>) -> Result<Loaded, LoadError> {
    source.map_or_else(|| search()?.ok_or(LoadError::Nowhere), Source::find)?.parse()
}

impl Loaded {
    /// Makes it the config that later boots find first. Only root may read hooks.
    pub fn save(&self) -> Result<(), FileError> {
        let mode = if self.config.hooks.is_empty() { 0o644 } else { 0o600 };
        replace_file(CONFIG_FILE.as_ref(), self.text.as_bytes(), mode).map(drop)
    }
}

impl Found {
    pub fn parse(self) -> Result<Loaded, LoadError> {
        let config = self.block.parse()?;
        let text = self.block.text().map_or_else(|| config.to_yaml(), str::to_owned);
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

pub fn find_in(file: &SourceText<Vec<u8>>, accept: Accept, growth: &mut Growth) -> Result<Option<Found>, LoadError> {
    let unwrapped = Unwrapped::of(file, "decoded", growth)?;
    let document = Document::read(&unwrapped.read_on("decoded", growth)?);
    if accept == Accept::Anything
        && document.is_bare_yaml()
        && let Some(found) = manifest::find(&document.source.to_yaml(), growth)?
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
        return document.misplaced_block(&node_configs).map_or(Ok(None), |near| Err(near.error()));
    };
    Ok(Some(Found { warnings: blocks.iter().map(|loser| shadowed(&block, loser)).collect(), block }))
}

fn shadowed(winner: &Block, loser: &Block) -> Finding {
    let message = format!("the config in {loser} is not used: {winner} takes its place");
    Finding::warning(message, "keep only one of the two; configs are never merged")
}
