//! Says from a node's logs why it did not join. Logs stream through: only a few lines for each rule are kept.
//!
//! ```text
//! bundle → reader → entry, snapshot → scan (chain: how far the boot got; causes: what was seen) → boot → judge
//! ```

mod boot;
mod bundle;
mod causes;
mod chain;
mod entry;
mod judge;
mod live;
mod reader;
mod scan;
mod snapshot;
#[cfg(test)]
mod tests;
mod time;

use std::path::PathBuf;

use serde::Serialize;

use self::boot::Boot;
use self::bundle::SavedLogs;
pub use self::chain::{Stage, State};
pub use self::live::{GateEvidence, LiveEvidence};
pub use self::reader::Log;
use prejoin_core::finding::{Diagnosis, DiagnosticRule};
use prejoin_core::finding::{Finding, Severity};

const UNREADABLE: DiagnosticRule =
    DiagnosticRule { name: "unreadable", severity: Severity::Error, effect: "evidence may be missing" };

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

/// Explains the last boot in one node's saved logs or bundle. `-` is standard input.
pub fn saved_logs(paths: &[PathBuf]) -> Explanation {
    let mut saved = SavedLogs::default();
    paths.iter().for_each(|path| saved.add(path));
    let mut explanation = judge::judge(&Boot::last_of(saved.boots));
    saved.unread.iter().for_each(|error| explanation.lacks(error));
    explanation
}

impl Explanation {
    /// Why the node failed, with its evidence, for the console. `lead` is one of the constants above.
    pub fn first_cause(&self, lead: &str) -> Option<Finding> {
        let Diagnosis { finding, evidence, .. } =
            &self.findings.first().filter(|_| self.verdict == Verdict::Failed)?.diagnosis;
        let output = evidence.iter().map(|excerpt| excerpt.text.clone()).collect();
        Some(Finding {
            message: format!("{lead}{}", finding.message),
            output,
            file: None,
            mark: None,
            ..finding.clone()
        })
    }

    /// With a source unread, there may be evidence against the node that was not seen.
    fn lacks(&mut self, error: &Finding) {
        let diagnosis = Diagnosis::new(&UNREADABLE, &error.message, &error.fix);
        let place = self.findings.partition_point(|found| found.diagnosis.finding.is_error());
        self.findings.insert(place, Explained { diagnosis, role: Role::Cause });
        if self.verdict == Verdict::Healthy {
            self.verdict = Verdict::Unknown;
        }
    }
}
