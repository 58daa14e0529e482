use prejoin_core::config::Config;
use prejoin_core::finding::Finding;
use prejoin_core::source::Loaded;
use serde::Serialize;

use super::arguments::ConfigArg;
use super::output::{Exit, Format, Report};
use super::page::{DIM, PLAIN, Page};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
struct InForce {
    source: String,
    config: Config,
    findings: Vec<Finding>,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.format.show(self.config.load().map(
            |Loaded {
                 config,
                 source,
                 warnings,
                 ..
             }| InForce {
                source,
                config,
                findings: warnings,
            },
        ))
    }
}

impl Report for InForce {
    fn describe(&self, page: &mut Page) {
        page.line(DIM, format_args!("# From {}", self.source));
        for line in self.config.to_yaml().lines() {
            page.line(PLAIN, line);
        }
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}
