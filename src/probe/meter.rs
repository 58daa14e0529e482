//! Measures one link's traffic over time: by the probe's counts, or else by the driver's.

use std::collections::BTreeMap;
use std::time::Instant;

use prejoin_core::driver::ena::Counter;
use prejoin_core::model::{Growth, Link, Traffic, XdpReport};

use crate::bpf::Attachment;
use crate::kernel::Kernel;

pub struct Meter<'a> {
    kernel: &'a Kernel,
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
    pub fn start(
        kernel: &'a Kernel,
        link: &'a Link,
        attachment: Option<Attachment<'a>>,
        report: &XdpReport,
    ) -> Self {
        let is_the_probe = attachment.is_some() && report.object.is_none();
        let first = Sample::take(kernel, link, attachment.as_ref(), is_the_probe);
        Self {
            kernel,
            link,
            attachment,
            is_the_probe,
            latest: first.clone(),
            first,
        }
    }

    pub fn has_something_to_count(&self) -> bool {
        self.is_the_probe || !self.first.xdp.is_empty()
    }

    /// The rates are those since the last reading, and in the last one those of the whole time.
    pub fn read_into(&mut self, report: &mut XdpReport, is_last: bool) {
        let now = Sample::take(
            self.kernel,
            self.link,
            self.attachment.as_ref(),
            self.is_the_probe,
        );
        if self.is_the_probe {
            let then = if is_last { &self.first } else { &self.latest };
            *report = report.clone().probed(
                now.traffic
                    .clone()
                    .with_rates(&then.traffic, now.seconds_since(then)),
            );
        }
        report.growth = Some(Growth {
            seconds: now.seconds_since(&self.first),
            allowances_exceeded: growth(&self.first.allowances, &now.allowances),
            driver_counters: growth(&self.first.xdp, &now.xdp),
        });
        self.latest = now;
    }
}

impl Sample {
    fn seconds_since(&self, earlier: &Self) -> f64 {
        self.at.duration_since(earlier.at).as_secs_f64()
    }

    fn take(
        kernel: &Kernel,
        link: &Link,
        attachment: Option<&Attachment<'_>>,
        is_the_probe: bool,
    ) -> Self {
        let mut allowances = BTreeMap::new();
        for (name, value) in kernel.counters(link) {
            if let Some(Counter::AllowanceExceeded(allowance)) = Counter::named(&name) {
                allowances.insert(allowance.to_owned(), value);
            }
        }
        Self {
            at: Instant::now(),
            traffic: attachment
                .map(|attached| attached.traffic())
                .unwrap_or_default(),
            allowances,
            xdp: if is_the_probe {
                BTreeMap::new()
            } else {
                kernel.xdp_counters(link)
            },
        }
    }
}

/// A counter that has gone back was reset, and has grown by what it has now.
fn growth(then: &BTreeMap<String, u64>, now: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
    now.iter()
        .map(|(name, now)| {
            (
                name.clone(),
                now.checked_sub(*then.get(name).unwrap_or(&0))
                    .unwrap_or(*now),
            )
        })
        .collect()
}
