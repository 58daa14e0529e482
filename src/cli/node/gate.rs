use prejoin_core::finding::Finding;
use prejoin_core::model::{GateReport, GateResult, OnFailure};
use prejoin_tools::cli::arguments::ConfigArg;
use prejoin_tools::cli::output::{Exit, Failure, Format, Report};
use prejoin_tools::cli::page::{Cell, DIM, GREEN, Page, RED, cell};
use serde::Serialize;

use super::apply;
use super::common::{ConsentArg, on_this_machine, stop_only_between_steps};
use super::tables::hook_row;
use crate::gate::{self, LateHooks, run_gate};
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

#[derive(Serialize)]
#[serde(transparent)]
struct Gated(GateReport);

impl Command {
    pub fn run(&self) -> Exit {
        stop_only_between_steps();
        if self.after_kubelet {
            self.finish(on_this_machine(gate::run_late_hooks))
        } else {
            self.finish(on_this_machine(|machine| {
                run_gate(machine, self.config.config.as_ref(), &self.consent.get()).map(Gated)
            }))
        }
    }

    /// The join waits for this process, so an output that no one reads must not keep it alive.
    fn finish(&self, ended: Result<impl Report + Send + 'static, Failure>) -> Exit {
        if let Err(failure) = &ended {
            log::errors_to_console(&failure.findings);
        }
        let format = self.format;
        let exit = ended.as_ref().map_or_else(Report::exit, Report::exit);
        log::flush();
        log::unless_stalled(move || format.show(ended)).unwrap_or(exit)
    }
}

impl Report for Gated {
    fn describe(&self, page: &mut Page) {
        if let Some(source) = &self.0.source {
            page.line(DIM, format_args!("Config: {source}")).gap();
        }
        if let Some(applied) = &self.0.apply {
            apply::describe(applied, page);
        }
        page.gap()
            .section("Hooks:", self.0.hooks.iter().map(hook_row));
        let (style, text) = verdict(&self.0);
        page.line(style.bold(), format_args!("The gate {text}."));
    }

    fn findings(&self) -> &[Finding] {
        &self.0.findings
    }

    fn exit(&self) -> Exit {
        match self.0.result {
            GateResult::Passed => Exit::Done,
            GateResult::Failed | GateResult::Unfinished => Exit::Failed,
            GateResult::InvalidConfig => Exit::Invalid,
            GateResult::NeedsConsent => Exit::NeedsConsent,
        }
    }
}

impl Report for LateHooks {
    fn describe(&self, page: &mut Page) {
        page.section("Hooks:", self.hooks.iter().map(hook_row));
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

/// Completes "The gate …".
pub fn verdict(report: &GateReport) -> Cell {
    match (report.result, report.verdict) {
        (GateResult::Passed, _) => cell(GREEN, format_args!("passed in {:.1} s", report.seconds)),
        (GateResult::Unfinished, _) => cell(RED, "has not finished: it is running, or was killed"),
        (GateResult::NeedsConsent, _) => {
            cell(RED, "changed nothing, because kubelet has started already")
        }
        (_, OnFailure::Join) => cell(RED, "failed, but the node may still join"),
        (_, OnFailure::Taint) => cell(
            RED,
            format_args!("failed, so a new Node gets the taint {TAINT}"),
        ),
        (_, OnFailure::Block) => cell(
            RED,
            format_args!(
                "failed under onFailure: {}, so only `prejoin release` lets the node join",
                report.on_failure
            ),
        ),
    }
}
