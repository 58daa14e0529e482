use std::path::PathBuf;

use serde::Serialize;

use super::output::{Failure, Format, GREEN, PLAIN, Page, Report};
use super::revert::{Reverted, revert};
use super::{ConsentArg, Exit, install};
use crate::finding::Finding;
use crate::node::gate::verdict;
use crate::node::install::{InstallReport, Installation};
use crate::node::{Node, NodeError};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Also put back what the cards had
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

#[derive(Debug, Serialize)]
struct Uninstalled {
    revert: Option<Reverted>,
    #[serde(flatten)]
    report: InstallReport,
    #[serde(skip)]
    was_held: bool,
    #[serde(skip)]
    has_package: bool,
}

impl Command {
    pub fn run(&self) -> Exit {
        super::stop_only_between_steps();
        self.format.show(self.uninstall())
    }

    fn uninstall(&self) -> Result<Uninstalled, Failure> {
        let node = Node::open()?;
        let was_held = self.root.is_none() && verdict::is_held(&node.store);
        if self.revert {
            node.check_revert(self.consent.into())?;
        }
        let mut installation = Installation::at(self.root.as_deref()).map_err(NodeError::from)?;
        installation.remove_units()?;
        let revert = self.revert.then(|| revert(self.consent)).transpose()?;
        // What could not be put back needs the binary for another try.
        if revert.as_ref().is_none_or(|reverted| reverted.exit() == Exit::Done) {
            installation.remove_binary(self.purge)?;
        }
        installation.report.findings.extend(revert.iter().flat_map(Report::findings).cloned());
        Ok(Uninstalled { revert, has_package: installation.has_package(), report: installation.report, was_held })
    }
}

impl Report for Uninstalled {
    fn describe(&self, page: &mut Page) {
        install::files(page, "Removed:", &self.report.files);
        if let Some(reverted) = &self.revert {
            reverted.describe(page);
        }
        if self.exit() == Exit::Done {
            page.line(
                GREEN.bold(),
                if self.report.files.is_empty() { "prejoin was not installed." } else { "Uninstalled." },
            );
        }
        if self.has_package {
            page.line(PLAIN, "The package's own files are left to rpm. Without the gate, they do nothing.");
        }
        if self.was_held {
            page.line(
                PLAIN,
                "The join was held in this boot. To go on: systemctl start --job-mode=ignore-requirements nodeadm-run",
            );
        }
    }

    fn findings(&self) -> &[Finding] {
        &self.report.findings
    }

    fn exit(&self) -> Exit {
        self.revert.as_ref().map_or(Exit::Done, Report::exit)
    }
}
