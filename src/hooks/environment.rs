//! What a hook is told of the node: variables, and a file with the report.

use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result, warning_of};
use prejoin_core::model::{Kind, Link, LinkId, Readiness, values_of};
use prejoin_core::plan::Audience;

use crate::apply::{Machine, read_link};
use crate::state::{LinksReport, Record, ReportedLink};
use crate::status::report_on;

pub struct Environment {
    pub variables: Vec<(&'static str, String)>,
    pub is_ready: bool,
    /// A hook may need neither the variables nor the report, so trouble with them is only this.
    pub warnings: Vec<Finding>,
}

/// Also writes the report. It reads every interface.
pub fn prepare_environment(
    machine: &Machine,
    config: &Config,
    primary: &Result<Link>,
) -> Environment {
    let mut warnings = Vec::new();
    if let Err(unknown) = primary {
        let fix = "if a hook needs PREJOIN_PRIMARY_INTERFACE, have it name the interface";
        warnings.push(Finding::warning(&unknown.message, fix));
    }
    let primary = primary.as_ref().ok();
    let links = machine.kernel.links().unwrap_or_default();
    let readiness = report_on(machine, &links, false, Audience::Hook).readiness;
    let is_ready = readiness.ready;
    warnings.extend(warning_of(write_report(
        machine,
        config,
        primary.map(|link| link.id),
        links,
        readiness,
    )));
    let variables = vec![
        (
            "PREJOIN_PRIMARY_INTERFACE",
            primary.map(|link| link.name.clone()).unwrap_or_default(),
        ),
        ("PREJOIN_READY", is_ready.to_string()),
        (
            "PREJOIN_REPORT",
            machine.state.path(LinksReport::FILE).display().to_string(),
        ),
    ];
    Environment {
        variables,
        is_ready,
        warnings,
    }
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
