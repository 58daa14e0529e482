//! The answer of `explain`. Its JSON is part of the interface.

use serde::Serialize;

use super::chain::{Stage, State};
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Finding, Severity};

pub const UNREADABLE: DiagnosticRule = DiagnosticRule {
    name: "unreadable",
    severity: Severity::Error,
    effect: "evidence may be missing",
};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub verdict: Verdict,
    pub chain: Vec<StageState>,
    pub stopped_at: Option<Stage>,
    /// The first cause first.
    pub findings: Vec<Explained>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// There is evidence that the node registered, and none against it.
    Healthy,
    Failed,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct StageState {
    pub stage: Stage,
    pub state: State,
}

#[derive(Clone, Debug, Serialize)]
pub struct Explained {
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Cause,
    /// It follows from another finding, and goes with it.
    Consequence,
    /// It looks alarming, and healthy nodes log it too.
    Harmless,
}

impl Explanation {
    /// With a source unread, there may be evidence against the node that was not seen.
    pub(super) fn add_unread(&mut self, errors: &[Finding]) {
        for error in errors {
            let diagnosis = Diagnosis::new(&UNREADABLE, &error.message, &error.fix);
            let place = self
                .findings
                .partition_point(|found| found.diagnosis.finding.is_error());
            self.findings.insert(
                place,
                Explained {
                    diagnosis,
                    role: Role::Cause,
                },
            );
            if self.verdict == Verdict::Healthy {
                self.verdict = Verdict::Unknown;
            }
        }
    }
}
