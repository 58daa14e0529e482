//! Runs `prejoin explain` as a child. It reads logs and user data by heuristics, so a crash or a hang in it must cost
//! no more than its answer.

use std::process::Command;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::Finding;
use serde::Deserialize;

use super::process;

/// Past the time that it is given to read, for it to weigh what it has.
const TIME_TO_ANSWER: Duration = Duration::from_secs(5);

/// As much of its JSON as the gate and the daemon need.
#[derive(Deserialize)]
pub struct Answer {
    verdict: Health,
    findings: Vec<Cause>,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Health {
    Healthy,
    Failed,
    Unknown,
}

#[derive(Deserialize)]
struct Cause {
    #[serde(flatten)]
    finding: Finding,
    evidence: Vec<LogLine>,
}

#[derive(Deserialize)]
struct LogLine {
    text: String,
}

impl Answer {
    /// `None` if it crashes or hangs.
    pub fn ask(allowed: Duration) -> Option<Self> {
        let mut command = Command::new("/proc/self/exe");
        command.args([
            "explain",
            "--json",
            "--timeout",
            &format!("{}s", allowed.as_secs()),
        ]);
        let deadline = Deadline::after(allowed + TIME_TO_ANSWER);
        let mut json = Vec::new();
        // It exits 1 for any node that is not healthy.
        let ended = process::capture(command, &mut json, deadline, &mut |line| {
            tracing::debug!("explain: {line}")
        });
        let answer = serde_json::from_slice(&json).ok();
        if let (None, Err(cause)) = (&answer, ended) {
            tracing::warn!("`prejoin explain` {cause}");
        }
        answer
    }

    pub fn is_healthy(&self) -> bool {
        self.verdict == Health::Healthy
    }

    /// Why the node failed, with its evidence, for the console. The message starts with `lead`.
    pub fn first_cause(self, lead: &str) -> Option<Finding> {
        if self.verdict != Health::Failed {
            return None;
        }
        let Cause { finding, evidence } = self.findings.into_iter().next()?;
        let message = format!("{lead}{}", finding.message);
        let output = evidence.into_iter().map(|line| line.text).collect();
        Some(Finding {
            message,
            output,
            file: None,
            mark: None,
            ..finding
        })
    }
}
