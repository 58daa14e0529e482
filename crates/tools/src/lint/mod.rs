//! Checks user data offline, by reading it as nodeadm and cloud-init will.
//!
//! ```text
//! directory → file → terraform, manifest, template → source::Document → parts → node_config, script → launch
//! ```

mod content;
mod context;
mod directory;
mod extension;
mod file;
mod findings;
mod instances;
mod launch;
mod launcher;
mod launcher_checks;
mod manifest;
mod mime;
mod node_config;
mod parts;
mod pools;
pub mod rules;
mod script;
mod template;
mod terraform;
#[cfg(test)]
mod tests;
mod unknown;

use serde::Serialize;

use self::context::Context;
pub use self::context::Options;
use self::file::LARGEST_FILE;
use self::findings::Findings;
use self::instances::Nodes;
use self::launch::Launch;
use self::launcher::Launcher;
pub use self::node_config::NODEADM_GATES;
use self::pools::Pools;
use prejoin_core::finding::{Diagnosis, Explain, Finding, Severity};
use prejoin_core::source::{LoadError, Loaded, Source};
use prejoin_core::text::SourceText;

const IF_A_TEMPLATE: &str = "none if the file is a template; if not, nodeadm takes the placeholder literally";

struct Input {
    source: Source,
    bytes: Result<Vec<u8>, LoadError>,
    is_in_tree: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Linted {
    /// File by file, the gravest first.
    pub findings: Vec<Diagnosis>,
    /// For each finding, the file on disk that it is about.
    #[serde(skip)]
    pub paths: Vec<Option<String>>,
    #[serde(skip)]
    pub files: usize,
    #[serde(skip)]
    pub has_failed: bool,
}

impl Linted {
    /// Checks whatever each source holds.
    pub fn of(sources: &[Source], options: &Options) -> Self {
        let (mut linted, mut pools) = (Self::default(), Pools::default());
        let inputs: Vec<_> = sources.iter().flat_map(|source| read(source, &mut pools)).collect();
        for Input { source, bytes, is_in_tree } in inputs {
            let path = &source.to_string();
            let findings = match bytes {
                Ok(bytes) => check_in(&Context { options, pools: &pools, path, is_in_tree }, bytes),
                Err(error) => {
                    Some(vec![Diagnosis::new(&rules::UNREADABLE, &error.to_string(), &error.fix()).at(path, None)])
                }
            };
            let Some(findings) = findings else { continue };
            linted.paths.extend(findings.iter().map(|_| matches!(source, Source::File(_)).then(|| path.clone())));
            linted.findings.extend(findings);
            linted.files += 1;
        }
        if let (0, [directory, ..]) = (linted.files, sources) {
            linted.findings.push(directory::nothing_found(&directory.to_string()));
            linted.paths.push(None);
        }
        let fails_at = if options.strict { Severity::Warning } else { Severity::Error };
        Self { has_failed: linted.findings.iter().any(|found| found.finding.severity <= fails_at), ..linted }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|found| found.finding.severity == severity).count()
    }
}

/// All is read before any is checked, since a node class's instance types may be in a later file.
fn read(source: &Source, pools: &mut Pools) -> Vec<Input> {
    let mut read_one = |source: Source, is_in_tree: bool| {
        let (path, bytes) = (source.to_string(), source.read_up_to(LARGEST_FILE));
        if let Ok(bytes) = &bytes {
            let text = SourceText::new(&path, bytes).unmarked().to_yaml().content;
            if is_in_tree && !directory::may_be_about_nodes(&path, &text) {
                return None;
            }
            pools.add_file(&path, &text);
        }
        Some(Input { source, bytes, is_in_tree })
    };
    match source {
        Source::File(path) if path.is_dir() => {
            let found = directory::files_under(path).into_iter().filter_map(|found| match found {
                Ok(path) => read_one(Source::File(path), true),
                Err(error) => {
                    Some(Input { source: Source::File(error.path.clone()), bytes: Err(error.into()), is_in_tree: true })
                }
            });
            found.collect()
        }
        _ => read_one(source.clone(), false).into_iter().collect(),
    }
}

/// `None` for a file of a tree that turns out to be none of `lint`'s business.
fn check_in(context: &Context<'_>, bytes: Vec<u8>) -> Option<Vec<Diagnosis>> {
    let Options { ignore, instance_types, ena, .. } = context.options;
    let (file, mut findings) = (SourceText::new(context.path, bytes), Findings::ignoring(ignore));
    findings.nodes = Nodes { given: instance_types.clone(), ena: *ena, ..Nodes::default() };
    let is_about_nodes = file::check(&file, context, &mut findings);
    if context.is_in_tree {
        findings.regrade_since(0, |found| found.rule == rules::UNRENDERED_TEMPLATE.name, Severity::Note, IF_A_TEMPLATE);
    }
    (is_about_nodes || !context.is_in_tree).then(|| findings.into_sorted(file.whole()))
}

/// One file by itself.
fn check(path: &str, bytes: Vec<u8>, options: &Options) -> Vec<Diagnosis> {
    let mut pools = Pools::default();
    pools.add_file(path, &String::from_utf8_lossy(&bytes));
    check_in(&Context { options, pools: &pools, path, is_in_tree: false }, bytes).unwrap_or_default()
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
    doubts.chain(instances::cni_advice(&loaded.config)).collect()
}
