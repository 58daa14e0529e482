use prejoin_core::finding::Finding;
use serde::Serialize;

use crate::apply::Machine;
use crate::cli::Exit;
use crate::cli::output::{Format, GREEN, Page, Report};
use crate::state::{Release, verdict};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
struct Released {
    result: Release,
    findings: [Finding; 0],
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        self.format.show(verdict::release(host).map(|result| Released { result, findings: [] }))
    }
}

impl Report for Released {
    fn describe(&self, page: &mut Page) {
        let text = match self.result {
            Release::Released => "Released, and nodeadm-run is starting. Follow it with: journalctl -fu nodeadm-run",
            Release::Recorded => "Released. There is no systemd here to start nodeadm-run.",
            Release::AlreadyJoined => "Nothing is held: kubelet has started already, so there is nothing to release.",
        };
        page.line(GREEN.bold(), text);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }
}
