use prejoin_core::finding::{Finding, any_error, count};
use prejoin_core::model::{Applied, Change, Outcome};
use serde::Serialize;

use super::{ConsentArg, plan, xdp};
use crate::apply::{Machine, tune};
use crate::cli::output::{BOLD, DIM, Failure, Format, GREEN, Page, RED, Report, cell};
use crate::cli::{ConfigArg, Exit};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin apply -c config.yaml\n  prejoin apply -c imds://user-data --json | jq -r .result"
)]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    /// After a success, also write the config to /etc/prejoin/config.yaml, for later boots
    #[arg(long)]
    save: bool,
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
struct ApplyReport {
    source: Option<String>,
    #[serde(flatten)]
    applied: Applied,
    #[serde(skip)]
    exit: Exit,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        let refused =
            |Failure { findings, exit }| ApplyReport { source: None, applied: Applied::refused(findings), exit };
        self.format.show_report(&self.apply(host).unwrap_or_else(refused))
    }

    fn apply(&self, host: &Machine) -> Result<ApplyReport, Failure> {
        let loaded = self.config.load()?;
        super::stop_only_between_steps();
        let applied = tune::apply_by_hand(host, &loaded, &self.consent.get(), self.save)?;
        Ok(ApplyReport { source: Some(loaded.source), exit: Exit::unless(any_error(&applied.findings)), applied })
    }
}

impl Report for ApplyReport {
    fn describe(&self, page: &mut Page) {
        if let Some(source) = &self.source {
            page.line(DIM, format_args!("Config: {source}"));
            page.gap();
        }
        describe(&self.applied, page);
    }

    fn findings(&self) -> &[Finding] {
        &self.applied.findings
    }

    fn exit(&self) -> Exit {
        self.exit
    }
}

pub fn describe(applied: &Applied, page: &mut Page) {
    changes(page, "Set and read back:", &applied.changes);
    plan::drop_ins(page, "networkd drop-ins:", &applied.drop_ins);
    changes(page, "Changed along with those:", &applied.side_effects);
    changes(page, "Put back:", &applied.undone);
    changes(page, "Could not be put back:", &applied.not_undone);
    if applied.xdp.iter().any(|link| applied.succeeded() || !link.observations.is_empty()) {
        xdp::summarize(&applied.xdp, page.line(BOLD, "XDP:"));
        page.gap();
    }
    match applied.result {
        Outcome::Unchanged => page.line(GREEN.bold(), "Unchanged."),
        Outcome::Changed => page.line(
            GREEN.bold(),
            format_args!("Changed {}.", count(applied.changes.len() + applied.drop_ins.len(), "setting")),
        ),
        Outcome::Refused => page.line(RED.bold(), "Refused: nothing was changed."),
        Outcome::RolledBack => page.line(RED.bold(), "Rolled back: the interfaces are as they were."),
        Outcome::Partial => page.line(RED.bold(), "Partial: some changes remain. `prejoin revert` takes them back."),
    };
}

pub fn changes(page: &mut Page, heading: &str, changes: &[Change]) {
    if !changes.is_empty() {
        let row = |change: &Change| {
            let mut row = plan::change_row(cell(BOLD, &change.link), change);
            row.pop();
            row
        };
        page.line(BOLD, heading).table(&changes.iter().map(row).collect::<Vec<_>>()).gap();
    }
}
