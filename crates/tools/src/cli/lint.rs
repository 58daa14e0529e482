use std::fmt::Write;

use crate::lint::{Linted, Options, rules};
use clap::builder::PossibleValuesParser;
use prejoin_core::finding::{Diagnosis, Mark, Severity, count, printable};
use prejoin_core::source::Source;

use super::arguments::InstanceArgs;
use super::diagnosis;
use super::output::{Exit, Format, Report, print};
use super::page::{BOLD, Page};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Examples:\n  prejoin lint --format github .\n  prejoin lint config.yaml --instance-type m5n.xlarge"
)]
#[command(mut_arg("instance_types", |types| types.help("Check configs on these EC2 instance types, not on a manifest's")))]
pub struct Command {
    /// User data, a config, a manifest, a launch template, Terraform's JSON plan, or a directory; - for stdin
    #[arg(required = true, value_name = "FILE", value_hint = clap::ValueHint::AnyPath)]
    files: Vec<Source>,
    /// Accept user data that names no cluster, because EKS or Karpenter will add it
    #[arg(long)]
    fragment: bool,
    /// The AMI already has prejoin installed
    #[arg(long)]
    baked: bool,
    #[command(flatten)]
    instances: InstanceArgs,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Leave out this rule's findings; may be repeated
    #[arg(
        long,
        value_name = "RULE",
        value_delimiter = ',',
        hide_possible_values = true
    )]
    #[arg(value_parser = PossibleValuesParser::new(rules::ALL.iter().map(|rule| rule.name)))]
    ignore: Vec<String>,
    /// How to print the findings
    #[arg(
        long = "format",
        value_name = "FORMAT",
        default_value = "text",
        conflicts_with = "json"
    )]
    style: Style,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Style {
    /// For people
    Text,
    /// As --json does
    Json,
    /// As GitHub Actions' annotations, which show on a pull request
    Github,
}

impl Command {
    pub fn run(&self) -> Exit {
        let Self {
            fragment,
            baked,
            strict,
            ..
        } = *self;
        let format = Format {
            json: self.format.json || self.style == Style::Json,
        };
        let linted = self.instances.types().map(|instance_types| {
            let ignore = self.ignore.clone();
            Linted::of(
                &self.files,
                &Options {
                    fragment,
                    baked,
                    strict,
                    ignore,
                    instance_types,
                    ena: self.instances.ena,
                },
            )
        });
        match linted {
            Ok(linted) if self.style == Style::Github => match print(&annotations(&linted)) {
                Exit::Done => linted.exit(),
                failed => failed,
            },
            other => format.show(other),
        }
    }
}

fn summary(linted: &Linted) -> String {
    let [errors, warnings] = [Severity::Error, Severity::Warning]
        .map(|severity| count(linted.count(severity), &severity.to_string()));
    format!("{errors} and {warnings} in {}", count(linted.files, "file"))
}

/// One workflow command for each finding. The escapes keep a user's text from starting another.
fn annotations(linted: &Linted) -> String {
    let mut text = String::new();
    for (
        Diagnosis {
            rule,
            finding,
            effect,
            ..
        },
        path,
    ) in linted.findings.iter().zip(&linted.paths)
    {
        let level = if finding.severity == Severity::Note {
            "notice".to_owned()
        } else {
            finding.severity.to_string()
        };
        let path = path.as_deref().map(printable);
        let mut properties = String::new();
        let mut message = finding.message.clone();
        if let Some(path) = &path {
            let file = escaped(path.trim_start_matches("./"))
                .replace(':', "%3A")
                .replace(',', "%2C");
            let _ = write!(properties, "file={file},");
        }
        // The lines of decoded text are not the file's.
        if finding.file != path {
            message.extend(finding.place().map(|place| format!("\nat: {place}")));
        } else if let Some(Mark { line, column }) = finding.mark {
            let _ = write!(properties, "line={line},col={column},");
        }
        let message = escaped(&format!(
            "{message}\neffect: {effect}\nfix: {}",
            finding.fix
        ));
        let _ = writeln!(
            text,
            "::{level} {properties}title=prejoin {rule}::{message}"
        );
    }
    text + &summary(linted) + "\n"
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25")
        .replace('\r', "%0D")
        .replace('\n', "%0A")
}

impl Report for Linted {
    fn describe(&self, page: &mut Page) {
        for finding in &self.findings {
            diagnosis::describe(finding, page);
        }
        page.gap().line(BOLD, summary(self));
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.has_failed)
    }
}
