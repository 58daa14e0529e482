//! `rps` and `xps`: packet steering in software (`Documentation/networking/scaling.rst`), through sysfs.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::placement::{Placement, Queue, in_turn, queue_of};
use super::{Allowed, Context, Reading, Readings, Resolved, Setting, Value, Values, queues};
use crate::cpus::CpuList;
use crate::kernel::sysfs::{Steering, isolated_cpus};
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rps(Placement);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Xps(Placement);

impl Setting for Rps {
    const FOLLOWS_QUEUES: bool = true;

    /// Each RX queue spreads its flows over all of the CPUs.
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let planned_queues = queues::planned(context, queues::RX);
        given.map_or_else(Vec::new, |Self(placement)| {
            placement.resolve("rps", context, planned_queues, |cpus, _| cpus.clone())
        })
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        read(kernel, link, Steering::Rps)
    }

    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        values(kernel, link, Steering::Rps)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        write(kernel, link, Steering::Rps, values)
    }
}

impl Setting for Xps {
    const FOLLOWS_QUEUES: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let planned_queues = queues::planned(context, queues::TX);
        given.map_or_else(Vec::new, |Self(placement)| placement.resolve("xps", context, planned_queues, dealt))
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        read(kernel, link, Steering::Xps)
    }

    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        values(kernel, link, Steering::Xps)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        write(kernel, link, Steering::Xps, values)
    }
}

/// Deals the CPUs out over the TX queues, so that each has a queue of its own to use. With too few, they repeat.
fn dealt(cpus: &CpuList, queue: Queue) -> CpuList {
    in_turn(cpus, queue).iter().chain(cpus.iter().skip(queue.number).step_by(queue.of)).collect()
}

fn read(kernel: &Kernel, link: &Link, steering: Steering) -> Result<Readings, KernelError> {
    let mut topology = kernel.topology(link)?;
    if steering == Steering::Rps {
        // `store_rps_map` drops them without a word.
        topology.online = topology.online.without(&isolated_cpus());
    }
    let allowed = Allowed::Among(Rc::new(topology));
    let reading = |(setting, value)| (setting, Reading::new(value, allowed.clone()));
    Ok(values(kernel, link, steering)?.into_iter().map(reading).collect())
}

fn values(kernel: &Kernel, link: &Link, steering: Steering) -> Result<Values, KernelError> {
    let value = |(queue, cpus)| (format!("{steering}.{queue}"), Value::Cpus(cpus));
    Ok(kernel.steering(link, steering)?.into_iter().enumerate().map(value).collect())
}

fn write(kernel: &Kernel, link: &Link, steering: Steering, values: &Values) -> Result<(), KernelError> {
    let mut masks = values.iter().filter_map(|(setting, value)| queue_of(setting).zip(value.cpus()));
    masks.try_for_each(|(queue, cpus)| kernel.steer(link, steering, queue, cpus))
}
