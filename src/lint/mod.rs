//! Checks user data offline, by reading it as nodeadm and cloud-init will.
//!
//! ```text
//! file → manifest → layers → mime → parts → node_config, script → launch (what they add up to)
//! ```

mod extension;
mod file;
mod findings;
mod launch;
mod layers;
mod manifest;
mod mime;
mod node_config;
mod parts;
pub mod rules;
mod script;
mod source_text;
#[cfg(test)]
mod tests;
mod tree;

use self::findings::Findings;
use self::launch::{Launch, Launcher};
use self::source_text::SourceText;
use crate::finding::Diagnosis;
use crate::finding::Explain;
use crate::userdata::Source;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// EKS or Karpenter adds the cluster later.
    pub fragment: bool,
    /// The AMI has prejoin installed.
    pub baked: bool,
    /// The names of rules to keep quiet about.
    pub ignore: Vec<String>,
}

/// Checks whatever the source holds. The gravest finding is first.
pub fn check_source(source: &Source, options: &Options) -> Vec<Diagnosis> {
    let name = source.to_string();
    match source.read() {
        Ok(bytes) => check(&name, bytes, options),
        Err(error) => vec![Diagnosis::new(&rules::UNREADABLE, &error.to_string(), &error.fix()).at(&name, None)],
    }
}

pub fn check(name: &str, bytes: Vec<u8>, options: &Options) -> Vec<Diagnosis> {
    let mut findings = Findings::ignoring(&options.ignore);
    file::check(&SourceText::new(name, bytes), options, &mut findings);
    findings.into_sorted()
}

/// Checks a node's own user data, as the metadata service gave it.
pub fn check_delivered(name: &str, bytes: Vec<u8>) -> Vec<Diagnosis> {
    let mut findings = Findings::default();
    Launch::new(Launcher::Direct, true, &mut findings).check(&SourceText::new(name, bytes));
    findings.into_sorted()
}
