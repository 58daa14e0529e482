use prejoin_core::finding::{Finding, any_error};

use crate::apply::Machine;
use crate::cli::Exit;
use crate::cli::output::{Failure, Format, PLAIN, Page, Report};
use crate::gate::{AddedFlags, add_flags};
use crate::pods::await_plugin;
use crate::system::{ARGUMENTS_VARIABLE, log};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        let added = add_flags(host, std::env::var(ARGUMENTS_VARIABLE).ok().as_deref()).map_err(Failure::from);
        let findings = added.as_ref().map_or_else(Report::findings, Report::findings);
        log::to_console(findings.iter().filter(|finding| finding.is_error()));
        await_plugin(host);
        self.format.show(added)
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

    fn exit(&self) -> Exit {
        Exit::unless(any_error(&self.findings))
    }
}
