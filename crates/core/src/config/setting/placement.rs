//! What `irq`, `rps` and `xps` share: a choice of CPUs, and one value for each queue.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resolved, SettingContext, SettingIssue};
use crate::model::{Allowed, CpuList, Kind, Target, Topology, Value, Why, one_word};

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
        kind: Kind,
        context: &SettingContext<'_>,
        planned_queues: Option<u32>,
        share: fn(&CpuList, Queue) -> CpuList,
    ) -> Resolved {
        let cpus = match context
            .readings
            .values()
            .next()
            .map(|reading| &reading.allowed)
        {
            Some(Allowed::Among(topology)) => self.choose(kind, topology),
            _ => Err(context.unsupported(kind)),
        };
        let cpus = match cpus {
            Ok(cpus) => cpus,
            Err(refusal) => return vec![Err(refusal)],
        };
        let keys: Vec<_> = context
            .readings
            .keys()
            .filter_map(|key| Some((key.queue()?.1, key)))
            .collect();
        let present = keys.iter().map(|(number, _)| number + 1).max();
        let of = planned_queues.or(present).unwrap_or(0);
        let why = if self.cpus == Cpus::Local {
            Why::LocalCpus
        } else {
            Why::Configured
        };
        let mut resolved = Vec::new();
        for (number, key) in keys {
            if number < of {
                let cpus = share(
                    &cpus,
                    Queue {
                        number: number as usize,
                        of: of as usize,
                    },
                );
                resolved.push(Ok(Target {
                    setting: key.clone(),
                    value: Value::Cpus(cpus),
                    why,
                }));
            }
        }
        resolved
    }

    fn choose(
        &self,
        kind: Kind,
        Topology {
            present,
            online,
            local,
        }: &Topology,
    ) -> Result<CpuList, SettingIssue> {
        let fix = "name CPUs that are there and online, or use `cpus: all` or `cpus: local`";
        match &self.cpus {
            Cpus::All => Ok(online.clone()),
            Cpus::Local => {
                let local = local
                    .as_ref()
                    .map(|local| local.within(online))
                    .filter(|cpus| !cpus.is_empty());
                Ok(local.unwrap_or_else(|| online.clone()))
            }
            Cpus::Listed(listed) if !listed.without(present).is_empty() => {
                let message = format!(
                    "{kind}.cpus names CPU {}, and this machine has {present}",
                    listed.without(present)
                );
                Err(SettingIssue::refusal(message, fix))
            }
            Cpus::Listed(listed) if listed.within(online).is_empty() => {
                let message = format!(
                    "{kind}.cpus names only CPUs that are offline or isolated; it can use {online}"
                );
                Err(SettingIssue::refusal(message, fix))
            }
            Cpus::Listed(listed) => Ok(listed.within(online)),
        }
    }
}

/// One CPU for each queue, round robin.
pub fn in_turn(cpus: &CpuList, queue: Queue) -> CpuList {
    cpus.iter().cycle().nth(queue.number).into_iter().collect()
}

one_word! {
    Cpus,
    expected: r#"all, local, or CPUs as the kernel lists them, such as 2-7 or "0-3,8""#,
    schema: {
        "type": ["integer", "string"],
        "minimum": 0,
        "pattern": "^(all|local|[0-9]+(-[0-9]+)?(, ?[0-9]+(-[0-9]+)?)*)$",
    },
    parse: |text| match text.trim() {
        "all" => Some(Self::All),
        "local" => Some(Self::Local),
        list => CpuList::parse_non_empty(list).map(Self::Listed),
    },
    show: |cpus| match cpus {
        Self::All => "all".to_owned(),
        Self::Local => "local".to_owned(),
        Self::Listed(cpus) => cpus.to_string(),
    },
}
