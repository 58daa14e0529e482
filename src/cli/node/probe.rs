use std::io::{IsTerminal, Write};
use std::time::Duration;

use prejoin_core::config::Span;
use prejoin_core::finding::Finding;
use prejoin_core::model::{Check, PortAction, XdpMode, XdpReport};
use prejoin_tools::cli::output::{Exit, Format, Report, print};
use prejoin_tools::cli::page::{DIM, Page};

use super::common::{ConsentArg, on_this_machine, show, stop_only_between_steps};
use super::xdp;
use crate::apply::{Machine, NotBegun};
use crate::bpf::ProbeTask;
use crate::probe::{ProbeRequest, Probed, run_probe};

const ALL: &str = "all";

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  prejoin probe
  prejoin probe ens5 --prove all
  prejoin probe ens5 --duration 10s
  prejoin probe ens5 --duration 1m --action drop --udp-port 9000
  prejoin probe ens5 --object lb.o")]
pub struct Command {
    /// The interfaces to probe [default: every interface with hardware behind it]
    #[arg(value_name = "IFACE")]
    links: Vec<String>,
    /// Use a program that takes packets in several buffers
    #[arg(long)]
    frags: bool,
    /// Check that these work on the wire. Exits 1 if one does not; under `all`, unsupported is no failure
    #[arg(long, value_name = "CHECK", value_delimiter = ',', value_parser = check_names())]
    prove: Vec<String>,
    /// Stay attached this long, such as 10s or 2m, and show packets and bits per second for each RX queue
    #[arg(long, value_parser = Span::parse_argument)]
    duration: Option<Duration>,
    /// Drop the packets for --udp-port, or send them back, for a load test from another machine
    #[arg(long, requires_all = ["udp_port", "duration"], value_parser = ["drop", "tx"])]
    action: Option<String>,
    /// The destination port that --action applies to
    #[arg(long, value_name = "N", requires = "action", value_parser = clap::value_parser!(u16).range(1..))]
    udp_port: Option<u16>,
    /// Load and attach the XDP program in this object file, in place of the probe, and take it off again
    #[arg(long, value_name = "FILE", conflicts_with_all = ["frags", "prove", "action"])]
    object: Option<String>,
    /// The program to try, if the object has several
    #[arg(long, value_name = "NAME", requires = "object")]
    program: Option<String>,
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self) -> Exit {
        show(self.format, on_this_machine(|machine| self.probe(machine)))
    }

    fn probe(&self, machine: &Machine) -> Result<Probed, NotBegun> {
        let mode = if self.frags {
            XdpMode::Frags
        } else {
            XdpMode::Native
        };
        // Ctrl-C ends the count, and still gives the report.
        stop_only_between_steps();
        prejoin_core::deadline::stop_at_hangup_too().expect("this signal can be caught");
        let is_live = !self.format.json && std::io::stdout().is_terminal();
        let mut screen = LiveScreen::default();
        let named: Vec<_> = self
            .prove
            .iter()
            .filter_map(|name| Check::named(name))
            .collect();
        let wants_all = self.prove.iter().any(|name| name == ALL);
        let checks = Check::OPTIONAL
            .into_iter()
            .filter(|check| wants_all || named.contains(check))
            .collect();
        let action = self
            .action
            .as_ref()
            .and_then(|action| action.parse::<PortAction>().ok());
        let request = ProbeRequest {
            links: &self.links,
            task: ProbeTask {
                checks,
                port: action.zip(self.udp_port),
                ..ProbeTask::plain(mode)
            },
            required_checks: named,
            object: self
                .object
                .as_deref()
                .map(|path| (path, self.program.as_deref())),
            duration: self.duration,
        };
        run_probe(machine, &request, &self.consent.get(), &mut |links| {
            if is_live {
                screen.draw(links);
            }
        })
    }
}

fn check_names() -> [&'static str; 6] {
    let [drop, tx, redirect, af_xdp, zero_copy] = Check::OPTIONAL.map(Check::name);
    [drop, tx, redirect, af_xdp, zero_copy, ALL]
}

/// Draws on the terminal's alternate screen, so that any number of queues fits and no history is lost.
#[derive(Default)]
struct LiveScreen {
    has_drawn: bool,
}

impl LiveScreen {
    fn draw(&mut self, links: &[XdpReport]) {
        const ALTERNATE_SCREEN: &str = "\x1b[?1049h";
        const CLEAR: &str = "\x1b[H\x1b[J";
        let mut page = Page::default();
        xdp::describe(links, page.line(DIM, "Counting. Ctrl-C stops early.").gap());
        let _ = write!(
            std::io::stdout(),
            "{}{CLEAR}",
            if self.has_drawn { "" } else { ALTERNATE_SCREEN }
        );
        print(page.as_str());
        self.has_drawn = true;
    }
}

impl Drop for LiveScreen {
    fn drop(&mut self) {
        const MAIN_SCREEN: &str = "\x1b[?1049l";
        if self.has_drawn {
            let _ =
                write!(std::io::stdout(), "{MAIN_SCREEN}").and_then(|()| std::io::stdout().flush());
        }
    }
}

impl Report for Probed {
    fn describe(&self, page: &mut Page) {
        xdp::describe(&self.links, page);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}
