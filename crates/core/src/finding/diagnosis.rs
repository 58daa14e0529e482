//! A finding of `lint` or `explain`, with the rule and the evidence behind it.

use std::ops::Range;

use serde::Serialize;

use super::{Finding, Mark, Severity, printable};

/// One kind of fault. Its name is stable: programs match on it, and `--ignore` takes it.
#[derive(Debug, PartialEq, Eq)]
pub struct DiagnosticRule {
    pub name: &'static str,
    /// The usual one. The manual says where a rule departs from it.
    pub severity: Severity,
    /// What the fault does to the node.
    pub effect: &'static str,
}

/// A finding, the rule behind it, and the lines that show it. All of its text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnosis {
    pub rule: &'static str,
    #[serde(flatten)]
    pub finding: Finding,
    pub effect: &'static str,
    pub evidence: Vec<Excerpt>,
}

/// A line of user data or of a log, less whatever could be a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Excerpt {
    pub file: String,
    pub line: usize,
    pub text: String,
    /// The characters of `text` to point at.
    #[serde(skip)]
    pub focus: Range<usize>,
}

impl Diagnosis {
    pub fn new(rule: &DiagnosticRule, message: &str, fix: &str) -> Self {
        let finding = Finding::new(rule.severity, printable(message), printable(fix));
        Self {
            rule: rule.name,
            finding,
            effect: rule.effect,
            evidence: Vec::new(),
        }
    }

    pub fn at(self, file: &str, mark: Option<Mark>) -> Self {
        Self {
            finding: self.finding.at(&printable(file), mark),
            ..self
        }
    }

    /// For a fault that is more or less grave on this node than is usual for its rule.
    pub fn regrade(&mut self, severity: Severity, effect: &'static str) {
        self.finding.severity = severity;
        self.effect = effect;
    }
}
