//! What is particular to an EKS node.

pub mod primary;
pub mod tune;
