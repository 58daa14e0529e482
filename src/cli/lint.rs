use std::fmt::Write;

use clap::builder::PossibleValuesParser;
use prejoin_core::finding::{Diagnosis, Mark, Severity, count, printable};
use prejoin_core::source::Source;
use prejoin_tools::lint::{Linted, Options, rules};

use super::arguments::InstanceArgs;
use super::diagnosis;
use super::output::{BOLD, Exit, Format, Page, Report, print};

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
    #[arg(long, value_name = "RULE", value_delimiter = ',', hide_possible_values = true)]
    #[arg(value_parser = PossibleValuesParser::new(rules::ALL.iter().map(|rule| rule.name)))]
    ignore: Vec<String>,
    /// How to print the findings
    #[arg(long = "format", value_name = "FORMAT", default_value = "text", conflicts_with = "json")]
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
        let Self { fragment, baked, strict, .. } = *self;
        let format = Format { json: self.format.json || self.style == Style::Json };
        let linted = self.instances.types().map(|instance_types| {
            let (ignore, ena) = (self.ignore.clone(), self.instances.ena);
            Linted::of(&self.files, &Options { fragment, baked, strict, ignore, instance_types, ena })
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
    let [errors, warnings] =
        [Severity::Error, Severity::Warning].map(|severity| count(linted.count(severity), &severity.to_string()));
    format!("{errors} and {warnings} in {}", count(linted.files, "file"))
}

/// One workflow command for each finding. The escapes keep a user's text from starting another.
fn annotations(linted: &Linted) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let property = |text: &str| data(text).replace(':', "%3A").replace(',', "%2C");
    let mut text = String::new();
    for (Diagnosis { rule, finding, effect, .. }, path) in linted.findings.iter().zip(&linted.paths) {
        let level = if finding.severity == Severity::Note { "notice".to_owned() } else { finding.severity.to_string() };
        let (path, mut properties) = (path.as_deref().map(printable), Vec::new());
        properties.extend(path.iter().map(|path| format!("file={}", property(path.trim_start_matches("./")))));
        // The lines of decoded text are not the file's.
        let is_in_file = finding.file == path;
        let mark = finding.mark.filter(|_| is_in_file);
        properties.extend(mark.map(|Mark { line, column }| format!("line={line},col={column}")));
        properties.push(format!("title=prejoin {rule}"));
        let place = finding.file.as_ref().filter(|_| !is_in_file).map(|file| match finding.mark {
            Some(Mark { line, column }) => format!("\nat: {file}:{line}:{column}"),
            None => format!("\nat: {file}"),
        });
        let message =
            format!("{}{}\neffect: {effect}\nfix: {}", finding.message, place.unwrap_or_default(), finding.fix);
        let _ = writeln!(text, "::{level} {}::{}", properties.join(","), data(&message));
    }
    text + &summary(linted) + "\n"
}

impl Report for Linted {
    fn describe(&self, page: &mut Page) {
        self.findings.iter().for_each(|finding| diagnosis::describe(finding, page));
        page.gap().line(BOLD, summary(self));
    }

    fn exit(&self) -> Exit {
        Exit::unless(self.has_failed)
    }
}
