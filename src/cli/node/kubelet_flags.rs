use prejoin_core::finding::Finding;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{PLAIN, Page};

use super::common::{on_this_machine, show};
use crate::gate::{AddedFlags, add_flags};
use crate::pods::await_plugin;
use crate::system::{ARGUMENTS_VARIABLE, log};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        show(
            self.format,
            on_this_machine(|machine| {
                let added = add_flags(machine, std::env::var(ARGUMENTS_VARIABLE).ok().as_deref());
                match &added {
                    Ok(added) => log::errors_to_console(&added.findings),
                    Err(error) => log::to_console([error]),
                }
                await_plugin(&machine.kernel, &machine.state);
                added
            }),
        )
    }
}

impl Report for AddedFlags {
    fn describe(&self, page: &mut Page) {
        for flag in &self.flags {
            page.line(PLAIN, format_args!("kubelet gets {flag}"));
        }
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}
