//! Finds the config in whatever the operator has: a bare config, a NodeConfig, or whole user data.

mod block;
mod encoding;
mod error;
pub mod generate;
pub mod imds;
mod mime;
mod policy;
mod source;
#[cfg(test)]
mod tests;

pub use self::block::{ANNOTATION, Block};
pub use self::encoding::{GZIP_MAGIC, MAX_BYTES, Piece, read_bounded, to_utf8};
pub use self::error::{InputError, LoadError};
pub use self::source::{CONFIG_FILE, SAVED_USER_DATA, Source, search};
use crate::config::Config;
use crate::file::{FileError, replace_file};
use crate::finding::{Explain, Finding, Mark};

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
enum Accept {
    Anything,
    /// The node's own user data, which may be anything at all and need not be meant for prejoin.
    ExtensionBlockOnly,
}

#[derive(Debug, thiserror::Error)]
#[error("the config in {loser} is not used: {winner} takes its place")]
struct Shadowed {
    winner: String,
    loser: String,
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
fn find(name: &str, bytes: &[u8], accept: Accept) -> Result<Option<Found>, LoadError> {
    let whole = encoding::unwrap(name, bytes.to_vec())?;
    let mut blocks = Vec::new();
    let parts = mime::node_config_parts(&whole)?;
    if let Some(parts) = &parts {
        for part in parts {
            blocks.extend(Block::in_node_config(part)?);
        }
    } else if accept == Accept::Anything || whole.mentions_prejoin() {
        blocks.extend(Block::in_document(&whole.clone().into_text()?, accept)?);
    }
    if blocks.is_empty() {
        let in_a_part = parts.iter().flatten().find_map(|part| near_miss(part, true));
        let is_node_config =
            parts.is_none() && !whole.content.starts_with(b"#!") && !whole.content.starts_with(b"#cloud-");
        in_a_part.or_else(|| near_miss(&whole, is_node_config)).map_or(Ok(()), Err)?;
    }
    // As in nodeadm, a later part wins.
    Ok(blocks.pop().map(|block| {
        let warnings = blocks.iter().map(|loser| Shadowed::warning_for(&block, loser)).collect();
        Found { block, warnings }
    }))
}

/// A line that starts as an extension block does: `prejoin:` or `prejoin/…:`, with the value on the lines below.
fn near_miss(piece: &encoding::Piece<impl AsRef<[u8]>>, is_in_node_config: bool) -> Option<LoadError> {
    let content = String::from_utf8_lossy(piece.content.as_ref());
    let mark = content.lines().zip(1..).find_map(|(text, line)| {
        let (key, value) = text.split_once(':')?;
        let name = key.trim().trim_matches(['"', '\'']).to_ascii_lowercase();
        let is_key = name == "prejoin" || name.starts_with("prejoin/") || name.starts_with("prejoin.");
        let starts_a_block = value.trim().chars().next().is_none_or(|first| "|>{\"#".contains(first));
        (is_key && starts_a_block).then(|| Mark { line, column: 1 + key.len() - key.trim_start().len() })
    })?;
    let policy = policy::anywhere_in(&content);
    Some(LoadError::Misplaced { file: piece.file.clone(), mark: piece.in_file(mark), policy, is_in_node_config })
}

impl Shadowed {
    fn warning_for(winner: &Block, loser: &Block) -> Finding {
        Self { winner: winner.to_string(), loser: loser.to_string() }.warning()
    }
}

impl Explain for Shadowed {
    fn fix(&self) -> String {
        "keep only one of the two; configs are never merged".to_owned()
    }
}
