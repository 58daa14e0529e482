//! What hooks are told of the links.

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::finding::{Explain, Finding};
use crate::link::{Driver, Link, Mac};
use crate::node::{Node, NodeError, primary};
use crate::setting::{Kind, Values};
use crate::store::Record;

#[derive(Debug, Serialize, Deserialize)]
struct LinksReport {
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

/// Writes the report and gives the hooks' variables. Hooks may need neither, so trouble here is only a warning.
pub fn prepare(node: &Node, config: &Config, findings: &mut Vec<Finding>) -> Vec<(&'static str, String)> {
    let primary = primary::find(&node.machine.kernel);
    if let Err(error) = &primary {
        findings.push(Finding {
            fix: "if a hook needs PREJOIN_PRIMARY_INTERFACE, have it name the card".to_owned(),
            ..error.warning()
        });
    }
    let primary = primary.ok();
    findings.extend(write(node, config, primary.as_ref()).err().map(|error| error.warning()));
    vec![
        ("PREJOIN_PRIMARY_INTERFACE", primary.map(|link| link.name).unwrap_or_default()),
        ("PREJOIN_REPORT", node.store.path(LinksReport::FILE).display().to_string()),
    ]
}

fn write(node: &Node, config: &Config, primary: Option<&Link>) -> Result<(), NodeError> {
    let (host, primary) = (node.machine.as_host(), primary.map(|link| link.id));
    let mut links = Vec::new();
    for link in host.links()? {
        let rule = config.rule_for(&link, primary);
        if link.hardware || rule.is_some() {
            let kinds: Vec<_> =
                Kind::limiting_xdp().chain(rule.into_iter().flat_map(|rule| Kind::managed_by(rule))).collect();
            let card = host.read_card(link.id.index, kinds.iter().copied())?;
            links.push(ReportedLink {
                index: link.id.index,
                mac: link.mac,
                primary: Some(link.id) == primary,
                managed: rule.is_some(),
                up: link.is_up(),
                settings: kinds.into_iter().flat_map(|kind| card.values(kind)).collect(),
                name: link.name,
                driver: link.driver,
            });
        }
    }
    Ok(node.store.save(&LinksReport { links })?)
}
