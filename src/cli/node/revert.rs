use prejoin_core::finding::{Finding, count};
use prejoin_core::model::Outcome;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{GREEN, Page, RED};

use super::common::{ConsentArg, on_this_machine, show, stop_only_between_steps};
use super::tables::{change_rows, drop_in_row};
use crate::apply::{Restored, revert};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        stop_only_between_steps();
        show(
            self.format,
            on_this_machine(|machine| revert(machine, &self.consent.get())),
        )
    }
}

impl Report for Restored {
    fn describe(&self, page: &mut Page) {
        page.section("Put back:", change_rows(&self.changes));
        page.section("networkd drop-ins:", self.drop_ins.iter().map(drop_in_row));
        page.section("Changed along with those:", change_rows(&self.side_effects));
        page.section("Could not be put back:", change_rows(&self.not_undone));
        match self.result {
            Outcome::Unchanged => page.line(GREEN.bold(), "Nothing to put back."),
            Outcome::Changed => page.line(
                GREEN.bold(),
                format_args!(
                    "Reverted {}.",
                    count(self.changes.len() + self.drop_ins.len(), "setting")
                ),
            ),
            _ => page.line(
                RED.bold(),
                "Partial: a later `prejoin revert` will try the rest again.",
            ),
        };
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.result == Outcome::Partial)
    }
}
