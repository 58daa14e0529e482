use prejoin_core::finding::{Finding, count};
use prejoin_core::model::Outcome;

use super::{ConsentArg, apply, plan};
use crate::apply::{Machine, Restored, tune};
use crate::cli::Exit;
use crate::cli::output::{Format, GREEN, Page, RED, Report};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        super::stop_only_between_steps();
        self.format.show(tune::revert(host, &self.consent.get()))
    }
}

impl Report for Restored {
    fn describe(&self, page: &mut Page) {
        apply::changes(page, "Put back:", &self.changes);
        plan::drop_ins(page, "networkd drop-ins:", &self.drop_ins);
        apply::changes(page, "Changed along with those:", &self.side_effects);
        apply::changes(page, "Could not be put back:", &self.not_undone);
        match self.result {
            Outcome::Unchanged => page.line(GREEN.bold(), "Nothing to put back."),
            Outcome::Changed => page.line(
                GREEN.bold(),
                format_args!("Reverted {}.", count(self.changes.len() + self.drop_ins.len(), "setting")),
            ),
            _ => page.line(RED.bold(), "Partial: a later `prejoin revert` will try the rest again."),
        };
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.result == Outcome::Partial)
    }
}
