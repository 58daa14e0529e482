use std::path::{Path, PathBuf};

use crate::launch::edit::Edit;
use crate::launch::generate::{Checksum, Installer, Payload, Tool, Url};
use crate::lint;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::source::{Loaded, Source};

use super::arguments::ConfigArg;
use super::output::{Exit, Failure, Format, complain, print};
use super::page::{PLAIN, Page};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin user-data -c config.yaml --into nodeclass.yaml \\\n    \
                        --binary 's3://my-bucket/prejoin-{arch}' --sha256 x86_64=HEX --sha256 aarch64=HEX\n  \
                        prejoin user-data -c config.yaml --for karpenter --baked"
)]
pub struct Command {
    /// The config: a path, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Source,
    /// Edit this EC2NodeClass, eksctl config or MIME document in place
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
    /// The tool that will launch the nodes
    #[arg(long = "for", value_name = "TOOL", default_value = "mime")]
    tool: Tool,
    /// Which installer to write. There is only 2
    #[arg(long, value_name = "VERSION", value_parser = installer_version)]
    installer: Option<u8>,
    /// Where nodes get the binary, by HTTPS or from S3. {arch} stands for the node's architecture
    #[arg(
        long,
        value_name = "URL",
        required_unless_present = "baked",
        requires = "sha256"
    )]
    binary: Option<Url>,
    /// The binary's checksum, for each architecture that the nodes have
    #[arg(long, value_name = "ARCH=HEX", num_args = 1.., required_unless_present = "baked")]
    sha256: Vec<Checksum>,
    /// Leave out the installer: the image has prejoin already
    #[arg(long)]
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
        let (exit, warnings) = match &self.into {
            Some(path) => self.edit(path, &loaded)?,
            None => self.print(&loaded)?,
        };
        complain(&[loaded.warnings.clone(), warnings, lint::advise(&loaded)].concat());
        Ok(exit)
    }

    fn payload(&self, loaded: &Loaded) -> Result<Payload, Failure> {
        let installer = self
            .binary
            .clone()
            .filter(|_| !self.baked)
            .map(|url| Installer::new(url, &self.sha256));
        let installer = installer.transpose().map_err(invalid)?;
        Ok(Payload::new(&loaded.config, installer.as_ref()))
    }

    fn print(&self, loaded: &Loaded) -> Result<(Exit, Vec<Finding>), Failure> {
        let mut user_data = self.payload(loaded)?.for_tool(self.tool).map_err(invalid)?;
        if loaded.is_extension {
            let message = format!(
                "only the prejoin config is taken from {}, and nothing around it",
                loaded.source
            );
            let fix = "keep the rest in a part of its own, and the config in a file of its own, which `prejoin config` prints";
            user_data.warnings.push(Finding::warning(message, fix));
        }
        Ok((print(&user_data.text), user_data.warnings))
    }

    fn edit(&self, path: &Path, loaded: &Loaded) -> Result<(Exit, Vec<Finding>), Failure> {
        let payload = self.payload(loaded)?;
        let planned = Edit::plan(path, &payload, &self.names).map_err(invalid)?;
        if !self.check {
            planned.write().map_err(|error| Failure {
                findings: vec![error.error()],
                exit: Exit::Failed,
            })?;
        }
        let (result, exit) = match (planned.changes_anything(), self.check) {
            (false, _) => ("is up to date", Exit::Done),
            (true, false) => ("has been updated", Exit::Done),
            (true, true) => (
                "is out of date: run this without --check to update it",
                Exit::Failed,
            ),
        };
        let printed = print(
            Page::default()
                .line(PLAIN, format_args!("{} {result}.", path.display()))
                .as_str(),
        );
        Ok((
            if printed == Exit::Done { exit } else { printed },
            planned.warnings().to_vec(),
        ))
    }
}

fn invalid(finding: Finding) -> Failure {
    Failure {
        findings: vec![finding],
        exit: Exit::Invalid,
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
