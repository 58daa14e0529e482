use std::io::{IsTerminal, Write};
use std::time::Duration;

use super::output::{BOLD, CYAN, Cell, DIM, Format, GREEN, PLAIN, Page, RED, Report, cell};
use super::{ConsentArg, Exit, Machine};
use crate::config::Span;
use crate::finding::{Finding, any_error, count};
use crate::model::{Evidence, QueueCount, Traffic, XdpMode, XdpReport};
use crate::node::NodeError;
use crate::node::probe::{self, Probed};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  prejoin probe\n  prejoin probe ens5 --duration 10s")]
pub struct Command {
    /// The interfaces to probe [default: every interface with hardware behind it]
    #[arg(value_name = "IFACE")]
    links: Vec<String>,
    /// Use a program that takes packets in several buffers
    #[arg(long)]
    frags: bool,
    /// Stay attached this long, such as 10s or 2m, and count packets per RX queue
    #[arg(long, value_parser = Span::parse_argument)]
    duration: Option<Duration>,
    #[command(flatten)]
    consent: ConsentArg,
    #[command(flatten)]
    format: Format,
}

impl Command {
    pub fn run(&self, host: &Machine) -> Exit {
        self.format.show(self.probe(host))
    }

    fn probe(&self, host: &Machine) -> Result<Probed, NodeError> {
        let mode = if self.frags { XdpMode::Frags } else { XdpMode::Native };
        // Ctrl-C ends the count, and still gives the report.
        super::stop_only_between_steps();
        crate::deadline::stop_at_hangup_too().expect("this signal can be caught");
        let mut screen = (!self.format.json && std::io::stdout().is_terminal()).then(LiveScreen::default);
        let mut watch = |links: &[XdpReport]| {
            if let Some(screen) = &mut screen {
                screen.draw(links);
            }
        };
        probe::run(host, &self.links, mode, self.duration, &self.consent.get(), &mut watch)
    }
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
        describe(links, page.line(DIM, "Counting. Ctrl-C stops early.").gap());
        let _ = write!(std::io::stdout(), "{}{CLEAR}", if self.has_drawn { "" } else { ALTERNATE_SCREEN });
        super::output::print(page.as_str());
        self.has_drawn = true;
    }
}

impl Drop for LiveScreen {
    fn drop(&mut self) {
        const MAIN_SCREEN: &str = "\x1b[?1049l";
        if self.has_drawn {
            let _ = write!(std::io::stdout(), "{MAIN_SCREEN}").and_then(|()| std::io::stdout().flush());
        }
    }
}

impl Report for Probed {
    fn describe(&self, page: &mut Page) {
        describe(&self.links, page);
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(any_error(&self.findings))
    }
}

fn describe(links: &[XdpReport], page: &mut Page) {
    const BAR_WIDTH: u64 = 30;
    for link in links {
        let (attached, traffic) = verdicts(link);
        page.put(BOLD, &link.link).put(PLAIN, ": ").line(attached.0, attached.1);
        if let Some((style, text)) = traffic {
            page.put(PLAIN, "  ").line(style, text);
        }
        let busiest = link.traffic.queues.iter().map(|queue| queue.packets).max().unwrap_or(0).max(1);
        let row = |queue: &QueueCount| {
            vec![
                cell(PLAIN, format_args!("RX queue {}", queue.queue)),
                cell(PLAIN, count(queue.packets, "packet")),
                cell(DIM, format_args!("largest frame {}", queue.largest_frame)),
                cell(CYAN, (0..(queue.packets * BAR_WIDTH).div_ceil(busiest)).map(|_| '#').collect::<String>()),
            ]
        };
        page.table(&link.traffic.queues.iter().map(row).collect::<Vec<_>>());
    }
}

pub fn row(link: &XdpReport) -> Vec<Cell> {
    let (attached, traffic) = verdicts(link);
    [cell(BOLD, &link.link), attached].into_iter().chain(traffic).collect()
}

/// Whether a program attached, and, apart from that, whether it saw traffic.
fn verdicts(link: &XdpReport) -> (Cell, Option<Cell>) {
    let mode = link.mode;
    let attached = match (link.proof, &link.program) {
        (Some(Evidence::Probe), _) => cell(GREEN, format_args!("{mode} XDP attached in driver mode")),
        (Some(Evidence::EarlierProbe), _) => cell(GREEN, format_args!("{mode} XDP was proved earlier")),
        (_, Some(program)) => cell(GREEN, format_args!("XDP {program} is attached in driver mode, and was left alone")),
        _ => cell(RED, format_args!("{mode} XDP is not proved")),
    };
    (attached, link.attached.then(|| traffic(&link.traffic)))
}

fn traffic(traffic: &Traffic) -> Cell {
    let packets = count(traffic.packets(), "packet");
    match (traffic.packets(), traffic.asked, traffic.replied) {
        (0, None, _) => cell(DIM, "saw no traffic: the interface is down, or has no gateway or neighbour to ask"),
        (0, Some(asked), false) => cell(DIM, format_args!("saw no traffic: {asked} did not reply")),
        (0, Some(asked), true) => cell(RED, format_args!("saw no traffic, although {asked} replied")),
        (_, Some(asked), true) => cell(GREEN, format_args!("saw traffic: {packets}, with a reply from {asked}")),
        _ => cell(GREEN, format_args!("saw traffic: {packets}")),
    }
}
