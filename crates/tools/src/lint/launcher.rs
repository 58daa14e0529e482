//! Who launches a node.

use prejoin_core::config::yaml::YamlNode;
use prejoin_core::text::SourceText;

/// Who has the user data between its author and EC2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    /// Nobody: the node gets it as it is.
    Direct,
    /// Merges its own NodeConfig with MIME, and takes nothing else.
    ManagedNodeGroup,
    /// Wraps what is not MIME, writes the framing anew, and puts its own NodeConfig last.
    Karpenter,
    /// Decodes a NodeConfig into nodeadm's types, in any case of keys, and encodes it again.
    Eksctl,
    /// One that adds the cluster. The user data passes if any of them would take it.
    Unnamed,
}

/// The EC2NodeClass or the node group that the user data is written in.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub document: &'a SourceText,
    pub node: &'a YamlNode,
}
