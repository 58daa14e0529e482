use super::Exit;
use super::output::print_json;
use prejoin_core::config::Config;

#[derive(Debug, clap::Args)]
pub struct Command {}

pub fn run() -> Exit {
    print_json(&Config::schema())
}
