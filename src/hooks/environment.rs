//! What a hook is told of the node: variables, and a file with the report.

use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Severity};
use prejoin_core::model::{Driver, Kind, Link, Mac, Readiness, Values};
use serde::{Deserialize, Serialize};

use crate::apply::{Host, NodeError, read_link};
use crate::state::Record;
use crate::status::{self, Known};

#[derive(Debug, Serialize, Deserialize)]
struct LinksReport {
    #[serde(flatten)]
    readiness: Readiness,
    links: Vec<ReportedLink>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ReportedLink {
    name: String,
    index: u32,
    mac: Option<Mac>,
    driver: Driver,
    primary: bool,
    /// Whether a rule governs it.
    managed: bool,
    up: bool,
    settings: Values,
}

impl Record for LinksReport {
    const FILE: &str = "links.json";
}

/// Writes the report and gives the variables. A hook may need neither, so trouble here is only a warning.
pub fn prepare(
    host: &dyn Host,
    config: &Config,
    primary: Result<&Link, &Finding>,
    findings: &mut Vec<Finding>,
) -> [(&'static str, String); 3] {
    let fix = "if a hook needs PREJOIN_PRIMARY_INTERFACE, have it name the interface";
    findings.extend(primary.err().map(|unknown| Finding::warning(&unknown.message, fix)));
    let known = Known { links: host.links().unwrap_or_default(), ..Known::default() };
    let readiness = status::report(host, &known, None).readiness;
    let is_ready = readiness.ready;
    let written = write(host, config, primary.ok(), known.links, readiness);
    findings.extend(written.err().map(|error| error.finding.graded(Severity::Warning)));
    [
        ("PREJOIN_PRIMARY_INTERFACE", primary.map(|link| link.name.clone()).unwrap_or_default()),
        ("PREJOIN_READY", is_ready.to_string()),
        ("PREJOIN_REPORT", host.store().path(LinksReport::FILE).display().to_string()),
    ]
}

fn write(
    host: &dyn Host,
    config: &Config,
    primary: Option<&Link>,
    all: Vec<Link>,
    readiness: Readiness,
) -> Result<(), NodeError> {
    let (primary, mut links) = (primary.map(|link| link.id), Vec::new());
    for link in all {
        let rule = config.rule_for(&link, primary);
        if link.hardware || rule.is_some() {
            let kinds = Kind::LIMITING_XDP.into_iter().chain(rule.into_iter().flat_map(|rule| rule.managed_kinds()));
            let observed = read_link(host, link.id.index, kinds)?;
            links.push(ReportedLink {
                index: link.id.index,
                mac: link.mac,
                primary: Some(link.id) == primary,
                managed: rule.is_some(),
                up: link.is_up(),
                settings: observed.readings.keys().flat_map(|kind| observed.values(*kind)).collect(),
                name: link.name,
                driver: link.driver,
            });
        }
    }
    Ok(host.store().save(&LinksReport { readiness, links })?)
}
