//! Who launches a node.

use prejoin_core::source::tree::YamlNode;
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

impl Launcher {
    /// Amends a `fix` that moves settings into the NodeConfig, where they would clash with the launcher's own.
    pub fn amend(self, fix: &str) -> String {
        let place_of_taints = match self {
            Self::Karpenter if fix.contains("maxPods") => {
                return "remove it; to change the number of pods, set `maxPods` in the EC2NodeClass's `spec.kubelet`"
                    .into();
            }
            Self::Karpenter if fix.starts_with("set the NodeConfig's `spec.cluster") => {
                return "remove it; Karpenter gives the node its cluster".into();
            }
            _ if !fix.contains("spec.kubelet.flags") => return fix.to_owned(),
            Self::Karpenter => "the NodePool",
            Self::Eksctl | Self::ManagedNodeGroup => "the node group",
            Self::Unnamed => "the NodePool or the node group",
            Self::Direct => "the same list as the node's other taints",
        };
        format!("{fix}; put any taints in {place_of_taints}, since `--register-with-taints` replaces all others")
    }
}

/// The EC2NodeClass or the node group that the user data is written in.
#[derive(Clone, Copy)]
pub struct Owner<'a> {
    pub document: &'a SourceText,
    pub node: &'a YamlNode,
}
