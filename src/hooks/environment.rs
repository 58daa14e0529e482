//! What a hook is told of the node: variables, and a file with the report.

use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{Kind, Link, LinkId, Readiness, values_of};

use crate::apply::{Machine, read_link};
use crate::state::{LinksReport, Record, ReportedLink};
use crate::status::report_on;

/// Writes the report and gives the variables. A hook may need neither, so trouble here is only a warning.
pub fn prepare_environment(
    machine: &Machine,
    config: &Config,
    primary: &Result<Link>,
    findings: &mut Vec<Finding>,
) -> [(&'static str, String); 3] {
    if let Err(unknown) = primary {
        let fix = "if a hook needs PREJOIN_PRIMARY_INTERFACE, have it name the interface";
        findings.push(Finding::warning(&unknown.message, fix));
    }
    let primary = primary.as_ref().ok();
    let links = machine.kernel.links().unwrap_or_default();
    let readiness = report_on(machine, &links, false).readiness;
    let is_ready = readiness.ready;
    findings.extend(warning_of(write_report(
        machine,
        config,
        primary.map(|link| link.id),
        links,
        readiness,
    )));
    [
        (
            "PREJOIN_PRIMARY_INTERFACE",
            primary.map(|link| link.name.clone()).unwrap_or_default(),
        ),
        ("PREJOIN_READY", is_ready.to_string()),
        (
            "PREJOIN_REPORT",
            machine.state.path(LinksReport::FILE).display().to_string(),
        ),
    ]
}

fn write_report(
    machine: &Machine,
    config: &Config,
    primary: Option<LinkId>,
    all: Vec<Link>,
    readiness: Readiness,
) -> Result<()> {
    let mut links = Vec::new();
    for link in all {
        let rule = config.rule_for(&link, primary);
        if link.hardware || rule.is_some() {
            let kinds = Kind::LIMITING_XDP
                .into_iter()
                .chain(rule.into_iter().flat_map(|rule| rule.managed_kinds()));
            let observed = read_link(machine, link.id.index, kinds)?;
            links.push(ReportedLink {
                index: link.id.index,
                mac: link.mac,
                primary: Some(link.id) == primary,
                managed: rule.is_some(),
                up: link.is_up(),
                settings: observed.readings.values().flat_map(values_of).collect(),
                name: link.name,
                driver: link.driver,
            });
        }
    }
    machine.state.replace(&LinksReport { readiness, links })
}
