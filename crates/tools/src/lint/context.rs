//! What `lint` has been asked, and what it knows beside the file at hand.

use super::image::Image;
use super::nodes::{NamedTypes, Nodes};
use super::pools::Pools;
use prejoin_core::driver::{EnaRelease, InstanceType};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// EKS or Karpenter adds the cluster later.
    pub fragment: bool,
    /// The AMI has prejoin installed.
    pub baked: bool,
    /// Warnings fail the check too.
    pub strict: bool,
    /// The names of rules to keep quiet about.
    pub ignore: Vec<String>,
    /// In place of those that a manifest names.
    pub instance_types: Vec<InstanceType>,
    pub ena: Option<EnaRelease>,
}

/// What bears on a file from outside it.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub options: &'a Options,
    pub pools: &'a Pools,
    pub path: &'a str,
    /// Whether it was only found in a directory, and so need not be meant for `lint`.
    pub is_in_tree: bool,
}

impl Context<'_> {
    pub fn nodes(&self, named: Option<NamedTypes>, image: Image) -> Nodes {
        let options = self.options;
        Nodes {
            given: options.instance_types.clone(),
            named,
            image,
            ena: options.ena,
            have_prejoin: options.baked,
        }
    }
}
