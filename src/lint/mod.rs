//! Checks user data offline, by reading it as nodeadm and cloud-init will.
//!
//! ```text
//! file → manifest → userdata::Document → parts → node_config, script → launch (what they add up to)
//! ```

mod extension;
mod file;
mod findings;
mod launch;
mod manifest;
mod mime;
mod node_config;
mod parts;
pub mod rules;
mod script;
#[cfg(test)]
mod tests;

use serde::Serialize;

use self::findings::Findings;
use self::launch::{Launch, Launcher};
pub use self::node_config::NODEADM_GATES;
use crate::finding::{Diagnosis, Explain, Finding, Severity};
use crate::text::SourceText;
use crate::userdata::{Loaded, Source};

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
}

#[derive(Debug, Serialize)]
pub struct Linted {
    /// File by file, the gravest first.
    pub findings: Vec<Diagnosis>,
    #[serde(skip)]
    pub files: usize,
    #[serde(skip)]
    pub has_failed: bool,
}

impl Linted {
    /// Checks whatever each source holds.
    pub fn of(sources: &[Source], options: &Options) -> Self {
        let check_source = |source: &Source| match (source.to_string(), source.read()) {
            (name, Ok(bytes)) => check(&name, bytes, options),
            (name, Err(error)) => {
                vec![Diagnosis::new(&rules::UNREADABLE, &error.to_string(), &error.fix()).at(&name, None)]
            }
        };
        let findings: Vec<_> = sources.iter().flat_map(check_source).collect();
        let fails_at = if options.strict { Severity::Warning } else { Severity::Error };
        let has_failed = findings.iter().any(|found| found.finding.severity <= fails_at);
        Self { findings, files: sources.len(), has_failed }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|found| found.finding.severity == severity).count()
    }
}

fn check(name: &str, bytes: Vec<u8>, options: &Options) -> Vec<Diagnosis> {
    let (file, mut findings) = (SourceText::new(name, bytes), Findings::ignoring(&options.ignore));
    file::check(&file, options, &mut findings);
    findings.into_sorted(file.whole())
}

/// Checks a node's own user data, as the metadata service gave it.
pub fn check_delivered(name: &str, bytes: Vec<u8>) -> Vec<Diagnosis> {
    let (file, mut findings) = (SourceText::new(name, bytes), Findings::default());
    Launch::new(Launcher::Direct, true, &mut findings).check(&file);
    findings.into_sorted(file.whole())
}

/// What to tell whoever is about to put this config into user data.
pub fn advise(loaded: &Loaded) -> Vec<Finding> {
    let linted = check(&loaded.source, loaded.text.clone().into_bytes(), &Options::default());
    let doubts = linted.into_iter().map(|found| found.finding).filter(|finding| finding.severity != Severity::Note);
    doubts.chain(extension::cni_advice(&loaded.config)).collect()
}
