use std::path::PathBuf;
use std::time::Duration;

use super::Exit;
use crate::config::Span;
use crate::daemon::{self, Options};
use crate::finding::Explain;
use crate::node::{Node, log};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Where to write Prometheus metrics, for the textfile collector of Node Exporter
    #[arg(long, value_name = "FILE", default_value = "/run/prejoin/metrics/prejoin.prom")]
    metrics_file: PathBuf,
    /// How often to check the settings that send no event, and to refresh the metrics
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = Span::parse_argument)]
    interval: Duration,
}

impl Command {
    pub fn run(&self) -> Exit {
        let metrics_file = std::path::absolute(&self.metrics_file).unwrap_or_else(|_| self.metrics_file.clone());
        let options = Options { metrics_file, interval: self.interval };
        let ended = Node::open().and_then(|node| daemon::run(&node, &options));
        Exit::unless(ended.inspect_err(|error| log::finding(&error.error())).is_err())
    }
}
