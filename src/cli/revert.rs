use serde::Serialize;

use super::output::{Failure, Format, GREEN, Page, RED, Report};
use super::{ConsentArg, Exit, apply, plan};
use crate::apply::{Outcome, Restored};
use crate::finding::{Finding, any_error, count};
use crate::node::Node;

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
pub struct Reverted {
    result: Outcome,
    #[serde(flatten)]
    restored: Restored,
}

impl Command {
    pub fn run(&self) -> Exit {
        super::stop_only_between_steps();
        self.format.show(revert(self.consent))
    }
}

pub fn revert(consent: ConsentArg) -> Result<Reverted, Failure> {
    let restored = Node::open()?.revert(consent.into())?;
    let result = match restored.changes.len() + restored.drop_ins.len() {
        _ if any_error(&restored.findings) => Outcome::Partial,
        0 => Outcome::Unchanged,
        _ => Outcome::Changed,
    };
    Ok(Reverted { result, restored })
}

impl Report for Reverted {
    fn describe(&self, page: &mut Page) {
        apply::changes(page, "Put back:", &self.restored.changes);
        plan::drop_ins(page, "networkd drop-ins:", &self.restored.drop_ins);
        apply::changes(page, "Could not be put back:", &self.restored.not_undone);
        match self.result {
            Outcome::Unchanged => page.line(GREEN.bold(), "Nothing to put back."),
            Outcome::Changed => page.line(
                GREEN.bold(),
                format_args!(
                    "Reverted {}.",
                    count(self.restored.changes.len() + self.restored.drop_ins.len(), "setting")
                ),
            ),
            _ => page.line(RED.bold(), "Partial: a later `prejoin revert` will try the rest again."),
        };
    }

    fn findings(&self) -> &[Finding] {
        &self.restored.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.result == Outcome::Partial)
    }
}
