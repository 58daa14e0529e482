//! Why no config could be had.

use std::io;

use super::imds::ImdsError;
use super::{CONFIG_FILE, StatedPolicy};
use crate::config::YamlError;
use crate::file::FileError;
use crate::finding::{Explain, Mark};
use crate::text::{MAX_BYTES, SourceText};

pub const MAX_LAYERS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{error}")]
    Input {
        file: String,
        mark: Option<Mark>,
        error: InputError,
    },
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Imds(#[from] ImdsError),
    #[error("{0} holds no prejoin config")]
    NotIn(String),
    #[error(
        "there is no config: this looks like a prejoin config, but is misspelt or not where one is read"
    )]
    Misplaced {
        file: String,
        mark: Mark,
        policy: StatedPolicy,
        /// Elsewhere it may just as well be a line of some script.
        is_in_node_config: bool,
    },
    #[error(
        "there is no config: {CONFIG_FILE} does not exist, and no user data with a prejoin config was found"
    )]
    Nowhere,
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("the input is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the input has more than {MAX_LAYERS} layers of base64 and gzip")]
    TooManyLayers,
    #[error("the gzip data is damaged: {0}")]
    Gzip(io::Error),
    #[error("the input is binary data, or UTF-16 without a byte-order mark")]
    Binary,
    #[error("this value has a byte that is not UTF-8")]
    NotUtf8,
    #[error("the MIME document is damaged: the first header of a part is indented")]
    IndentedHeader,
    #[error("the input grows too much, with its gzip unpacked and its YAML aliases expanded")]
    GrowsTooMuch,
    #[error("the MIME document has no parts")]
    NoParts,
    #[error(
        "this looks like MIME, but does not start with a `Content-Type: multipart/mixed` header"
    )]
    DamagedMime,
    #[error("the NodeConfig has both the annotation prejoin/config and spec.prejoin")]
    BothForms(StatedPolicy),
    #[error("the NodeConfig's extension block is empty")]
    EmptyBlock,
    #[error("the manifest has different prejoin configs, in {0}")]
    SeveralConfigs(String),
    #[error(transparent)]
    Yaml(#[from] YamlError),
}

impl InputError {
    pub(super) fn at(self, source: &SourceText<impl AsRef<[u8]>>, mark: Option<Mark>) -> LoadError {
        LoadError::Input {
            file: source.name(),
            mark: mark.map(|mark| source.in_file(mark)),
            error: self,
        }
    }
}

impl LoadError {
    /// The policy of a block that was seen, although it cannot be used.
    pub fn stated_policy(&self) -> StatedPolicy {
        match self {
            Self::Misplaced { policy, .. }
            | Self::Input {
                error: InputError::BothForms(policy),
                ..
            } => *policy,
            _ => StatedPolicy::default(),
        }
    }

    /// As opposed to a source that could not be reached.
    pub fn is_users_fault(&self) -> bool {
        !matches!(self, Self::Imds(_))
    }
}

impl Explain for LoadError {
    fn fix(&self) -> String {
        match self {
            Self::Input { error, .. } => error.fix(),
            Self::File(error) => error.fix(),
            Self::Imds(error) => error.fix(),
            Self::NotIn(_) | Self::Misplaced { .. } => {
                "give a config, or put one in the annotation prejoin/config of a NodeConfig: the first document of a file, \
                 or of a MIME part of type application/node.eks.aws"
                    .to_owned()
            }
            Self::Nowhere => "name one with -c; the smallest is `interfaces: [{match: {driver: ena}, xdp: native}]`".to_owned(),
        }
    }

    fn place(&self) -> Option<(&str, Option<Mark>)> {
        match self {
            Self::Input { file, mark, .. } => Some((file, *mark)),
            Self::Misplaced { file, mark, .. } => Some((file, Some(*mark))),
            _ => None,
        }
    }
}

impl Explain for InputError {
    fn fix(&self) -> String {
        match self {
            Self::TooLarge => "check that this is the right file: a prejoin config, a NodeConfig or user data",
            Self::Binary => "check that this is the right file, and save it as UTF-8",
            Self::NotUtf8 => "save the file as UTF-8, and type the value again",
            Self::GrowsTooMuch => "use fewer aliases, or split it into several files",
            Self::TooManyLayers => "encode it once",
            Self::Gzip(_) => "copy the file again, in binary mode",
            Self::IndentedHeader | Self::DamagedMime => "check the spelling of each header, and that none is indented",
            Self::NoParts => {
                "put a blank line after the headers, and start each part with `--` and the header's boundary"
            }
            Self::BothForms(_) => "keep one; only the annotation survives eksctl",
            Self::EmptyBlock => "indent the config under its key; if a template fills it in, check that variable",
            Self::SeveralConfigs(_) => "give the config's own file, or a manifest with only one of them",
            Self::Yaml(error) => return error.fix(),
        }
        .to_owned()
    }
}
