use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use prejoin_core::finding::Finding;
use prejoin_core::model::OnFailure;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{GREEN, PLAIN, Page, cell};

use super::common::{ConsentArg, show, stop_only_between_steps};
use crate::install::{Installed, Uninstalled, install, uninstall};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin install --now --on-failure block\n  prejoin install --root /mnt/image"
)]
pub struct Install {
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

impl Install {
    pub fn run(&self) -> Exit {
        stop_only_between_steps();
        show(
            self.format,
            install(
                self.root.as_deref().unwrap_or(Path::new("/")),
                self.on_failure,
                self.now,
            ),
        )
    }
}

impl Report for Installed {
    fn describe(&self, page: &mut Page) {
        page.section(
            "Written:",
            self.files.iter().map(|file| vec![cell(PLAIN, file)]),
        );
        page.put(GREEN.bold(), "Installed.");
        let policy = self.on_failure;
        let effect = if policy == OnFailure::Taint {
            ", which then keeps the node from joining"
        } else {
            ""
        };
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
}

#[derive(Debug, clap::Args)]
pub struct Uninstall {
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

impl Uninstall {
    pub fn run(&self) -> Exit {
        stop_only_between_steps();
        let root = self.root.as_deref().unwrap_or(Path::new("/"));
        let revert = if self.revert {
            Some(self.consent.get())
        } else {
            None
        };
        show(self.format, uninstall(root, revert.as_ref(), self.purge))
    }
}

impl Report for Uninstalled {
    fn describe(&self, page: &mut Page) {
        page.section(
            "Removed:",
            self.files.iter().map(|file| vec![cell(PLAIN, file)]),
        );
        if let Some(reverted) = &self.revert {
            reverted.describe(page);
        }
        if self.exit() == Exit::Done {
            page.line(
                GREEN.bold(),
                if self.files.is_empty() {
                    "prejoin was not installed."
                } else {
                    "Uninstalled."
                },
            );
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
