//! `rps` and `xps`: packet steering in software (`Documentation/networking/scaling.rst`).

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::placement::{Placement, Queue, in_turn};
use super::{Resolved, Setting, SettingContext};
use crate::model::{CpuList, Direction, Kind};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Rps(Placement);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Xps(Placement);

impl Setting for Rps {
    /// Each RX queue spreads its flows over all of the CPUs.
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        self.0.resolve(
            Kind::Rps,
            context,
            context.planned_queues(Direction::Rx),
            |cpus, _| cpus.clone(),
        )
    }
}

impl Setting for Xps {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        self.0.resolve(
            Kind::Xps,
            context,
            context.planned_queues(Direction::Tx),
            dealt,
        )
    }
}

/// Deals the CPUs out over the TX queues, so that each has a queue of its own to use. With too few, they repeat.
fn dealt(cpus: &CpuList, queue: Queue) -> CpuList {
    in_turn(cpus, queue)
        .iter()
        .chain(cpus.iter().skip(queue.number).step_by(queue.of))
        .collect()
}
