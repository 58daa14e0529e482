use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use prejoin_core::finding::Finding;
use prejoin_core::model::OnFailure;

use crate::apply::Machine;
use crate::cli::Exit;
use crate::cli::output::{BOLD, Format, GREEN, PLAIN, Page, Report, cell};
use crate::install::{Installed, install};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  prejoin install --now --on-failure block\n  prejoin install --root /mnt/image")]
pub struct Command {
    /// Also prepare the node in this boot, unless that has happened, and (re)start the daemon. Use this in user data
    #[arg(long, conflicts_with = "root")]
    now: bool,
    /// What happens at boot if the config's `onFailure` cannot be read, as when the binary is missing
    /// [default: as installed before, else join]
    #[arg(long, value_name = "POLICY", value_parser = policy())]
    on_failure: Option<OnFailure>,
    /// Install into the image that is mounted here
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    root: Option<PathBuf>,
    #[command(flatten)]
    format: Format,
}

fn policy() -> impl TypedValueParser<Value = OnFailure> {
    PossibleValuesParser::new(["join", "block", "taint"])
        .map(|word| word.parse().expect("each possible value is a policy"))
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        super::stop_only_between_steps();
        self.format.show(install(host, self.root.as_deref().unwrap_or(Path::new("/")), self.on_failure, self.now))
    }
}

impl Report for Installed {
    fn describe(&self, page: &mut Page) {
        files(page, "Written:", &self.files);
        page.put(GREEN.bold(), "Installed.");
        let policy = self.on_failure;
        let effect = if policy == OnFailure::Taint { ", which then keeps the node from joining" } else { "" };
        page.line(
            PLAIN,
            format_args!(
                " prejoin runs at boot, before nodeadm-run. If it cannot run, the policy is: {policy}{effect}."
            ),
        );
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }
}

pub fn files(page: &mut Page, heading: &str, files: &[String]) {
    if !files.is_empty() {
        page.line(BOLD, heading).table(&files.iter().map(|file| vec![cell(PLAIN, file)]).collect::<Vec<_>>()).gap();
    }
}
