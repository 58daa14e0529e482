//! The arguments that several commands have.

use clap::Args;
use prejoin_core::driver::{EnaRelease, InstanceType};
use prejoin_core::finding::Explain;
use prejoin_core::source::{self, Loaded, Source};

use super::output::{Exit, Failure};

#[derive(Debug, Args)]
pub struct ConfigArg {
    /// A config, a NodeConfig or whole user data: a path, -, file://PATH or imds://user-data
    ///
    /// Default: /etc/prejoin/config.yaml if it exists, and otherwise the config in the node's user data.
    #[expect(clippy::doc_markdown, reason = "this is help text")]
    #[arg(short, long = "config", value_name = "SOURCE", value_hint = clap::ValueHint::FilePath)]
    pub config: Option<Source>,
}

impl ConfigArg {
    pub fn load(&self) -> Result<Loaded, Failure> {
        source::load(self.config.as_ref()).map_err(|error| {
            let exit = if error.is_users_fault() {
                Exit::Invalid
            } else {
                Exit::Failed
            };
            Failure {
                findings: vec![error.error()],
                exit,
            }
        })
    }
}

#[derive(Debug, clap::Args)]
pub struct InstanceArgs {
    /// Plan offline, for these EC2 instance types
    #[arg(long = "instance-type", value_name = "TYPE", value_delimiter = ',')]
    pub instance_types: Vec<String>,
    /// The release of AWS's ENA driver in the AMI, such as 2.16.1, or in-tree. Default: 2.17.2, as in EKS AMIs since v20260714
    #[arg(long, id = "release", value_name = "RELEASE")]
    pub ena: Option<EnaRelease>,
}

impl InstanceArgs {
    /// In the order given, each once.
    pub fn types(&self) -> Result<Vec<InstanceType>, Failure> {
        let mut types = Vec::new();
        let mut findings = Vec::new();
        for name in &self.instance_types {
            match name.parse::<InstanceType>() {
                Ok(found) if types.contains(&found) => {}
                Ok(found) => types.push(found),
                Err(unknown) => findings.push(unknown.error()),
            }
        }
        if findings.is_empty() {
            Ok(types)
        } else {
            Err(Failure {
                findings,
                exit: Exit::Invalid,
            })
        }
    }
}
