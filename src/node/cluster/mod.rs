//! What the cluster gets of the report, as pure decisions: kubelet's flags, the Node's patch, and when to send it.

mod kubelet;
mod node;
mod pace;
#[cfg(test)]
mod tests;

pub use self::kubelet::{ARGUMENTS_VARIABLE, KubeletArguments, KubeletConfig, TAINT};
pub use self::node::{CONDITION, Node, NodeName};
pub use self::pace::{Pace, Setback};
