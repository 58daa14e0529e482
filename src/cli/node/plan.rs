use prejoin_core::driver;
use prejoin_core::finding::{Finding, any_error, count, list};
use prejoin_core::model::{Change, Driver, DropIn, Key, Target};
use prejoin_core::plan::{LinkPlan, Plan, XdpPlan};

use super::apply;
use crate::apply::{Machine, Preview, tune};
use crate::cli::output::{BOLD, CYAN, Cell, DIM, Format, GREEN, PLAIN, Page, RED, Report, YELLOW, cell};
use crate::cli::{ConfigArg, Exit};

pub fn plan_this_node(config: &ConfigArg, format: Format) -> Exit {
    format.show(config.load().and_then(|loaded| Ok(tune::preview(&Machine::default(), &loaded)?)))
}

impl Report for Preview {
    fn describe(&self, page: &mut Page) {
        page.line(DIM, format_args!("Config: {}", self.source));
        describe(&self.plan, page.gap());
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        Exit::unless(any_error(&self.findings))
    }
}

pub fn describe(plan: &Plan, page: &mut Page) {
    for link in &plan.links {
        heading(page, &link.link().name, &link.link().driver, []);
        page.table(&rows(link)).gap();
    }
    drop_ins(page, "networkd drop-ins, with a reload:", &plan.drop_ins);
    apply::changes(page, "The kernel will change along with those:", &plan.side_effects);
    let (changes, probes) = (plan.changes().count() + plan.drop_ins.len(), plan.probes().count());
    if any_error(&plan.findings) {
        page.line(RED.bold(), "Apply would refuse this plan, and change nothing.");
    } else if changes + probes == 0 {
        page.line(BOLD, "Nothing to do.");
    } else {
        page.line(BOLD, format_args!("Plan: {}, {}.", count(changes, "change"), count(probes, "probe")));
    }
}

pub fn heading<'a>(page: &mut Page, link: &str, driver: &Driver, remarks: impl IntoIterator<Item = &'a str>) {
    let mut about = format!("{} {}", driver.name, driver.version).trim_end().to_owned();
    about.extend(remarks.into_iter().flat_map(|remark| [", ", remark]));
    page.put(BOLD, link).line(DIM, format_args!(" ({about})"));
}

fn rows(link: &LinkPlan) -> Vec<Vec<Cell>> {
    let target = |target: &Target| match link.changes().find(|change| change.setting == target.setting) {
        Some(change) => change_row(cell(YELLOW, "~"), change),
        None => ["=".to_owned(), target.setting.to_string(), target.value.to_string()].map(|text| (DIM, text)).into(),
    };
    let xdp = link.xdp.as_ref().map(|(mode, xdp)| {
        let (style, sign) = match xdp {
            XdpPlan::Probe => (CYAN, "?"),
            XdpPlan::Proved | XdpPlan::ByProgram | XdpPlan::InUse(_) => (DIM, "="),
            XdpPlan::Impossible => (RED, "!"),
        };
        let restarts =
            *xdp == XdpPlan::Probe && driver::of(&link.link().driver).probe_restarts_queues && link.link().is_up();
        let cost = if restarts && link.target(&Key::Program).is_none() { "; restarts the queues twice" } else { "" };
        let checks = link.checks();
        let checks = if checks.is_empty() { String::new() } else { format!("; checks: {}", list(checks)) };
        vec![cell(style, sign), cell(style, "xdp"), cell(style, format_args!("{mode}, {xdp}{checks}{cost}"))]
    });
    link.targets.values().flatten().map(target).chain(xdp).collect()
}

pub fn drop_ins(page: &mut Page, heading: &str, drop_ins: &[DropIn]) {
    let content = |mtu: Option<u32>| mtu.map_or("no drop-in".to_owned(), |mtu| format!("MTUBytes={mtu}"));
    let row = |DropIn { network_file, from, to, .. }: &DropIn| {
        if from == to {
            return vec![
                cell(PLAIN, network_file),
                cell(PLAIN, content(*to)),
                cell(YELLOW, "with a reload that was owed"),
            ];
        }
        vec![cell(PLAIN, network_file), cell(RED, content(*from)), cell(PLAIN, "->"), cell(GREEN, content(*to))]
    };
    if !drop_ins.is_empty() {
        page.line(BOLD, heading).table(&drop_ins.iter().map(row).collect::<Vec<_>>()).gap();
    }
}

pub fn change_row(first: Cell, change: &Change) -> Vec<Cell> {
    let restarts = if change.restarts_queues { "; restarts the queues" } else { "" };
    vec![
        first,
        cell(PLAIN, &change.setting),
        cell(RED, &change.from),
        cell(PLAIN, "->"),
        cell(GREEN, &change.to),
        cell(DIM, format_args!("{}{restarts}", change.why)),
    ]
}
