//! Collects what the rules find in one file.

use std::collections::HashMap;

use super::instances::Nodes;
use super::rules::{NO_JOIN, UNREADABLE};
use crate::finding::{Diagnosis, DiagnosticRule, Explain, Severity};
use crate::text::{Growth, Site};
use crate::userdata::InputError;

/// For each rule. It bounds the work that a hostile file can cause.
pub const MOST: usize = 100;

#[derive(Debug, Default)]
pub struct Findings<'a> {
    ignored: &'a [String],
    entries: Vec<Recorded>,
    counts: HashMap<&'static str, usize>,
    /// How many of the entries are about earlier nodes' user data.
    settled: usize,
    /// Once it is excessive the file is no longer read in full, so nothing more is said of it.
    pub growth: Growth,
    /// Those that the present user data is for.
    pub nodes: Nodes,
}

#[derive(Debug)]
struct Recorded {
    diagnosis: Diagnosis,
    /// The path of the NodeConfig key that this fault keeps from nodeadm. Empty for a whole NodeConfig.
    hides: Option<String>,
}

/// The finding just made, unless it is past the limit.
pub struct Added<'a>(Option<&'a mut Recorded>);

impl<'a> Findings<'a> {
    pub fn ignoring(ignored: &'a [String]) -> Self {
        Self { ignored, ..Self::default() }
    }

    pub fn add(
        &mut self,
        rule: &DiagnosticRule,
        site: Site<'_>,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Added<'_> {
        let count = self.counts.entry(rule.name).or_default();
        *count += 1;
        if *count > MOST || self.growth.is_excessive() {
            return Added(None);
        }
        let diagnosis = site.place(Diagnosis::new(rule, message.as_ref(), fix.as_ref()));
        self.entries.push(Recorded { diagnosis, hides: None });
        Added(self.entries.last_mut())
    }

    pub fn add_error(&mut self, rule: &DiagnosticRule, site: Site<'_>, error: &impl Explain) {
        self.add(rule, site, error.to_string(), error.fix());
    }

    /// Whether more findings of `rule` would be dropped, and so are not worth wording.
    pub fn is_full(&self, rule: &DiagnosticRule) -> bool {
        self.counts.get(rule.name).is_some_and(|count| *count >= MOST)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Of those made since there were `len`, regrades the ones that have the effect `from`.
    pub fn regrade_since(&mut self, len: usize, from: &str, severity: Severity, effect: &'static str) {
        let made = self.entries[len..].iter_mut().map(|entry| &mut entry.diagnosis);
        made.filter(|found| found.effect == from).for_each(|found| found.regrade(severity, effect));
    }

    /// Takes back some of those made since there were `len`. They no longer count toward the limit.
    pub fn retract(&mut self, len: usize, is_doubtful: impl Fn(&Diagnosis) -> bool) {
        for Recorded { diagnosis, .. } in self.entries.extract_if(len.., |entry| is_doubtful(&entry.diagnosis)) {
            self.counts.entry(diagnosis.rule).and_modify(|count| *count -= 1);
        }
        self.settle();
    }

    /// In the present node's user data.
    pub fn has_error(&self) -> bool {
        self.entries[self.settled..].iter().any(|entry| entry.diagnosis.finding.is_error())
    }

    /// The required key at `path` is missing. Makes an error of each fault that hid it, and says if there was one.
    pub fn blame_for_missing(&mut self, path: &str) -> bool {
        let mut blamed = false;
        for Recorded { diagnosis, hides } in &mut self.entries[self.settled..] {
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
        self.settled = self.entries.len();
    }

    /// The gravest first, and otherwise in the order in which the node meets them.
    pub fn into_sorted(mut self, file: Site<'_>) -> Vec<Diagnosis> {
        if std::mem::take(&mut self.growth).is_excessive() {
            self.add_error(&UNREADABLE, file, &InputError::GrowsTooMuch);
        }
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
