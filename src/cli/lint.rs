use clap::builder::PossibleValuesParser;

use super::output::{BOLD, Format, Page, Report};
use super::{Exit, diagnosis};
use crate::finding::{Finding, Severity, count};
use crate::lint::{Linted, Options, rules};
use crate::userdata::Source;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// User data, a NodeConfig, a prejoin config, an EC2NodeClass, an eksctl config or a launch template; - for stdin
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    files: Vec<Source>,
    /// EKS or Karpenter adds the cluster later
    #[arg(long)]
    fragment: bool,
    /// The AMI already has prejoin installed
    #[arg(long)]
    baked: bool,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Leave out this rule's findings; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(rules::ALL.iter().map(|rule| rule.name)))]
    ignore: Vec<String>,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        let Self { fragment, baked, strict, .. } = *self;
        let options = Options { fragment, baked, strict, ignore: self.ignore.clone() };
        self.format.show_report(&Linted::of(&self.files, &options))
    }
}

impl Report for Linted {
    fn describe(&self, page: &mut Page) {
        self.findings.iter().for_each(|finding| diagnosis::describe(finding, page));
        let [errors, warnings] =
            [Severity::Error, Severity::Warning].map(|severity| count(self.count(severity), &severity.to_string()));
        page.gap().line(BOLD, format_args!("{errors} and {warnings} in {}", count(self.files, "file")));
    }

    /// Here the findings are the result, and so they are on the page.
    fn findings(&self) -> &[Finding] {
        &[]
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.has_failed)
    }
}
