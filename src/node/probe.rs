//! `probe`: attaches to links as they are, with no config, and counts what arrives.

use std::time::Duration;

use serde::Serialize;

use super::{Consent, NodeError};
use crate::apply;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, list};
use crate::linux::Host;
use crate::model::{AttachMode, Link, XdpMode, XdpReport};
use crate::plan::Disruption;

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Default, Serialize)]
pub struct Probed {
    pub links: Vec<XdpReport>,
    pub findings: Vec<Finding>,
}

/// Probes the named links, or else every hardware link. With a `duration`, stays attached and shows `watch` the
/// counts as they grow.
pub fn run(
    host: &dyn Host,
    names: &[String],
    mode: XdpMode,
    duration: Option<Duration>,
    consent: &Consent,
    watch: &mut dyn FnMut(&[XdpReport]),
) -> Result<Probed, NodeError> {
    let links = choose(host, names)?;
    let free =
        links.iter().filter(|link| link.program.as_ref().is_none_or(|program| program.mode == AttachMode::Offload));
    consent.check(host, &free.map(|link| Disruption::Probe(link.name.clone())).collect::<Vec<_>>())?;
    if let Err(error) = host.load_probe(mode) {
        return Ok(Probed { links: Vec::new(), findings: vec![error.error()] });
    }

    let (mut probed, mut attachments) = (Probed::default(), Vec::new());
    for link in &links {
        let (report, attachment) = apply::probe(host, link, mode).unwrap_or_else(|finding| {
            probed.findings.push(*finding);
            (XdpReport::unproved(&link.name, mode), None)
        });
        if duration.is_some() && report.program.is_some() {
            let message = format!("packets on {} cannot be counted while another program is attached", link.name);
            let fix = "read that program's own counters, or `ethtool -S`; prejoin never displaces a program";
            probed.findings.push(Finding::warning(message, fix));
        }
        // Without a duration there is no reason to keep a link's XDP hook taken.
        attachments.extend(attachment.filter(|_| duration.is_some()).map(|traffic| (probed.links.len(), traffic)));
        probed.links.push(report);
    }

    let mut deadline = duration.filter(|_| !attachments.is_empty()).map(Deadline::after);
    while let Some(running) = deadline {
        watch(&probed.links);
        deadline = running.sleep(REFRESH_INTERVAL).is_ok().then_some(running);
        for (position, traffic) in &attachments {
            probed.links[*position] = probed.links[*position].clone().probed(traffic());
        }
    }
    Ok(probed)
}

fn choose(host: &dyn Host, names: &[String]) -> Result<Vec<Link>, NodeError> {
    let all = host.links()?;
    let is_chosen = |link: &&Link| if names.is_empty() { link.hardware } else { names.contains(&link.name) };
    let chosen: Vec<_> = all.iter().filter(is_chosen).cloned().collect();
    let message = match names.iter().find(|name| chosen.iter().all(|link| link.name != **name)) {
        Some(name) => format!("there is no interface {name}; the interfaces here are {}", list(&all)),
        None if chosen.is_empty() => {
            format!("no interface here has hardware behind it; the interfaces are {}", list(&all))
        }
        None => return Ok(chosen),
    };
    Err(Finding::error(message, "name one of those interfaces").into())
}
