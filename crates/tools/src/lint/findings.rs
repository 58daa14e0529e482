//! Collects what the rules find in one file.

use std::collections::{BTreeMap, BTreeSet};

use super::rules::{NO_JOIN, UNREADABLE};
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Explain, Severity};
use prejoin_core::source::InputError;
use prejoin_core::text::{Growth, Site};

/// For each rule and severity, so that warnings cannot crowd out an error. It bounds the work that a hostile file can
/// cause.
pub const MOST: usize = 100;

type Counts = BTreeMap<(&'static str, Severity), usize>;

#[derive(Debug, Default)]
pub struct Findings {
    ignored: Vec<String>,
    entries: Vec<Recorded>,
    counts: Counts,
    /// How many of the entries are about earlier nodes' user data.
    settled: usize,
    /// Once it is excessive the file is no longer read in full, so nothing more is said of it.
    pub growth: Growth,
}

#[derive(Debug)]
pub struct Recorded {
    pub diagnosis: Diagnosis,
    /// The name of the user's own that it is about, such as a key.
    pub subject: Option<String>,
    counted_as: Severity,
    /// The path of the NodeConfig key that this fault keeps from nodeadm. Empty for a whole NodeConfig.
    hides: Option<String>,
}

/// The finding just made. It is recorded when this is dropped, since only then is its severity known.
pub struct Added<'a> {
    entry: Option<Recorded>,
    site: Site<'a>,
    entries: &'a mut Vec<Recorded>,
    counts: &'a mut Counts,
}

impl Findings {
    pub fn ignoring(ignored: &[String]) -> Self {
        Self {
            ignored: ignored.to_vec(),
            ..Self::default()
        }
    }

    pub fn add<'s>(
        &'s mut self,
        rule: &DiagnosticRule,
        site: Site<'s>,
        message: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Added<'s> {
        let diagnosis = Diagnosis::new(rule, message.as_ref(), fix.as_ref());
        let entry = Recorded {
            diagnosis,
            subject: None,
            counted_as: rule.severity,
            hides: None,
        };
        let entry = if self.growth.is_excessive() {
            None
        } else {
            Some(entry)
        };
        Added {
            entry,
            site,
            entries: &mut self.entries,
            counts: &mut self.counts,
        }
    }

    pub fn add_error(&mut self, rule: &DiagnosticRule, site: Site<'_>, error: &impl Explain) {
        self.add(rule, site, error.to_string(), error.fix());
    }

    /// Whether more findings of `rule` would be dropped, and so are not worth wording.
    pub fn is_full(&self, rule: &DiagnosticRule) -> bool {
        self.counts
            .get(&(rule.name, rule.severity))
            .is_some_and(|count| *count >= MOST)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Of those made since there were `len`, regrades some.
    pub fn regrade_since(
        &mut self,
        len: usize,
        is_meant: impl Fn(&Diagnosis) -> bool,
        severity: Severity,
        effect: &'static str,
    ) {
        for Recorded {
            diagnosis,
            counted_as,
            ..
        } in &mut self.entries[len..]
        {
            if is_meant(diagnosis) {
                diagnosis.regrade(severity, effect);
                self.counts
                    .entry((diagnosis.rule, *counted_as))
                    .and_modify(|count| *count -= 1);
                *self.counts.entry((diagnosis.rule, severity)).or_default() += 1;
                *counted_as = severity;
            }
        }
    }

    /// Takes back some of those made since there were `len`, and gives them. They no longer count toward the limit.
    pub fn retract(
        &mut self,
        len: usize,
        is_doubtful: impl Fn(&Recorded) -> bool,
    ) -> Vec<Diagnosis> {
        let mut retracted = Vec::new();
        for entry in self.entries.extract_if(len.., |entry| is_doubtful(entry)) {
            self.counts
                .entry((entry.diagnosis.rule, entry.counted_as))
                .and_modify(|count| *count -= 1);
            retracted.push(entry.diagnosis);
        }
        self.settle();
        retracted
    }

    /// In the present node's user data.
    pub fn has_error(&self) -> bool {
        self.entries[self.settled..]
            .iter()
            .any(|entry| entry.diagnosis.finding.is_error())
    }

    /// The required key at `path` is missing. Makes an error of each fault that hid it, and says if there was one.
    pub fn blame_for_missing(&mut self, path: &str) -> bool {
        let mut blamed = false;
        for Recorded {
            diagnosis, hides, ..
        } in &mut self.entries[self.settled..]
        {
            // An ignored finding must not take the error with it.
            if hides
                .as_ref()
                .is_some_and(|hidden| path.starts_with(hidden))
                && !is_among(&self.ignored, diagnosis)
            {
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
        let mut kept: Vec<_> = self
            .entries
            .into_iter()
            .map(|entry| entry.diagnosis)
            .collect();
        kept.retain(|diagnosis| !is_among(&self.ignored, diagnosis));
        kept.sort_by_key(|diagnosis| diagnosis.finding.severity);
        let mut seen = BTreeSet::new();
        kept.retain(|Diagnosis { rule, finding, .. }| {
            seen.insert((
                *rule,
                finding.file.clone(),
                finding.mark,
                finding.message.clone(),
            ))
        });
        kept
    }
}

impl Added<'_> {
    pub fn about(mut self, name: &str) -> Self {
        if let Some(entry) = &mut self.entry {
            entry.subject = Some(name.to_owned());
        }
        self
    }

    /// See [`Findings::blame_for_missing`].
    pub fn hiding(mut self, path: &str) {
        if let Some(entry) = &mut self.entry {
            entry.hides = Some(path.to_owned());
        }
    }

    pub fn hiding_a_node_config(self) {
        self.hiding("");
    }

    pub fn into_error(self, effect: &'static str) {
        self.regrade(Severity::Error, effect);
    }

    pub fn into_warning(self, effect: &'static str) {
        self.regrade(Severity::Warning, effect);
    }

    pub fn into_note(self, effect: &'static str) {
        self.regrade(Severity::Note, effect);
    }

    pub fn regrade(mut self, severity: Severity, effect: &'static str) {
        if let Some(entry) = &mut self.entry {
            entry.diagnosis.regrade(severity, effect);
        }
    }
}

impl Drop for Added<'_> {
    fn drop(&mut self) {
        let Some(Recorded {
            diagnosis,
            subject,
            hides,
            ..
        }) = self.entry.take()
        else {
            return;
        };
        let counted_as = diagnosis.finding.severity;
        let count = self.counts.entry((diagnosis.rule, counted_as)).or_default();
        if *count < MOST {
            *count += 1;
            self.entries.push(Recorded {
                diagnosis: self.site.place(diagnosis),
                subject,
                counted_as,
                hides,
            });
        }
    }
}

fn is_among(rules: &[String], diagnosis: &Diagnosis) -> bool {
    rules.iter().any(|rule| rule == diagnosis.rule)
}
