use std::path::PathBuf;

use clap::CommandFactory;
use prejoin_core::file::FileError;
use prejoin_core::finding::Explain;

use super::output::complain;
use super::{Cli, Exit};

#[derive(Debug, clap::Args)]
pub struct Command {
    /// A directory that exists
    dir: PathBuf,
}

impl Command {
    pub fn run(&self) -> Exit {
        let written = clap_mangen::generate_to(Cli::command(), &self.dir).map_err(FileError::of("write in", &self.dir));
        Exit::unless(written.inspect_err(|error| complain(&[error.error()])).is_err())
    }
}
