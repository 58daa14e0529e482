use std::path::PathBuf;
use std::time::Duration;

use prejoin_core::config::Span;
use prejoin_tools::explain::{self, Explained, Explanation, Role, Stage, StageState, State, Verdict};

use super::output::{DIM, Exit, Format, GREEN, PLAIN, Page, RED, Report, YELLOW, cell};
use super::{diagnosis, node};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// One node's saved logs, console output or EKS log bundle (a tarball or a directory); - for standard input
    #[arg(value_name = "FILE", required = cfg!(not(target_os = "linux")))]
    files: Vec<PathBuf>,
    /// How long to read this node's journal for (the gate and the daemon give this)
    #[arg(long, hide = true, default_value = "60s", value_parser = Span::parse_argument)]
    timeout: Duration,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.format.show_report(&match &self.files[..] {
            #[cfg(target_os = "linux")]
            [] => node::explain_this_node(self.timeout),
            files => explain::saved_logs(files),
        })
    }
}

impl Report for Explanation {
    fn describe(&self, page: &mut Page) {
        match (self.verdict, self.stopped_at) {
            (_, Some(Stage::Registered)) => {
                page.line(RED.bold(), "failed: the node is not registered with its cluster, or cannot reach it")
            }
            (_, Some(Stage::Ready)) => page.line(RED.bold(), "failed: Kubernetes does not see the node as Ready"),
            (_, Some(stage)) => page.line(RED.bold(), format_args!("failed: the boot stopped at {stage}")),
            (Verdict::Healthy, None) => page.line(GREEN.bold(), "healthy: the node registered"),
            (_, None) => page.line(YELLOW.bold(), "unknown: these logs prove neither a join nor a failure"),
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
            let pointer = (self.stopped_at == Some(stage)).then(|| cell(RED, "<- stopped here"));
            [cell(PLAIN, stage), cell(style, word)].into_iter().chain(pointer).collect()
        });
        page.gap().table(rows);

        let (causes, rest) = self.findings.split_at(self.findings.partition_point(|found| found.role == Role::Cause));
        causes.iter().for_each(|cause| diagnosis::describe(&cause.diagnosis, page));
        page.gap();
        for Explained { diagnosis, role } in rest {
            let label = if *role == Role::Harmless { "harmless" } else { "consequence" };
            page.put(DIM, format_args!("{label}[{}]: ", diagnosis.rule)).line(PLAIN, &diagnosis.finding.message);
        }
        if self.verdict == Verdict::Unknown && causes.is_empty() {
            page.gap().line(PLAIN, "To tell, give kubelet's log from `journalctl -b`, or `kubectl describe node`.");
        }
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.verdict != Verdict::Healthy)
    }
}
