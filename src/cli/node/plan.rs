use prejoin_core::driver;
use prejoin_core::finding::{Finding, any_error, count, list};
use prejoin_core::model::{Key, Target};
use prejoin_core::plan::{LinkPlan, Plan, XdpPlan};
use prejoin_tools::cli::arguments::ConfigArg;
use prejoin_tools::cli::output::{Exit, Format, Report};
use prejoin_tools::cli::page::{BOLD, CYAN, Cell, DIM, Page, RED, YELLOW, cell};

use super::common::show;
use super::tables::{change_row, change_rows, drop_in_row, link_heading};
use crate::apply::{Machine, Preview, preview};

pub fn plan_this_node(config: &ConfigArg, format: Format) -> Exit {
    show(
        format,
        config
            .load()
            .and_then(|loaded| Ok(preview(&Machine::open()?, &loaded)?)),
    )
}

impl Report for Preview {
    fn describe(&self, page: &mut Page) {
        page.line(DIM, format_args!("Config: {}", self.source));
        describe(&self.plan, page.gap());
    }

    fn findings(&self) -> &[Finding] {
        &self.findings
    }
}

pub fn describe(plan: &Plan, page: &mut Page) {
    let detaches: Vec<_> = plan
        .detaches
        .iter()
        .flat_map(|detach| detach.step.changes.clone())
        .collect();
    page.section("No longer in the config:", change_rows(&detaches));
    for link in &plan.links {
        link_heading(page, &link.link().name, &link.link().driver, "");
        let targets = link
            .targets
            .values()
            .flatten()
            .map(|target| target_row(link, target));
        page.table(targets.chain(xdp_row(link))).gap();
    }
    page.section(
        "networkd drop-ins, with a reload:",
        plan.drop_ins.iter().map(drop_in_row),
    );
    page.section(
        "The kernel will change along with those:",
        change_rows(&plan.side_effects),
    );
    let changes = plan.changes().count() + plan.drop_ins.len();
    let probes = plan.probes().count();
    if any_error(&plan.findings) {
        page.line(
            RED.bold(),
            "Apply would refuse this plan, and change nothing.",
        );
    } else if changes + probes == 0 {
        page.line(BOLD, "Nothing to do.");
    } else {
        page.line(
            BOLD,
            format_args!(
                "Plan: {}, {}.",
                count(changes, "change"),
                count(probes, "probe")
            ),
        );
    }
}

fn target_row(link: &LinkPlan, target: &Target) -> Vec<Cell> {
    let Some(change) = link
        .changes()
        .find(|change| change.setting == target.setting)
    else {
        return vec![
            cell(DIM, "="),
            cell(DIM, &target.setting),
            cell(DIM, &target.value),
        ];
    };
    let restarts = if change.restarts_queues {
        "; restarts the queues"
    } else {
        ""
    };
    let mut row = change_row(cell(YELLOW, "~"), change);
    row.push(cell(DIM, format_args!("{}{restarts}", change.why)));
    row
}

fn xdp_row(link: &LinkPlan) -> Option<Vec<Cell>> {
    let (mode, xdp) = link.xdp.as_ref()?;
    let (style, sign) = match xdp {
        XdpPlan::Probe => (CYAN, "?"),
        XdpPlan::Proved | XdpPlan::ByProgram | XdpPlan::InUse(_) => (DIM, "="),
        XdpPlan::Impossible => (RED, "!"),
    };
    let restarts = *xdp == XdpPlan::Probe
        && driver::of(&link.link().driver).probe_restarts_queues
        && link.link().is_up();
    let cost = if restarts && link.target(&Key::Program).is_none() {
        "; restarts the queues twice"
    } else {
        ""
    };
    let checks = link.checks();
    let checks = if checks.is_empty() {
        String::new()
    } else {
        format!("; checks: {}", list(checks))
    };
    Some(vec![
        cell(style, sign),
        cell(style, "xdp"),
        cell(style, format_args!("{mode}, {xdp}{checks}{cost}")),
    ])
}
