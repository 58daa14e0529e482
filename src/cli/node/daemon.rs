use std::path::PathBuf;
use std::time::Duration;

use prejoin_core::config::Span;

use crate::apply::{METRICS_FILE, Machine};
use crate::cli::Exit;
use crate::daemon;
use crate::system::log;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Where to write Prometheus metrics, for the textfile collector of Node Exporter
    #[arg(long, value_name = "FILE", default_value = METRICS_FILE)]
    metrics_file: PathBuf,
    /// How often to check the settings that send no event, and to refresh the metrics
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = Span::parse_argument)]
    interval: Duration,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        let ended = daemon::run(host, &self.metrics_file, self.interval);
        Exit::unless(ended.inspect_err(|error| log::finding(&error.finding)).is_err())
    }
}
