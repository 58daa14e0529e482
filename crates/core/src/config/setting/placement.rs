//! What `irq`, `rps` and `xps` share: a choice of CPUs, and one value for each queue.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, SettingIssue};
use crate::model::{Allowed, CpuList, Expected, Key, Scalar, Target, Topology, Value, Why, scalar};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Placement {
    /// A list such as 2-7 or "0-3,8", all, or local: those of the interface's NUMA node. Offline CPUs are passed over.
    cpus: Cpus,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Cpus {
    All,
    Local,
    Listed(CpuList),
}

/// One queue's place among those that an interface will have.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub number: usize,
    pub of: usize,
}

impl Placement {
    /// Gives each reading its `share` of the CPUs. Queues from `planned_queues` up are about to go.
    pub fn resolve(
        &self,
        kind: &str,
        context: &Context<'_>,
        planned_queues: Option<u32>,
        share: fn(&CpuList, Queue) -> CpuList,
    ) -> Resolved {
        let cpus = match context.readings.values().next().map(|reading| &reading.allowed) {
            Some(Allowed::Among(topology)) => self.choose(kind, topology),
            _ => Err(context.unsupported(kind)),
        };
        let cpus = match cpus {
            Ok(cpus) => cpus,
            Err(refusal) => return vec![Err(refusal)],
        };
        let keys = || context.readings.keys().filter_map(|key| Some((key.queue()?.1 as usize, key)));
        let of = planned_queues.map(|queues| queues as usize).or(keys().map(|(queue, _)| queue + 1).max()).unwrap_or(0);
        let why = if self.cpus == Cpus::Local { Why::LocalCpus } else { Why::Configured };
        let target = |(number, key): (usize, &Key)| {
            Ok(Target { setting: key.clone(), value: Value::Cpus(share(&cpus, Queue { number, of })), why })
        };
        keys().filter(|(number, _)| *number < of).map(target).collect()
    }

    fn choose(&self, kind: &str, Topology { present, online, local }: &Topology) -> Result<CpuList, SettingIssue> {
        let refuse = |message| {
            Err(SettingIssue::refusal(
                message,
                "name CPUs that are there and online, or use `cpus: all` or `cpus: local`",
            ))
        };
        match &self.cpus {
            Cpus::All => Ok(online.clone()),
            Cpus::Local => {
                let local = local.as_ref().map(|local| local.within(online)).filter(|cpus| !cpus.is_empty());
                Ok(local.unwrap_or_else(|| online.clone()))
            }
            Cpus::Listed(listed) if !listed.without(present).is_empty() => {
                refuse(format!("{kind}.cpus names CPU {}, and this machine has {present}", listed.without(present)))
            }
            Cpus::Listed(listed) if listed.within(online).is_empty() => {
                refuse(format!("{kind}.cpus names only CPUs that are offline or isolated; it can use {online}"))
            }
            Cpus::Listed(listed) => Ok(listed.within(online)),
        }
    }
}

/// One CPU for each queue, round robin.
pub fn in_turn(cpus: &CpuList, queue: Queue) -> CpuList {
    cpus.iter().cycle().nth(queue.number).into_iter().collect()
}

impl FromStr for Cpus {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text.trim() {
            "all" => Ok(Self::All),
            "local" => Ok(Self::Local),
            list => list.parse().ok().filter(|cpus: &CpuList| !cpus.is_empty()).map(Self::Listed).ok_or(Expected),
        }
    }
}

impl fmt::Display for Cpus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Local => f.write_str("local"),
            Self::Listed(cpus) => cpus.fmt(f),
        }
    }
}

impl Scalar for Cpus {
    const EXPECTED: &str = r#"all, local, or CPUs as the kernel lists them, such as 2-7 or "0-3,8""#;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 0, "pattern": "^(all|local|[0-9]+(-[0-9]+)?(, ?[0-9]+(-[0-9]+)?)*)$"})
    }
}
scalar!(Cpus);
