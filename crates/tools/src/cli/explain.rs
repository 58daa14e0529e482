use std::path::PathBuf;
use std::time::Duration;

use crate::explain::{self, Explained, Explanation, Role, Stage, StageState, State, Verdict};
use prejoin_core::config::Span;

use super::diagnosis;
use super::output::{Exit, Format, Report};
use super::page::{DIM, GREEN, PLAIN, Page, RED, YELLOW, cell};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// One node's saved logs, console output or EKS log bundle (a tarball or a directory); - for standard input
    #[arg(value_name = "FILE", required = cfg!(not(target_os = "linux")))]
    pub files: Vec<PathBuf>,
    /// How long to read this node's journal for (the gate and the daemon give this)
    #[arg(long, hide = true, default_value = "60s", value_parser = Span::parse_argument)]
    pub timeout: Duration,
    #[command(flatten)]
    pub format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.format.show_report(&explain::saved_logs(&self.files))
    }
}

impl Report for Explanation {
    fn describe(&self, page: &mut Page) {
        match (self.verdict, self.stopped_at) {
            (_, Some(Stage::Registered)) => page.line(
                RED.bold(),
                "failed: the node is not registered with its cluster, or cannot reach it",
            ),
            (_, Some(Stage::Ready)) => page.line(
                RED.bold(),
                "failed: Kubernetes does not see the node as Ready",
            ),
            (_, Some(stage)) => page.line(
                RED.bold(),
                format_args!("failed: the boot stopped at {stage}"),
            ),
            (Verdict::Failed, None) => {
                page.line(RED.bold(), "failed: these logs do not show at which stage")
            }
            (Verdict::Healthy, None) => page.line(GREEN.bold(), "healthy: the node registered"),
            (_, None) => page.line(
                YELLOW.bold(),
                "unknown: these logs prove neither a join nor a failure",
            ),
        };
        let rows = self.chain.iter().map(|&StageState { stage, state }| {
            let (style, word) = match state {
                State::NotSeen => (DIM, "not seen"),
                State::Running => (YELLOW, "running"),
                State::Done if stage == Stage::Kubelet => (GREEN, "started"),
                State::Done => (GREEN, "done"),
                State::Failed => (RED, "failed"),
                State::Skipped => (YELLOW, "skipped"),
            };
            let mut row = vec![cell(PLAIN, stage), cell(style, word)];
            if self.stopped_at == Some(stage) {
                row.push(cell(RED, "<- stopped here"));
            }
            row
        });
        page.gap().table(rows);

        let (causes, rest) = self.findings.split_at(
            self.findings
                .partition_point(|found| found.role == Role::Cause),
        );
        for cause in causes {
            diagnosis::describe(&cause.diagnosis, page);
        }
        page.gap();
        for Explained { diagnosis, role } in rest {
            let label = if *role == Role::Harmless {
                "harmless"
            } else {
                "consequence"
            };
            page.put(DIM, format_args!("{label}[{}]: ", diagnosis.rule))
                .line(PLAIN, &diagnosis.finding.message);
        }
        if self.verdict == Verdict::Unknown
            && !causes
                .iter()
                .any(|cause| cause.diagnosis.finding.is_error())
        {
            page.gap().line(
                PLAIN,
                "To tell, give kubelet's log from `journalctl -b`, or `kubectl describe node`.",
            );
        }
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.verdict != Verdict::Healthy)
    }
}
