use prejoin_core::deadline::exit_when_told_to_stop;

use crate::apply::Machine;
use crate::cli::Exit;
use crate::nri;
use crate::pods::is_plugin_needed;
use crate::system::log;

#[derive(Debug, clap::Args)]
pub struct Command {
    /// Only exit 0 if the active config has an MTU to tell, and 1 if not (prejoin-nri.service runs this)
    #[arg(long, hide = true)]
    is_needed: bool,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        if self.is_needed {
            return Exit::unless(!is_plugin_needed(host));
        }
        Machine::refuse_huge_pages();
        exit_when_told_to_stop().expect("these signals can be caught");
        let Err(error) = nri::run(host);
        log::finding(&error.finding);
        Exit::Failed
    }
}
