use prejoin_core::finding::Finding;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{BOLD, CYAN, PLAIN, Page};

use super::common::show;
use super::{apply, plan};
use crate::demo::{BOOT_MTU, BOOT_QUEUES, CONFIG, Demo, run_demo};

#[derive(Debug, clap::Args)]
pub struct Command {
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        show(self.format, run_demo())
    }
}

impl Report for Demo {
    fn describe(&self, page: &mut Page) {
        page.line(CYAN, "# A private namespace, where the two ends of a veth pair stand in for a node's interfaces.");

        act(
            page,
            &format!(
                "As after boot, they have MTU {BOOT_MTU} and {BOOT_QUEUES} queues. The kernel refuses XDP."
            ),
            "probe ens5",
        );
        trouble(page, &self.before.findings);

        page.gap().line(CYAN, "# The config:");
        for line in CONFIG.lines() {
            page.line(PLAIN, line);
        }
        act(page, "What would change, and why.", "plan");
        plan::describe(&self.plan, page);
        for finding in &self.plan.findings {
            page.finding(finding);
        }

        act(
            page,
            "Set it over netlink, read it back, and prove it.",
            "apply",
        );
        apply::describe(&self.apply, page);
        trouble(page, &self.apply.findings);

        act(
            page,
            "Full-sized packets from ens6, as an XDP program on ens5 sees them.",
            "probe ens5 --duration 200ms",
        );
        self.after.describe(page);
        trouble(page, &self.after.findings);

        act(
            page,
            "An attach proves little. Each of these is judged by its effect.",
            "probe ens5 --prove all",
        );
        self.checked.describe(page);
        trouble(page, &self.checked.findings);

        act(
            page,
            "A second apply writes nothing, and restarts nothing.",
            "apply",
        );
        apply::describe(&self.second_apply, page);
        trouble(page, &self.second_apply.findings);
    }

    fn exit(&self) -> Exit {
        Exit::unless(!self.went_well())
    }
}

fn act(page: &mut Page, story: &str, command: &str) {
    page.gap()
        .line(CYAN, format_args!("# {story}"))
        .line(BOLD, format_args!("$ prejoin {command}"));
}

fn trouble(page: &mut Page, findings: &[Finding]) {
    for finding in findings.iter().filter(|finding| finding.is_error()) {
        page.finding(finding);
    }
}
