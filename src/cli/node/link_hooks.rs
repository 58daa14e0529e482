use crate::apply::Machine;
use crate::cli::Exit;
use crate::hooks::run_due;
use crate::system::log;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// The interface's index, as `ip link` shows it
    index: u32,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        super::stop_only_between_steps();
        Exit::unless(run_due(host, self.index).inspect_err(|error| log::finding(&error.finding)).is_err())
    }
}
