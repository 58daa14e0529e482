//! Checks user data offline, by reading it as nodeadm and cloud-init will.
//!
//! ```text
//! directory → kind → file → terraform, manifest, template → source::Document → parts → node_config, script → launch
//! ```

mod content;
mod context;
mod directory;
mod eksctl_keys;
mod extension;
mod file;
mod findings;
mod image;
mod instances;
mod kind;
mod launch;
mod launcher;
mod launcher_checks;
mod manifest;
mod mime;
mod node_config;
mod nodes;
mod parts;
mod pools;
mod requirements;
pub mod rules;
mod script;
mod template;
mod terraform;
#[cfg(test)]
mod tests;
mod unknown;

use std::path::PathBuf;

use serde::Serialize;

use self::context::Context;
pub use self::context::Options;
use self::file::LARGEST_FILE;
use self::findings::Findings;
use self::launch::Launch;
use self::launcher::Launcher;
pub use self::node_config::NODEADM_GATES;
use self::nodes::Nodes;
use self::pools::Pools;
use prejoin_core::finding::{Diagnosis, Explain, Finding, Severity};
use prejoin_core::source::{LoadError, Loaded, Source};
use prejoin_core::text::SourceText;

const IF_A_TEMPLATE: &str =
    "none if the file is a template; if not, the placeholder is taken literally";

#[derive(Default)]
struct Inputs {
    files: Vec<Input>,
    pools: Pools,
}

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
        // All is read before any is checked, since a node class's instance types may be in a later file.
        let mut inputs = Inputs::default();
        for source in sources {
            inputs.add(source);
        }
        Self::of_inputs(inputs, sources, options)
    }

    /// The other files only lend their node pools.
    pub fn of_first(paths: &[PathBuf], options: &Options) -> Self {
        let mut inputs = Inputs::default();
        for path in paths {
            inputs.read(Source::File(path.clone()), false);
            inputs.files.truncate(1);
        }
        Self::of_inputs(inputs, &[], options)
    }

    fn of_inputs(inputs: Inputs, sources: &[Source], options: &Options) -> Self {
        let mut linted = Self::default();
        for Input {
            source,
            bytes,
            is_in_tree,
        } in inputs.files
        {
            let path = &source.to_string();
            let findings = match bytes {
                Ok(bytes) => check_in(
                    &Context {
                        options,
                        pools: &inputs.pools,
                        path,
                        is_in_tree,
                    },
                    bytes,
                ),
                Err(error) => Some(vec![
                    Diagnosis::new(&rules::UNREADABLE, &error.to_string(), &error.fix())
                        .at(path, None),
                ]),
            };
            let Some(findings) = findings else { continue };
            let on_disk = if let Source::File(_) = source {
                Some(path.clone())
            } else {
                None
            };
            linted.findings.extend(findings);
            linted.paths.resize(linted.findings.len(), on_disk);
            linted.files += 1;
        }
        if linted.files == 0
            && let Some(directory) = sources.first()
        {
            linted.findings.push(nothing_found(&directory.to_string()));
            linted.paths.push(None);
        }
        let fails_at = if options.strict {
            Severity::Warning
        } else {
            Severity::Error
        };
        Self {
            has_failed: linted
                .findings
                .iter()
                .any(|found| found.finding.severity <= fails_at),
            ..linted
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings
            .iter()
            .filter(|found| found.finding.severity == severity)
            .count()
    }
}

impl Inputs {
    fn add(&mut self, source: &Source) {
        let directory = match source {
            Source::File(path) if path.is_dir() => path,
            _ => return self.read(source.clone(), false),
        };
        for found in directory::files_under(directory) {
            match found {
                Ok(path) => self.read(Source::File(path), true),
                Err(error) => {
                    let source = Source::File(error.path.clone());
                    self.files.push(Input {
                        source,
                        bytes: Err(error.into()),
                        is_in_tree: true,
                    });
                }
            }
        }
    }

    fn read(&mut self, source: Source, is_in_tree: bool) {
        let bytes = source.read_up_to(LARGEST_FILE);
        if let Ok(bytes) = &bytes {
            let path = source.to_string();
            let file = SourceText::new(&path, bytes).unmarked();
            let text = file.to_yaml().content;
            if is_in_tree
                && !kind::may_be_about_nodes(&path, &text)
                && !kind::is_packed_user_data(&file)
            {
                return;
            }
            self.pools.add_file(&path, &text);
        }
        self.files.push(Input {
            source,
            bytes,
            is_in_tree,
        });
    }
}

/// A run that checks nothing would otherwise look like one that found no fault.
fn nothing_found(directory: &str) -> Diagnosis {
    let fix = "check the path; to have a file checked whatever its name, give the file itself";
    let mut found = Diagnosis::new(
        &rules::NOTHING_TO_CHECK,
        "no file in the tree is about nodes",
        fix,
    );
    found.regrade(Severity::Note, "there was nothing to check");
    found.at(directory, None)
}

/// `None` for a file of a tree that turns out to be none of `lint`'s business.
fn check_in(context: &Context<'_>, bytes: Vec<u8>) -> Option<Vec<Diagnosis>> {
    let file = SourceText::new(context.path, bytes);
    let mut findings = Findings::ignoring(&context.options.ignore);
    let is_about_nodes = file::check(&file, context, &mut findings);
    if context.is_in_tree {
        if !is_about_nodes {
            return None;
        }
        let text = file.unmarked().to_yaml();
        findings.regrade_since(
            0,
            |found| unknown::is_due_to_placeholder(&text, found),
            Severity::Note,
            IF_A_TEMPLATE,
        );
    }
    Some(findings.into_sorted(file.whole()))
}

/// One file by itself.
fn check(path: &str, bytes: Vec<u8>, options: &Options) -> Vec<Diagnosis> {
    let mut pools = Pools::default();
    pools.add_file(path, &String::from_utf8_lossy(&bytes));
    check_in(
        &Context {
            options,
            pools: &pools,
            path,
            is_in_tree: false,
        },
        bytes,
    )
    .unwrap_or_default()
}

/// Checks a node's own user data, as the metadata service gave it.
pub fn check_delivered(name: &str, bytes: Vec<u8>) -> Vec<Diagnosis> {
    let file = SourceText::new(name, bytes);
    let mut findings = Findings::default();
    Launch::new(
        Launcher::Direct,
        Nodes {
            have_prejoin: true,
            ..Nodes::default()
        },
        &mut findings,
    )
    .check(&file);
    findings.into_sorted(file.whole())
}

/// What to tell whoever is about to put this config into user data.
pub fn advise(loaded: &Loaded) -> Vec<Finding> {
    let linted = check(
        &loaded.source,
        loaded.text.clone().into_bytes(),
        &Options::default(),
    );
    let doubts = linted
        .into_iter()
        .map(|found| found.finding)
        .filter(|finding| finding.severity != Severity::Note);
    doubts
        .chain(instances::cni_advice(&loaded.config))
        .collect()
}
