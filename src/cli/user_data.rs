use super::Exit;
use super::output::{Failure, Format, complain, print};
use crate::finding::Explain;
use crate::lint;
use crate::userdata::Source;
use crate::userdata::generate::{Checksum, Installer, Tool, Url, UserData, generate};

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
            Ok(UserData { text, warnings }) => {
                let exit = print(&text);
                complain(&warnings);
                exit
            }
            Err(failure) => Format { json: false }.show_report(&failure),
        }
    }

    fn generate(&self) -> Result<UserData, Failure> {
        let invalid = |finding| Failure { findings: vec![finding], exit: Exit::Invalid };
        let loaded = super::ConfigArg { config: Some(self.config.clone()) }.load()?;
        let installer = self.binary.clone().filter(|_| !self.baked).map(|url| Installer::new(url, &self.sha256));
        let installer = installer.transpose().map_err(|error| invalid(error.error()))?;
        let mut user_data = generate(&loaded, installer.as_ref(), self.tool).map_err(|error| invalid(*error))?;
        user_data.warnings.extend(lint::advise(&loaded));
        Ok(user_data)
    }
}
