use prejoin_core::finding::{Finding, any_error, count};
use prejoin_core::model::{Applied, Outcome};
use prejoin_tools::cli::arguments::ConfigArg;
use prejoin_tools::cli::output::{Exit, Failure, Format, Report};
use prejoin_tools::cli::page::{BOLD, DIM, GREEN, Page, RED};
use serde::Serialize;

use super::common::{ConsentArg, show, stop_only_between_steps};
use super::tables::{change_rows, drop_in_row};
use super::xdp;
use crate::apply::{Machine, apply_by_hand};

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
    pub fn run(&self) -> Exit {
        let report = match self.apply() {
            Ok(report) => report,
            Err(Failure { findings, exit }) => ApplyReport {
                source: None,
                applied: Applied::refused(findings),
                exit,
            },
        };
        show(self.format, Ok::<_, Failure>(report))
    }

    fn apply(&self) -> Result<ApplyReport, Failure> {
        let loaded = self.config.load()?;
        stop_only_between_steps();
        let applied = apply_by_hand(&Machine::open()?, &loaded, &self.consent.get(), self.save)?;
        Ok(ApplyReport {
            source: Some(loaded.source),
            exit: Exit::unless(any_error(&applied.findings)),
            applied,
        })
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
    page.section("Set and read back:", change_rows(&applied.changes));
    page.section(
        "networkd drop-ins:",
        applied.drop_ins.iter().map(drop_in_row),
    );
    page.section(
        "Changed along with those:",
        change_rows(&applied.side_effects),
    );
    page.section("Put back:", change_rows(&applied.undone));
    page.section("Could not be put back:", change_rows(&applied.not_undone));
    if applied
        .xdp
        .iter()
        .any(|link| applied.succeeded() || !link.observations.is_empty())
    {
        xdp::summarize(&applied.xdp, page.line(BOLD, "XDP:"));
        page.gap();
    }
    match applied.result {
        Outcome::Unchanged => page.line(GREEN.bold(), "Unchanged."),
        Outcome::Changed => page.line(
            GREEN.bold(),
            format_args!(
                "Changed {}.",
                count(applied.changes.len() + applied.drop_ins.len(), "setting")
            ),
        ),
        Outcome::Refused => page.line(RED.bold(), "Refused: nothing was changed."),
        Outcome::RolledBack => {
            page.line(RED.bold(), "Rolled back: the interfaces are as they were.")
        }
        Outcome::Partial => page.line(
            RED.bold(),
            "Partial: some changes remain. `prejoin revert` takes them back.",
        ),
    };
}
