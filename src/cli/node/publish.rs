use prejoin_core::finding::Finding;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{GREEN, PLAIN, Page, RED, cell};

use super::common::{on_this_machine, show};
use super::services::logged;
use crate::publish::{CONDITION, NodeChange, Published, follow};
use crate::state::State;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Keep running, and send each change of the daemon's report (prejoin-publish.service runs this)
    #[arg(long, conflicts_with = "json")]
    follow: bool,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        if self.follow {
            logged(follow(&State::default()))
        } else {
            show(self.format, on_this_machine(crate::publish::publish))
        }
    }
}

impl Report for Published {
    fn describe(&self, page: &mut Page) {
        let state = if self.result == NodeChange::Changed {
            "has been brought"
        } else {
            "was already"
        };
        page.line(
            GREEN.bold(),
            format_args!("The Node {} {state} up to date:", self.node),
        );
        let condition = self.readiness.reason.map_or(cell(GREEN, "True"), |reason| {
            cell(
                RED,
                format_args!("False, {reason}: {}", self.readiness.message),
            )
        });
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| vec![cell(PLAIN, key), cell(PLAIN, value)]);
        page.table(labels.chain([vec![cell(PLAIN, CONDITION), condition]]));
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}
