//! Collects what the rules find in one file.

use super::rules::NO_JOIN;
use super::source_text::Site;
use crate::finding::Severity;
use crate::finding::{Diagnosis, DiagnosticRule};

/// For each rule. It bounds the work that a hostile file can cause.
const MOST: usize = 100;

#[derive(Debug, Default)]
pub struct Findings<'a> {
    ignored: &'a [String],
    entries: Vec<Entry>,
}

#[derive(Debug)]
struct Entry {
    diagnosis: Diagnosis,
    /// The path of the NodeConfig key that this fault keeps from nodeadm. Empty for a whole NodeConfig.
    hides: Option<String>,
}

/// The finding just made, unless it is past the limit.
pub struct Added<'a>(Option<&'a mut Entry>);

impl<'a> Findings<'a> {
    pub fn ignoring(ignored: &'a [String]) -> Self {
        Self { ignored, entries: Vec::new() }
    }

    pub fn add(
        &mut self,
        rule: &DiagnosticRule,
        site: Site<'_>,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Added<'_> {
        if self.entries.iter().filter(|entry| entry.diagnosis.rule == rule.name).count() >= MOST {
            return Added(None);
        }
        let diagnosis = site.place(Diagnosis::new(rule, message.as_ref(), fix.as_ref()));
        self.entries.push(Entry { diagnosis, hides: None });
        Added(self.entries.last_mut())
    }

    /// The required key at `path` is missing. Makes an error of each fault that hid it, and says if there was one.
    pub fn blame_for_missing(&mut self, path: &str) -> bool {
        let mut blamed = false;
        for Entry { diagnosis, hides } in &mut self.entries {
            // An ignored finding must not take the error with it.
            if hides.as_ref().is_some_and(|hidden| path.starts_with(hidden)) && !is_among(self.ignored, diagnosis) {
                diagnosis.regrade(Severity::Error, NO_JOIN);
                blamed = true;
            }
        }
        blamed
    }

    /// Ends one node's user data, so that its faults are not blamed for what the next one lacks.
    pub fn settle(&mut self) {
        self.entries.iter_mut().for_each(|entry| entry.hides = None);
    }

    /// The gravest first, and otherwise in the order in which the node meets them.
    pub fn into_sorted(self) -> Vec<Diagnosis> {
        let mut kept: Vec<_> = self.entries.into_iter().map(|entry| entry.diagnosis).collect();
        kept.retain(|diagnosis| !is_among(self.ignored, diagnosis));
        kept.sort_by_key(|diagnosis| diagnosis.finding.severity);
        kept.dedup();
        kept
    }
}

impl Added<'_> {
    /// See [`Findings::blame_for_missing`].
    pub fn hiding(self, path: &str) {
        if let Some(entry) = self.0 {
            entry.hides = Some(path.to_owned());
        }
    }

    pub fn hiding_a_node_config(self) {
        self.hiding("");
    }

    pub fn regrade(self, severity: Severity, effect: &'static str) {
        if let Some(entry) = self.0 {
            entry.diagnosis.regrade(severity, effect);
        }
    }
}

fn is_among(rules: &[String], diagnosis: &Diagnosis) -> bool {
    rules.iter().any(|rule| rule == diagnosis.rule)
}
