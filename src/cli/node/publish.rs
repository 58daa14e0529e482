use prejoin_core::finding::Finding;

use crate::apply::Machine;
use crate::cli::Exit;
use crate::cli::output::{Format, GREEN, PLAIN, Page, RED, Report, cell};
use crate::publish::{CONDITION, NodeChange, Published, follow, publish};
use crate::system::log;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Keep running, and send each change of the daemon's report (prejoin-publish.service runs this)
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        if self.follow {
            Exit::unless(follow(host).inspect_err(|error| log::finding(&error.finding)).is_err())
        } else {
            self.format.show(publish(host))
        }
    }
}

impl Report for Published {
    fn describe(&self, page: &mut Page) {
        let state = if self.result == NodeChange::Changed { "has been brought" } else { "was already" };
        page.line(GREEN.bold(), format_args!("The Node {} {state} up to date:", self.node));
        let condition = self.readiness.reason.map_or(cell(GREEN, "True"), |reason| {
            cell(RED, format_args!("False, {reason}: {}", self.readiness.message))
        });
        let labels = self.labels.iter().map(|(key, value)| vec![cell(PLAIN, key), cell(PLAIN, value)]);
        page.table(&labels.chain([vec![cell(PLAIN, CONDITION), condition]]).collect::<Vec<_>>());
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }
}
