//! Why a file was left as it is.

use crate::launch::generate::TooLarge;
use prejoin_core::finding::{Explain, Mark, list, nearest};
use prejoin_core::text::MAX_BYTES;
use prejoin_core::text::redact::quoted;

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("this is not a regular file")]
    NotAFile,
    #[error("the file is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    FileTooLarge,
    #[error("the file is not UTF-8 text")]
    NotUtf8,
    #[error("the file's lines do not all end alike")]
    MixedLineEnds,
    #[error("{message}")]
    Syntax { message: String, mark: Option<Mark>, fix: String },
    #[error("this is not an EC2NodeClass, an eksctl ClusterConfig with a node group, or user data for AL2023")]
    UnknownContent,
    #[error("`userData` is not MIME, a NodeConfig, or a script that starts with `#!`")]
    UnknownUserData,
    #[error("the user data is a placeholder, which a template engine fills in later")]
    Template,
    #[error("this is a script with a manifest inside it")]
    ManifestInScript,
    #[error("the node group has a `launchTemplate`, and eksctl refuses `preBootstrapCommands` beside one")]
    LaunchTemplate(Option<Mark>),
    #[error("the user data is written for {0}, and prejoin runs only on Amazon Linux 2023")]
    OtherSystem(&'static str),
    #[error("the user data is encoded with base64")]
    Encoded,
    #[error("the file has several node classes or groups: {}", names_of(.0))]
    WhichOne(Vec<String>),
    #[error("the file has no node class or group named {}", quoted(name))]
    NoSuchName { name: String, names: Vec<String> },
    #[error("the AMI family is {}, and prejoin runs only on Amazon Linux 2023", quoted(.0))]
    OtherFamily(String, Option<Mark>),
    #[error("the AMI family is `Custom`, and there is no NodeConfig to show that the AMI is Amazon Linux 2023")]
    UnknownFamily(Option<Mark>),
    #[error("`{key}` cannot be edited safely: {why}")]
    Layout { key: &'static str, why: &'static str, mark: Option<Mark> },
    #[error("a script holds prejoin's installer, but with changes that replacing it would lose")]
    EditedInstaller,
    #[error("a NodeConfig that you wrote already holds a prejoin config")]
    ConfigInUsersPart,
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
}

impl EditError {
    pub fn mark(&self) -> Option<Mark> {
        match self {
            Self::Syntax { mark, .. }
            | Self::Layout { mark, .. }
            | Self::OtherFamily(_, mark)
            | Self::LaunchTemplate(mark)
            | Self::UnknownFamily(mark) => *mark,
            _ => None,
        }
    }
}

fn names_of(names: &[String]) -> String {
    list(names.iter().map(|name| quoted(name)))
}

impl Explain for EditError {
    fn fix(&self) -> String {
        match self {
            Self::NotAFile | Self::FileTooLarge | Self::UnknownContent => {
                "give --into the manifest or the MIME document that your nodes are launched from"
            }
            Self::UnknownUserData => "start a script with a line such as `#!/bin/bash`; `prejoin lint` names other faults",
            Self::Template => "give --into the file that is filled in, or add to it what `user-data` prints",
            Self::ManifestInScript => "move the manifest to a file of its own, and give --into that file",
            Self::LaunchTemplate(_) => "give --into the MIME document that is the launch template's user data",
            Self::OtherSystem(_) => "move these nodes and their user data to AL2023 first",
            Self::NotUtf8 => "save it as UTF-8, and unpack it if it is compressed",
            Self::MixedLineEnds => "end them all in LF, as `dos2unix` does",
            Self::Syntax { fix, .. } => fix,
            Self::Encoded => "decode it, and keep it as plain text",
            Self::WhichOne(_) => "say which with --name, once for each that is to have prejoin",
            Self::NoSuchName { names, .. } if names.is_empty() => "leave out --name",
            Self::NoSuchName { name, names } => {
                return match nearest(name, names.iter().map(String::as_str)) {
                    Some(nearest) => format!("did you mean {}?", quoted(nearest)),
                    None => format!("name one of {}", names_of(names)),
                };
            }
            Self::OtherFamily(..) => "move these nodes to AL2023 first, or pick others with --name",
            Self::UnknownFamily(_) => "add the NodeConfig that names the cluster first: Karpenter adds none for `Custom`",
            Self::Layout { .. } => {
                "write it and the mapping around it in block style, with each key once and no anchor, alias or tag"
            }
            Self::EditedInstaller => "move your own lines to a script of their own, and delete the installer",
            Self::ConfigInUsersPart => {
                "keep the config in a file of its own, and delete `prejoin/config` or `spec.prejoin` from that NodeConfig"
            }
            Self::TooLarge(error) => return error.fix(),
        }
        .to_owned()
    }
}
