use std::path::{Path, PathBuf};

use prejoin_core::finding::Finding;

use super::{ConsentArg, install};
use crate::apply::Machine;
use crate::cli::Exit;
use crate::cli::output::{Format, GREEN, PLAIN, Page, Report};
use crate::install::{Uninstalled, uninstall};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Also restore the settings that the interfaces had before
    #[arg(long, conflicts_with = "root")]
    revert: bool,
    /// Also delete /etc/prejoin, and the record of hooks that run once
    #[arg(long)]
    purge: bool,
    /// Uninstall from the image that is mounted here
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    root: Option<PathBuf>,
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        super::stop_only_between_steps();
        let (root, revert) = (self.root.as_deref().unwrap_or(Path::new("/")), self.revert.then(|| self.consent.get()));
        self.format.show(uninstall(host, root, revert.as_ref(), self.purge))
    }
}

impl Report for Uninstalled {
    fn describe(&self, page: &mut Page) {
        install::files(page, "Removed:", &self.files);
        if let Some(reverted) = &self.revert {
            reverted.describe(page);
        }
        if self.exit() == Exit::Done {
            page.line(GREEN.bold(), if self.files.is_empty() { "prejoin was not installed." } else { "Uninstalled." });
        }
        if self.has_package {
            page.line(PLAIN, "The package's own files are left for rpm to remove. They no longer do anything at boot.");
        }
        if self.was_held {
            page.line(
                PLAIN,
                "The join was held in this boot. To go on: systemctl start --job-mode=ignore-requirements nodeadm-run",
            );
        }
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        self.revert.as_ref().map_or(Exit::Done, Report::exit)
    }
}
