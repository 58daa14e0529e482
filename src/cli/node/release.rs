use prejoin_core::finding::Finding;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{GREEN, Page};
use serde::Serialize;

use super::common::show;
use crate::gate::{Released, release};
use crate::state::State;

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
struct ReleaseReport {
    result: Released,
    findings: [Finding; 0],
}

impl Command {
    pub fn run(&self) -> Exit {
        show(
            self.format,
            release(&State::default()).map(|result| ReleaseReport {
                result,
                findings: [],
            }),
        )
    }
}

impl Report for ReleaseReport {
    fn describe(&self, page: &mut Page) {
        let text = match self.result {
            Released::Starting => {
                "Released, and nodeadm-run is starting. Follow it with: journalctl -fu nodeadm-run"
            }
            Released::Recorded => "Released. There is no systemd here to start nodeadm-run.",
            Released::AlreadyJoined => {
                "Nothing is held: kubelet has started already, so there is nothing to release."
            }
        };
        page.line(GREEN.bold(), text);
    }
}
