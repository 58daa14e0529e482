use super::Exit;
use super::output::{Failure, Format, complain, print};
use crate::finding::{Explain, Finding, Severity};
use crate::lint;
use crate::plan::CniAdvice;
use crate::userdata::Source;
use crate::userdata::generate::{Checksum, Installer, Tool, Url, generate};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  prejoin user-data -c config.yaml --for karpenter \\\n    \
                        --binary 's3://my-bucket/prejoin-{arch}' --sha256 x86_64=HEX --sha256 aarch64=HEX")]
pub struct Command {
    /// The config: a path, or - for standard input
    #[arg(short, long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    config: Source,
    /// The tool that will launch the nodes
    #[arg(long = "for", value_name = "TOOL", default_value = "mime")]
    tool: Tool,
    /// Where nodes get the binary, by HTTPS or from S3. {arch} stands for the node's architecture
    #[arg(long, value_name = "URL", required_unless_present = "baked", requires = "sha256")]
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
        match self.generate() {
            Ok((user_data, advice)) => {
                let exit = print(&user_data);
                complain(&advice);
                exit
            }
            Err(failure) => Format { json: false }.show_report(&failure),
        }
    }

    fn generate(&self) -> Result<(String, Vec<Finding>), Failure> {
        let invalid = |error: &dyn Explain| Failure { findings: vec![error.error()], exit: Exit::Invalid };
        let loaded = super::ConfigArg { config: Some(self.config.clone()) }.load()?;
        let installer = self.binary.clone().filter(|_| !self.baked).map(|url| Installer::new(url, &self.sha256));
        let installer = installer.transpose().map_err(|error| invalid(&error))?;
        let user_data = generate(&loaded, installer.as_ref(), self.tool).map_err(|error| invalid(&error))?;
        let advice = CniAdvice::for_config(&loaded.config).map(|advice| advice.finding(Severity::Note));
        let linted = lint::check(&loaded.source, loaded.text.into_bytes(), &lint::Options::default());
        let doubts = linted.into_iter().map(|found| found.finding).filter(|finding| finding.severity != Severity::Note);
        Ok((
            user_data.text,
            loaded.warnings.into_iter().chain(user_data.warnings).chain(doubts).chain(advice).collect(),
        ))
    }
}
