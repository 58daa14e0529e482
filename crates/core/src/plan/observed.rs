//! The planner's input.

use crate::model::{
    Conditions, Driver, LinkId, NetworkFile, Objects, ObservedLink, Platform, Proof,
};

#[derive(Clone, Debug)]
pub struct Observed {
    pub platform: Platform,
    /// Looked up only for a config that uses roles.
    pub primary: Option<LinkId>,
    pub objects: Objects,
    pub links: Vec<ObservedLink>,
    pub proofs: Vec<Proof>,
    /// The drivers that have refused frags in this boot, though their release should take them.
    pub without_frags: Vec<Driver>,
    pub network_files: Vec<NetworkFile>,
}

impl Observed {
    pub fn proof_of(&self, conditions: &Conditions) -> Option<&Proof> {
        self.proofs
            .iter()
            .find(|proof| proof.conditions == *conditions)
    }
}
