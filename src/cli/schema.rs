use prejoin_core::config::Config;

use super::Exit;
use super::output::print_json;

#[derive(Debug, clap::Args)]
pub struct Command {}

pub fn run() -> Exit {
    print_json(&Config::schema())
}
