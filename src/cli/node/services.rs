//! The commands that systemd runs, and that only log.

use std::path::PathBuf;
use std::time::Duration;

use prejoin_core::config::Span;
use prejoin_core::deadline::exit_when_told_to_stop;
use prejoin_core::finding::Result;
use prejoin_tools::cli::output::Exit;

use super::common::stop_only_between_steps;
use crate::apply::{Machine, put_back_at_the_end_of_input};
use crate::daemon::run_daemon;
use crate::hooks::run_due_hooks;
use crate::nri::run_plugin;
use crate::pods::is_plugin_needed;
use crate::state::METRICS_FILE;
use crate::system::log;

#[derive(Debug, clap::Args)]
pub struct Daemon {
    /// Where to write Prometheus metrics, for the textfile collector of Node Exporter
    #[arg(long, value_name = "FILE", default_value = METRICS_FILE)]
    metrics_file: PathBuf,
    /// How often to check the settings that send no event, and to refresh the metrics
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = Span::parse_argument)]
    interval: Duration,
}

#[derive(Debug, clap::Args)]
pub struct Nri {
    /// Only exit 0 if the active config has an MTU to tell, and 1 if not (prejoin-nri.service runs this)
    #[arg(long, hide = true)]
    is_needed: bool,
}

#[derive(Debug, clap::Args)]
pub struct LinkHooks {
    /// The interface's index, as `ip link` shows it
    index: u32,
}

impl Daemon {
    pub fn run(&self) -> Exit {
        logged(
            Machine::open()
                .and_then(|machine| run_daemon(&machine, &self.metrics_file, self.interval)),
        )
    }
}

impl Nri {
    pub fn run(&self) -> Exit {
        if self.is_needed {
            return Exit::unless(
                Machine::open().is_ok_and(|it| !is_plugin_needed(&it.kernel, &it.state)),
            );
        }
        exit_when_told_to_stop().expect("these signals can be caught");
        logged(Machine::open().and_then(|machine| run_plugin(&machine.kernel, &machine.state)))
    }
}

impl LinkHooks {
    pub fn run(&self) -> Exit {
        stop_only_between_steps();
        logged(Machine::open().and_then(|machine| run_due_hooks(&machine, self.index)))
    }
}

pub fn put_back() -> Exit {
    logged(
        Machine::open()
            .and_then(|machine| put_back_at_the_end_of_input(&machine.kernel, &machine.state)),
    )
}

pub fn logged<T>(ended: Result<T>) -> Exit {
    let Err(error) = ended else { return Exit::Done };
    log::finding(&error);
    Exit::Failed
}
