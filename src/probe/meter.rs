//! Measures one link's traffic over time: by the probe's counts, or else by the driver's.

use std::collections::BTreeMap;
use std::time::Instant;

use prejoin_core::driver::ena::Counter;
use prejoin_core::model::{Growth, Link, Traffic, XdpReport};

use crate::apply::Host;
use crate::bpf::Attachment;

pub struct Meter<'a> {
    host: &'a dyn Host,
    link: &'a Link,
    attachment: Option<Attachment<'a>>,
    is_the_probe: bool,
    first: Sample,
    latest: Sample,
}

#[derive(Clone)]
struct Sample {
    at: Instant,
    traffic: Traffic,
    allowances: BTreeMap<String, u64>,
    xdp: BTreeMap<String, u64>,
}

impl<'a> Meter<'a> {
    pub fn start(host: &'a dyn Host, link: &'a Link, attachment: Option<Attachment<'a>>, report: &XdpReport) -> Self {
        let is_the_probe = attachment.is_some() && report.object.is_none();
        let first = Sample::take(host, link, attachment.as_ref(), is_the_probe);
        Self { host, link, attachment, is_the_probe, latest: first.clone(), first }
    }

    pub fn has_something_to_count(&self) -> bool {
        self.is_the_probe || !self.first.xdp.is_empty()
    }

    /// The rates are those since the last reading, and in the last one those of the whole time.
    pub fn read_into(&mut self, report: &mut XdpReport, is_last: bool) {
        let now = Sample::take(self.host, self.link, self.attachment.as_ref(), self.is_the_probe);
        let seconds_since = |then: &Sample| now.at.duration_since(then.at).as_secs_f64();
        if self.is_the_probe {
            let then = if is_last { &self.first } else { &self.latest };
            *report = report.clone().probed(now.traffic.clone().with_rates(&then.traffic, seconds_since(then)));
        }
        report.growth = Some(Growth {
            seconds: seconds_since(&self.first),
            allowances_exceeded: growth(&self.first.allowances, &now.allowances),
            driver_counters: growth(&self.first.xdp, &now.xdp),
        });
        self.latest = now;
    }
}

impl Sample {
    fn take(host: &dyn Host, link: &Link, attachment: Option<&Attachment<'_>>, is_the_probe: bool) -> Self {
        let allowance = |(name, value): (String, u64)| match Counter::named(&name)? {
            Counter::AllowanceExceeded(allowance) => Some((allowance.to_owned(), value)),
            _ => None,
        };
        Self {
            at: Instant::now(),
            traffic: attachment.map(|attached| attached.traffic()).unwrap_or_default(),
            allowances: host.counters(link).into_iter().filter_map(allowance).collect(),
            xdp: if is_the_probe { BTreeMap::new() } else { host.xdp_counters(link) },
        }
    }
}

/// A counter that has gone back was reset, and has grown by what it has now.
fn growth(then: &BTreeMap<String, u64>, now: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    now.iter()
        .map(|(name, now)| (name.clone(), now.checked_sub(*then.get(name).unwrap_or(&0)).unwrap_or(*now)))
        .collect()
}
