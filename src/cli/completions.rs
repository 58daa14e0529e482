use clap::CommandFactory;
use clap_complete::Shell;

use super::output::print;
use super::{Cli, Exit};

#[derive(Debug, clap::Args)]
#[command(after_help = "Example:\n  prejoin completions bash > /etc/bash_completion.d/prejoin")]
pub struct Command {
    shell: Shell,
}

impl Command {
    pub fn run(&self) -> Exit {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "prejoin", &mut script);
        print(&String::from_utf8_lossy(&script))
    }
}
