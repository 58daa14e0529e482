//! How `probe` and `apply` show what is known of XDP on each interface.

use std::collections::BTreeMap;

use anstyle::Style;
use prejoin_core::finding::count;
use prejoin_core::model::{CheckResult, Evidence, ObjectReport, QueueCount, Traffic, XdpReport};
use prejoin_tools::cli::page::{BOLD, CYAN, Cell, DIM, GREEN, PLAIN, Page, RED, YELLOW, cell};

const BAR_WIDTH: u64 = 24;

pub fn describe(links: &[XdpReport], page: &mut Page) {
    for link in links {
        let (style, attached) = attachment(link);
        page.put(BOLD, &link.link)
            .put(PLAIN, ": ")
            .line(style, attached);
        page.table(remarks(link).into_iter().map(|remark| vec![remark]));
        if link.observations.is_empty() || link.growth.is_some() {
            queues(&link.traffic.queues, page);
        }
        if let Some(growth) = &link.growth {
            counters(
                page,
                "the driver's XDP counters that grew",
                PLAIN,
                &growth.driver_counters,
                growth.seconds,
            );
            counters(
                page,
                "EC2's allowances that were exceeded",
                RED,
                &growth.allowances_exceeded,
                growth.seconds,
            );
        }
        checks(link, page);
    }
}

/// For `apply`: one line for each interface, and then its checks.
pub fn summarize(links: &[XdpReport], page: &mut Page) {
    for link in links {
        page.table([[cell(BOLD, &link.link), attachment(link)]
            .into_iter()
            .chain(remarks(link))
            .collect()]);
        checks(link, page);
    }
}

pub fn result(result: CheckResult) -> Cell {
    let style = match result {
        CheckResult::Works => GREEN,
        CheckResult::Failed => RED,
        CheckResult::Unsupported | CheckResult::NotTried => YELLOW,
    };
    cell(style, result)
}

fn attachment(link: &XdpReport) -> Cell {
    let mode = link.mode;
    match (link.proof, &link.program, &link.object) {
        (Some(_), _, Some(object)) => cell(
            GREEN,
            format_args!(
                "program {} loaded, and attached in driver mode",
                object.name
            ),
        ),
        (None, _, Some(object)) => cell(
            RED,
            format_args!("program {} loaded, and did not attach", object.name),
        ),
        (Some(Evidence::Probe), ..) => {
            cell(GREEN, format_args!("{mode} XDP attached in driver mode"))
        }
        (Some(Evidence::EarlierProbe), ..) => {
            cell(GREEN, format_args!("{mode} XDP was proved earlier"))
        }
        (Some(Evidence::Program), Some(program), _) => cell(
            GREEN,
            format_args!("XDP {program} is attached in driver mode"),
        ),
        (_, Some(program), _) => cell(
            GREEN,
            format_args!("XDP {program} is attached in driver mode, and was left alone"),
        ),
        _ => cell(RED, format_args!("{mode} XDP is not proved")),
    }
}

fn remarks(link: &XdpReport) -> Vec<Cell> {
    let Some(object) = &link.object else {
        return if link.proof == Some(Evidence::Probe) {
            vec![traffic(&link.traffic)]
        } else {
            Vec::new()
        };
    };
    if !link.attached {
        return vec![frags(object)];
    }
    let gateway = match (link.traffic.asked, link.traffic.replied) {
        (Some(gateway), true) => cell(GREEN, format_args!("{gateway} still answers through it")),
        (Some(gateway), false) => cell(RED, format_args!("{gateway} stopped answering")),
        (None, _) => cell(
            DIM,
            "no gateway or neighbour answered before, so it is not known to pass any packet",
        ),
    };
    vec![gateway, frags(object)]
}

fn frags(object: &ObjectReport) -> Cell {
    match (object.needs_frags, object.has_frags) {
        (Some(true), true) => cell(PLAIN, "it needs frags at this MTU, and is built for them"),
        (Some(true), false) => cell(
            RED,
            "it needs frags at this MTU, and is not built for them (section xdp.frags)",
        ),
        (Some(false), _) => cell(PLAIN, "it does not need frags at this MTU"),
        (None, _) => cell(
            DIM,
            "whether it needs frags at this MTU is not known for this driver",
        ),
    }
}

fn traffic(traffic: &Traffic) -> Cell {
    let packets = count(traffic.packets(), "packet");
    match (traffic.packets(), traffic.asked, traffic.replied) {
        (0, None, _) => cell(
            DIM,
            "saw no traffic: the interface is down, or has no gateway or neighbour to ask",
        ),
        (0, Some(asked), false) => cell(DIM, format_args!("saw no traffic: {asked} did not reply")),
        (0, Some(asked), true) => cell(
            RED,
            format_args!("saw no traffic, although {asked} replied"),
        ),
        (_, Some(asked), true) => cell(
            GREEN,
            format_args!("saw traffic: {packets}, with a reply from {asked}"),
        ),
        _ => cell(GREEN, format_args!("saw traffic: {packets}")),
    }
}

fn checks(link: &XdpReport, page: &mut Page) {
    let mut rows = Vec::new();
    for (check, found) in &link.checks {
        let reason = link
            .observations
            .get(check)
            .map(|seen| cell(DIM, seen.reason(*check)));
        if reason.is_some() || *found != CheckResult::NotTried {
            rows.push(
                [cell(PLAIN, format_args!("  {check}")), result(*found)]
                    .into_iter()
                    .chain(reason)
                    .collect(),
            );
        }
    }
    page.table(rows);
}

fn queues(queues: &[QueueCount], page: &mut Page) {
    let busiest = queues
        .iter()
        .map(|queue| queue.packets)
        .max()
        .unwrap_or(0)
        .max(1);
    let mut rows = Vec::new();
    for queue in queues {
        let mut row = vec![
            cell(PLAIN, format_args!("RX queue {}", queue.queue)),
            cell(PLAIN, count(queue.packets, "packet")),
        ];
        if let Some(rate) = queue.rate {
            row.extend([
                scaled(rate.packets_per_second, "pps"),
                scaled(rate.bits_per_second, "bit/s"),
            ]);
        }
        row.extend(
            queue
                .matched
                .map(|matched| cell(PLAIN, format_args!("{matched} for the port"))),
        );
        row.push(cell(
            DIM,
            format_args!("largest frame {}", queue.largest_frame),
        ));
        row.push(cell(
            CYAN,
            (0..(queue.packets * BAR_WIDTH).div_ceil(busiest))
                .map(|_| '#')
                .collect::<String>(),
        ));
        rows.push(row);
    }
    page.table(rows);
}

#[expect(clippy::cast_precision_loss, reason = "only three digits are shown")]
fn counters(
    page: &mut Page,
    heading: &str,
    style: Style,
    counters: &BTreeMap<String, u64>,
    seconds: f64,
) {
    let mut rows = Vec::new();
    for (name, &grown) in counters.iter().filter(|(_, grown)| **grown > 0) {
        let rate = scaled(grown as f64 / seconds, "pps");
        rows.push(vec![
            cell(style, format_args!("  {name}")),
            cell(style, format_args!("+{grown}")),
            rate,
        ]);
    }
    if !counters.is_empty() {
        page.line(
            PLAIN,
            format_args!("  {heading}:{}", if rows.is_empty() { " none" } else { "" }),
        )
        .table(rows);
    }
}

fn scaled(rate: f64, unit: &str) -> Cell {
    let (size, prefix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
        .into_iter()
        .find(|(size, _)| rate >= *size)
        .unwrap_or((1.0, ""));
    cell(PLAIN, format_args!("{:.1} {prefix}{unit}", rate / size))
}
