use super::output::{BOLD, Cell, DIM, Format, GREEN, PLAIN, Page, RED, Report, cell};
use super::{ConfigArg, ConsentArg, Exit, apply};
use crate::config::OnFailure;
use crate::finding::{Explain, Finding, any_error, count};
use crate::node::gate::{self, GateReport, GateResult, LateHooks};
use crate::node::hooks::{HookReport, HookResult};
use crate::node::{Node, NodeError, log};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    /// Only run the afterKubelet hooks of the config that the gate read
    #[arg(long, conflicts_with_all = ["config", "allow_disruption"])]
    after_kubelet: bool,
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        super::stop_only_between_steps();
        let loudly = |error: NodeError| {
            log::to_console([&error.error()]);
            error.into()
        };
        if self.after_kubelet {
            self.format.show(Node::open().and_then(|node| gate::after_kubelet(&node)).map_err(loudly))
        } else {
            let run = |node| gate::run(&node, self.config.config.as_ref(), self.consent.into());
            self.format.show(Node::open().and_then(run).map_err(loudly))
        }
    }
}

impl Report for GateReport {
    fn describe(&self, page: &mut Page) {
        if let Some(source) = &self.source {
            page.line(DIM, format_args!("Config: {source}")).gap();
        }
        if let Some(applied) = &self.apply {
            apply::describe(applied, page);
        }
        hooks(&self.hooks, page.gap());
        let (style, text) = verdict(self);
        page.line(style.bold(), format_args!("The gate {text}."));
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        match self.result {
            GateResult::Passed => Exit::Done,
            GateResult::Failed | GateResult::Unfinished => Exit::Failed,
            GateResult::InvalidConfig => Exit::Invalid,
            GateResult::NeedsConsent => Exit::NeedsConsent,
        }
    }
}

impl Report for LateHooks {
    fn describe(&self, page: &mut Page) {
        hooks(&self.hooks, page);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(any_error(&self.findings))
    }
}

/// Completes "The gate …".
pub fn verdict(report: &GateReport) -> Cell {
    match (report.result, report.verdict) {
        (GateResult::Passed, _) => cell(GREEN, format_args!("passed in {:.1} s", report.seconds)),
        (GateResult::Unfinished, _) => cell(RED, "has not finished: it is running, or was killed"),
        (GateResult::NeedsConsent, _) => cell(RED, "changed nothing on this serving node"),
        (_, OnFailure::Join) => cell(RED, "failed, and does not hold the join"),
        (_, OnFailure::Block) => {
            cell(RED, "failed under onFailure: block, so only `prejoin release` lets the node join")
        }
    }
}

pub fn hooks(hooks: &[HookReport], page: &mut Page) {
    let row = |hook: &HookReport| {
        let effort = format!("in {:.1} s, {}", hook.seconds, count(hook.attempts, "attempt"));
        let result = match hook.result {
            HookResult::Succeeded => cell(GREEN, format_args!("succeeded {effort}")),
            HookResult::Failed => cell(RED, format_args!("failed {effort}")),
            HookResult::AlreadyDone => cell(DIM, "done in an earlier run"),
            HookResult::Skipped => cell(DIM, "skipped after a failure"),
        };
        vec![cell(PLAIN, &hook.name), cell(DIM, hook.when), result]
    };
    if !hooks.is_empty() {
        page.line(BOLD, "Hooks:").table(&hooks.iter().map(row).collect::<Vec<_>>()).gap();
    }
}
