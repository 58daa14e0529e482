use prejoin_core::finding::{Finding, any_error, count};
use prejoin_core::model::{GateReport, GateResult, HookReport, HookResult, OnFailure};

use super::{ConsentArg, apply};
use crate::apply::{Machine, NodeError};
use crate::cli::output::{BOLD, Cell, DIM, Failure, Format, GREEN, PLAIN, Page, RED, Report, cell, flush_log};
use crate::cli::{ConfigArg, Exit};
use crate::gate::{self, LateHooks};
use crate::system::{TAINT, log};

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
    pub fn run(&self, host: &Machine) -> Exit {
        super::stop_only_between_steps();
        if self.after_kubelet {
            self.show(gate::after_kubelet(host))
        } else {
            self.show(gate::run(host, self.config.config.as_ref(), &self.consent.get()))
        }
    }

    /// The join waits for this process, so an output that no one reads must not keep it alive.
    fn show(&self, ended: Result<impl Report + Send + 'static, NodeError>) -> Exit {
        let ended = ended.inspect_err(|error| log::to_console([&*error.finding])).map_err(Failure::from);
        let (format, exit) = (self.format, ended.as_ref().map_or_else(Report::exit, Report::exit));
        flush_log();
        log::unless_stalled(move || format.show(ended)).unwrap_or(exit)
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
        (GateResult::NeedsConsent, _) => cell(RED, "changed nothing, because kubelet has started already"),
        (_, OnFailure::Join) => cell(RED, "failed, but the node may still join"),
        (_, OnFailure::Taint) => cell(RED, format_args!("failed, so a new Node gets the taint {TAINT}")),
        (_, OnFailure::Block) => cell(
            RED,
            format_args!("failed under onFailure: {}, so only `prejoin release` lets the node join", report.on_failure),
        ),
    }
}

pub fn hooks(hooks: &[HookReport], page: &mut Page) {
    let row = |hook: &HookReport| {
        let effort = format!("in {:.1} s, {}", hook.seconds, count(hook.attempts, "attempt"));
        let when = hook.link.as_ref().map_or(hook.when.to_string(), |link| format!("on {link}"));
        let result = match hook.result {
            HookResult::Succeeded => cell(GREEN, format_args!("succeeded {effort}")),
            HookResult::Failed => cell(RED, format_args!("failed {effort}")),
            HookResult::AlreadyDone => cell(DIM, "done in an earlier run"),
            HookResult::Skipped => cell(DIM, "skipped after a failure"),
        };
        vec![cell(PLAIN, &hook.name), cell(DIM, when), result]
    };
    if !hooks.is_empty() {
        page.line(BOLD, "Hooks:").table(&hooks.iter().map(row).collect::<Vec<_>>()).gap();
    }
}
