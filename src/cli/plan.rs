use serde::Serialize;

use super::output::{BOLD, CYAN, Cell, DIM, Failure, Format, GREEN, PLAIN, Page, RED, Report, YELLOW, cell};
use super::{ConfigArg, Exit};
use crate::config::XdpMode;
use crate::finding::{Explain, Finding, Severity, any_error, count};
use crate::link::Driver;
use crate::node::Node;
use crate::node::serving::Consent;
use crate::plan::{Change, DropIn, LinkPlan, Plan, XdpPlan};
use crate::setting::Target;

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:\n  prejoin plan -c user-data.txt\n  prejoin plan --json | jq .changes")]
pub struct Command {
    #[command(flatten)]
    config: ConfigArg,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Planned {
    source: String,
    links: Vec<PlannedLink>,
    changes: Vec<Change>,
    drop_ins: Vec<DropIn>,
    needs_disruption: bool,
    findings: Vec<Finding>,
    #[serde(skip)]
    plan: Plan,
}

#[derive(Debug, Serialize)]
struct PlannedLink {
    name: String,
    driver: Driver,
    wanted: Vec<Target>,
    xdp: Option<XdpMode>,
    probe: bool,
}

impl Command {
    pub fn run(&self) -> Exit {
        self.format.show(self.plan())
    }

    fn plan(&self) -> Result<Planned, Failure> {
        let loaded = self.config.load()?;
        let node = Node::open()?;
        let mut plan = node.plan(&loaded.config)?;
        let consent = Consent(false).check(&node.store, plan.disruptions()).err();
        plan.findings.extend(consent.as_ref().map(|needed| needed.finding(Severity::Note)));
        let link = |plan: &LinkPlan| PlannedLink {
            name: plan.card.link.name.clone(),
            driver: plan.card.link.driver.clone(),
            wanted: plan.targets.values().flatten().cloned().collect(),
            xdp: plan.xdp.as_ref().map(|(mode, _)| *mode),
            probe: matches!(plan.xdp, Some((_, XdpPlan::Probe))),
        };
        Ok(Planned {
            source: loaded.source,
            links: plan.links.iter().map(link).collect(),
            changes: plan.changes().cloned().collect(),
            drop_ins: plan.drop_ins.clone(),
            needs_disruption: consent.is_some(),
            findings: [plan.findings.clone(), loaded.warnings].concat(),
            plan,
        })
    }
}

impl Report for Planned {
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
        heading(page, &link.card.link.name, &link.card.link.driver, []);
        page.table(&rows(link)).gap();
    }
    drop_ins(page, "networkd drop-ins, with a reload:", &plan.drop_ins);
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
    let changes = || link.steps.iter().flat_map(|step| &step.changes);
    let target = |target: &Target| match changes().find(|change| change.setting == target.setting) {
        Some(change) => change_row(cell(YELLOW, "~"), change),
        None => ["=".to_owned(), target.setting.clone(), target.value.to_string()].map(|text| (DIM, text)).into(),
    };
    let xdp = link.xdp.as_ref().map(|(mode, xdp)| {
        let (style, sign, text) = match xdp {
            XdpPlan::Probe if link.card.link.is_ena() && link.card.link.is_up() => {
                (CYAN, "?", "to be proved by a probe; restarts the queues twice".to_owned())
            }
            XdpPlan::Probe => (CYAN, "?", "to be proved by a probe".to_owned()),
            XdpPlan::Proved => (DIM, "=", "proved earlier".to_owned()),
            XdpPlan::InUse(program) => (DIM, "=", format!("in use by {program}")),
            XdpPlan::Impossible => (RED, "!", "not possible".to_owned()),
        };
        vec![cell(style, sign), cell(style, "xdp"), cell(style, format_args!("{mode}, {text}"))]
    });
    link.targets.values().flatten().map(target).chain(xdp).collect()
}

pub fn drop_ins(page: &mut Page, heading: &str, drop_ins: &[DropIn]) {
    let content = |mtu: Option<u32>| mtu.map_or("no drop-in".to_owned(), |mtu| format!("MTUBytes={mtu}"));
    let row = |DropIn { network_file, from, to, .. }: &DropIn| {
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
