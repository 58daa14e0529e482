use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::launch::edit::{Binary, Edit};
use crate::launch::generate::{
    Checksum, Installer, Payload, Tool, Url, checksums_for, mentions_installer,
};
use crate::launch::to_do::left_to_do;
use crate::lint::{self, Linted, Options};
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::source::{Loaded, Source};

use super::arguments::ConfigArg;
use super::output::{Exit, Failure, Format, Report, complain, print};
use super::page::{BOLD, PLAIN, Page};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin user-data -c config.yaml --into nodeclass.yaml \\\n    \
                        --binary 's3://my-bucket/prejoin-{arch}' --sha256 dist/SHA256SUMS\n  \
                        prejoin user-data -c config.yaml --for terraform --baked"
)]
pub struct Command {
    /// The config: a path, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Source,
    /// Edit this EC2NodeClass, eksctl config or MIME document in place, and lint it. With only -c, it keeps the binary
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath, conflicts_with = "tool")]
    into: Option<PathBuf>,
    /// The node class or group to edit, where the file has several; may be repeated
    #[arg(
        long = "name",
        value_name = "NAME",
        value_delimiter = ',',
        requires = "into"
    )]
    names: Vec<String>,
    /// Write nothing, and exit 1 if the file would change
    #[arg(long, requires = "into")]
    check: bool,
    /// Print for this tool: mime, terraform or eksctl
    #[arg(long = "for", value_name = "TOOL", default_value = "mime", value_parser = tool)]
    tool: Tool,
    /// Which installer to write. There is only 2
    #[arg(long, value_name = "VERSION", value_parser = installer_version)]
    installer: Option<u8>,
    /// Where nodes get the binary, by HTTPS or from S3. {arch} stands for the node's architecture
    #[arg(
        long,
        value_name = "URL",
        required_unless_present_any = ["baked", "into"],
        requires = "sha256"
    )]
    binary: Option<Url>,
    /// The release's SHA256SUMS; or ARCH=HEX, for each architecture that the nodes have
    #[arg(long, value_name = "FILE", num_args = 1.., required_unless_present_any = ["baked", "into"], requires = "binary")]
    sha256: Vec<Checksum>,
    /// Leave out the installer: the image has prejoin already
    #[arg(long, conflicts_with_all = ["binary", "sha256"])]
    baked: bool,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.try_run()
            .unwrap_or_else(|failure| Format { json: false }.show_report(&failure))
    }

    fn try_run(&self) -> Result<Exit, Failure> {
        let loaded = ConfigArg {
            config: Some(self.config.clone()),
        }
        .load()?;
        let installer = self.installer().map_err(invalid)?;
        match &self.into {
            Some(path) => self.edit(path, &loaded, installer),
            None => self.print(&loaded, installer.as_ref()),
        }
    }

    fn installer(&self) -> Result<Option<Installer>, Finding> {
        let Some(url) = &self.binary else {
            return Ok(None);
        };
        Ok(Some(Installer::new(url, checksums_for(url, &self.sha256)?)))
    }

    fn print(&self, loaded: &Loaded, installer: Option<&Installer>) -> Result<Exit, Failure> {
        let payload = Payload::new(&loaded.config, installer);
        let mut user_data = payload.for_tool(self.tool).map_err(invalid)?;
        if loaded.is_extension {
            let message = format!(
                "only the prejoin config is taken from {}, and nothing around it",
                loaded.source
            );
            let fix = "keep the rest in a part of its own, and the config in a file of its own, which `prejoin config` prints";
            user_data.warnings.push(Finding::warning(message, fix));
        }
        let exit = print(&user_data.text);
        complain(
            &[
                loaded.warnings.clone(),
                user_data.warnings,
                lint::advise(loaded),
            ]
            .concat(),
        );
        Ok(exit)
    }

    fn edit(
        &self,
        path: &Path,
        loaded: &Loaded,
        installer: Option<Installer>,
    ) -> Result<Exit, Failure> {
        let mut urls = BTreeSet::new();
        if let (Some(url), Some(installer)) = (&self.binary, &installer) {
            urls.extend(
                installer
                    .architectures()
                    .map(|architecture| url.on(architecture)),
            );
        }
        let binary = match installer {
            Some(installer) => Binary::Fetched(installer),
            None if self.baked => Binary::Baked,
            None => Binary::Kept,
        };
        let planned = Edit::plan(path, &loaded.config, binary, &self.names).map_err(invalid)?;
        if !self.check {
            planned.write().map_err(|error| Failure {
                findings: vec![error.error()],
                exit: Exit::Failed,
            })?;
        }
        complain(&[&loaded.warnings, planned.warnings()].concat());
        let has_errors = !self.check && show_lint_of(path, !mentions_installer(planned.text()));

        let mut page = Page::default();
        let file = path.display();
        if !planned.changes_anything() {
            page.line(PLAIN, format_args!("{file} is up to date."));
        } else if self.check {
            page.line(
                PLAIN,
                format_args!("{file} is out of date: run this without --check to update it."),
            );
            print(page.as_str());
            return Ok(Exit::Failed);
        } else {
            page.line(PLAIN, format_args!("{file} has been updated."))
                .line(BOLD, "Left to do:");
            if has_errors {
                page.line(PLAIN, "  - Fix the errors that lint has found.");
            }
            for step in left_to_do(&planned, &loaded.config, urls) {
                page.line(PLAIN, format_args!("  - {step}"));
            }
        }
        Ok(print(page.as_str()))
    }
}

/// Says whether there are errors. The files beside it are read for their node pools, which name the instance types.
fn show_lint_of(path: &Path, baked: bool) -> bool {
    let mut files = vec![path.to_owned()];
    let beside = fs::read_dir(path.with_file_name("."))
        .into_iter()
        .flatten()
        .flatten();
    for other in beside.map(|entry| path.with_file_name(entry.file_name())) {
        let is_yaml = other
            .extension()
            .is_some_and(|end| end == "yaml" || end == "yml");
        if is_yaml && other.is_file() && other != path {
            files.push(other);
        }
    }
    let options = Options {
        fragment: true,
        baked,
        ..Options::default()
    };
    let mut page = Page::default();
    let linted = Linted::of_first(&files, &options);
    linted.describe(&mut page);
    page.complain();
    linted.has_failed
}

fn invalid(finding: Finding) -> Failure {
    Failure {
        findings: vec![finding],
        exit: Exit::Invalid,
    }
}

fn tool(text: &str) -> Result<Tool, &'static str> {
    match text {
        "mime" => Ok(Tool::Mime),
        "terraform" => Ok(Tool::Terraform),
        "eksctl" => Ok(Tool::Eksctl),
        "karpenter" => Err(
            "as a patch, that would replace the node class's own user data: use --into with the file of the EC2NodeClass",
        ),
        _ => Err("give mime, terraform or eksctl; for Karpenter, use --into"),
    }
}

fn installer_version(text: &str) -> Result<u8, &'static str> {
    match text {
        "2" => Ok(2),
        _ => Err(
            "prejoin writes only installer 2: leave out --installer. --into upgrades a file that has installer 1",
        ),
    }
}
