//! `probe`: attaches to links as they are, with no config, and counts what arrives.

use std::time::Duration;

use serde::Serialize;

use crate::config::XdpMode;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity, list};
use crate::host::Machine;
use crate::link::{AttachMode, Link, Program};
use crate::plan::{Problem, disruption_by_probe};
use crate::xdp::{Attachment, Probe, Traffic, XdpReport};

const REFRESH_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Debug, Default, Serialize)]
pub struct Survey {
    pub links: Vec<XdpReport>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, thiserror::Error)]
enum SurveyError {
    #[error("there is no link {name}; the links here are {links}")]
    NoSuchLink { name: String, links: String },
    #[error("no link here has hardware behind it; the links are {links}")]
    NoCards { links: String },
    #[error("packets on {link} cannot be counted while another program is attached")]
    CannotCount { link: String },
}

/// Probes `links`. With a `duration`, stays attached and shows `watch` the counts as they grow.
pub fn survey(
    machine: &Machine,
    links: Vec<Link>,
    mode: XdpMode,
    duration: Option<Duration>,
    watch: &mut dyn FnMut(&[XdpReport]),
) -> Survey {
    let mut survey = Survey::default();
    let probe = match Probe::load(mode) {
        Ok(probe) => probe,
        Err(error) => return Survey { findings: vec![error.error()], ..survey },
    };

    let mut attachments = Vec::new();
    for link in links {
        if let Some((attachment, traffic)) = survey.attach(machine, &probe, link, mode, duration.is_some()) {
            // Without a duration there is no reason to keep a card's XDP hook taken.
            attachments.extend(duration.map(|_| (survey.links.len() - 1, attachment, traffic)));
        }
    }

    let Some(deadline) = duration.filter(|_| !attachments.is_empty()).map(Deadline::after) else { return survey };
    loop {
        watch(&survey.links);
        let is_over = deadline.sleep(REFRESH_INTERVAL).is_err();
        for (position, attachment, drawn) in &attachments {
            let traffic = Traffic { queues: attachment.counts(), ..drawn.clone() };
            survey.links[*position] = XdpReport::unproved(&attachment.link.name, mode).probed(traffic);
        }
        if is_over {
            return survey;
        }
    }
}

/// What probing these links would disturb. One that has a program is left alone.
pub fn disruptions(links: &[Link]) -> Vec<String> {
    links.iter().filter(|link| occupant(link).is_none()).map(disruption_by_probe).collect()
}

fn occupant(link: &Link) -> Option<Program> {
    link.program.clone().filter(|program| program.mode != AttachMode::Offload)
}

/// The named links, or else every card.
pub fn choose(machine: &Machine, names: &[String]) -> Result<Vec<Link>, Box<Finding>> {
    let all = machine.kernel.links().map_err(|error| error.error())?;
    if let Some(name) = names.iter().find(|name| all.iter().all(|link| link.name != **name)) {
        return Err(SurveyError::NoSuchLink { name: name.clone(), links: list(&all) }.error().into());
    }
    let is_chosen = |link: &&Link| if names.is_empty() { link.hardware } else { names.contains(&link.name) };
    let chosen: Vec<_> = all.iter().filter(is_chosen).cloned().collect();
    if chosen.is_empty() { Err(SurveyError::NoCards { links: list(&all) }.error().into()) } else { Ok(chosen) }
}

impl Survey {
    /// Adds a report for `link`, whatever comes of it.
    fn attach<'a>(
        &mut self,
        machine: &Machine,
        probe: &'a Probe,
        link: Link,
        mode: XdpMode,
        counting: bool,
    ) -> Option<(Attachment<'a>, Traffic)> {
        let report = XdpReport::unproved(&link.name, mode);
        if let Some(mut program) = occupant(&link) {
            program.name = crate::xdp::program_name(program.id);
            if program.mode == AttachMode::Driver {
                self.findings.extend(counting.then(|| SurveyError::CannotCount { link: link.name }.warning()));
                self.links.push(report.in_use(program));
            } else {
                self.findings.push(Problem::Occupied { link: link.name, program }.error());
                self.links.push(report);
            }
            return None;
        }
        match probe.attach(&machine.kernel, &link) {
            Ok(attachment) => {
                let traffic = attachment.draw_traffic(&machine.kernel);
                self.links.push(report.probed(traffic.clone()));
                Some((attachment, traffic))
            }
            Err(error) => {
                self.findings.push(machine.as_host().explain_probe(&link, mode, error, Severity::Error));
                self.links.push(report);
                None
            }
        }
    }
}

impl Explain for SurveyError {
    fn fix(&self) -> String {
        match self {
            Self::NoSuchLink { .. } | Self::NoCards { .. } => "name one of those links",
            Self::CannotCount { .. } => {
                "read that program's own counters, or `ethtool -S`; prejoin never displaces a program"
            }
        }
        .to_owned()
    }
}
