//! An ENA interface as it is after boot, as far as its instance type and the driver's release tell.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::InstanceType;
use crate::model::{
    Allowed, CpuList, Direction, Driver, Key, Kind, Link, NapiKey, Platform, Reading, Readings,
    Release, RssTable, Topology, VPC_MTU, Value,
};

const IN_TREE: &str = "in-tree";
const NAME: &str = "ena";
const MTU_RANGE: std::ops::RangeInclusive<u32> = 128..=9216;
/// The largest of any instance type, by AWS's guide.
const LARGEST_RINGS: [(Direction, u32); 2] = [(Direction::Rx, 16384), (Direction::Tx, 1024)];
const RSS_KEY_BYTES: usize = 40;

/// Amazon Linux 2023 has 4 KiB pages on both architectures.
pub const PLATFORM: Platform = Platform {
    page_size: 4096,
    kernel: Release(6, 1, 0),
    namespace: 0,
};

/// From an interface's device number to its name. Which of these holds depends on the instance's PCI layout.
pub const NAMINGS: [fn(u32) -> String; 4] = [
    |device| format!("ens{}", 5 + device),
    |device| format!("ens{}", 34 + device),
    |device| format!("enp{}s0", 39 + device),
    |device| format!("eth{device}"),
];

/// Linux's own driver has the strictest rules, and each of AWS's releases lifts some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EnaRelease {
    InTree,
    Aws(Release),
}

#[derive(Debug, thiserror::Error)]
#[error(
    "give the version that `ethtool -i` prints for AWS's driver, such as 2.16.1g, or {IN_TREE} for Linux's own"
)]
pub struct NotARelease;

/// How much of one kind of setting is known before launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Knowledge {
    Whole,
    /// What a rule leads to, but not what the interface has before.
    Targets,
    /// Only what no instance type takes. It says what remains open.
    Bounds(&'static str),
    Nothing,
}

impl EnaRelease {
    /// That of the EKS AMI since v20260714. No release has more lenient rules.
    pub const OF_THE_AMI: Self = Self::Aws(Release(2, 17, 2));
    /// Those in which a rule for XDP changed. 2.17.0 can panic when an interface is detached, so 2.17.2 stands for it.
    const MILESTONES: [Self; 3] = [
        Self::Aws(Release(2, 13, 3)),
        Self::Aws(Release(2, 14, 0)),
        Self::OF_THE_AMI,
    ];

    pub fn newer(self) -> impl Iterator<Item = Self> {
        Self::MILESTONES
            .into_iter()
            .filter(move |release| *release > self)
    }

    /// An interface with this driver, not yet named.
    pub fn link(self) -> Link {
        let version = if self == Self::InTree {
            String::new()
        } else {
            format!("{self}g")
        };
        Link {
            driver: Driver {
                name: NAME.to_owned(),
                version,
            },
            hardware: true,
            mtu: VPC_MTU,
            min_mtu: *MTU_RANGE.start(),
            max_mtu: Some(*MTU_RANGE.end()),
            tx_queue_length: 1000,
            ..Link::default()
        }
    }
}

pub fn is_ena(link: &Link) -> bool {
    link.driver.name == NAME
}

pub fn mtu_readings() -> Readings {
    [(Key::Mtu, Reading::number(VPC_MTU, MTU_RANGE))].into()
}

/// A value that is not known is [`Value::Absent`].
pub fn readings(instance: InstanceType, link: &Link, kind: Kind) -> Readings {
    let queues = instance.queues;
    let no_cpus = Value::Cpus(CpuList::default());
    match kind {
        Kind::Mtu => mtu_readings(),
        Kind::Queues => [(Key::COMBINED_QUEUES, Reading::number(queues, 1..=queues))].into(),
        Kind::TxQueueLength => [(
            Key::TxQueueLength,
            Reading::number(link.tx_queue_length, 0..=u32::MAX),
        )]
        .into(),
        Kind::Rps => for_each_queue(instance, Key::Rps, &no_cpus),
        // The kernel has no XPS for an interface with one TX queue.
        Kind::Xps if queues > 1 => for_each_queue(instance, Key::Xps, &no_cpus),
        Kind::Irq => for_each_queue(instance, |queue| Key::Irq(queue, None), &Value::Absent),
        Kind::Rings => LARGEST_RINGS
            .map(|(direction, most)| unknown(Key::Rings(direction), Allowed::Between(1..=most)))
            .into(),
        Kind::Coalesce => ["adaptive-rx", "rx-usecs", "tx-usecs"]
            .map(|name| unknown(Key::Coalesce(name.to_owned()), Allowed::Any))
            .into(),
        Kind::Napi => {
            let number = Allowed::Between(0..=i32::MAX.cast_unsigned());
            Readings::from([
                unknown(Key::Napi(NapiKey::DeferHardIrqs), number.clone()),
                unknown(Key::Napi(NapiKey::GroFlushTimeout), number),
                unknown(Key::Napi(NapiKey::Threaded), Allowed::Any),
            ])
        }
        // No ENA device can set the hash fields.
        Kind::Rss => Readings::from([
            (
                Key::RssQueues,
                Reading::new(RssTable::default_value(), Allowed::Between(0..=queues - 1)),
            ),
            (
                Key::RssKey,
                Reading::new(Value::Bytes(vec![0; RSS_KEY_BYTES]), Allowed::Any),
            ),
        ]),
        _ => Readings::new(),
    }
}

pub fn knowledge_of(kind: Kind) -> Knowledge {
    match kind {
        Kind::Mtu | Kind::Queues | Kind::TxQueueLength | Kind::Rps | Kind::Xps => Knowledge::Whole,
        Kind::Irq | Kind::Napi => Knowledge::Targets,
        Kind::Rings => Knowledge::Bounds("the ring maxima"),
        Kind::Coalesce => {
            Knowledge::Bounds("whether the device has interrupt moderation (`coalesce`)")
        }
        Kind::Rss => Knowledge::Bounds("whether the device's RSS key can be set"),
        Kind::Program => Knowledge::Bounds("whether the `program` is on the node and loads"),
        _ => Knowledge::Nothing,
    }
}

fn for_each_queue(instance: InstanceType, key: fn(u32) -> Key, value: &Value) -> Readings {
    let cpus: CpuList = (0..instance.cpus).collect();
    let allowed = Allowed::Among(Arc::new(Topology {
        present: cpus.clone(),
        online: cpus,
        local: None,
    }));
    (0..instance.queues)
        .map(|queue| (key(queue), Reading::new(value.clone(), allowed.clone())))
        .collect()
}

fn unknown(key: Key, allowed: Allowed) -> (Key, Reading) {
    (key, Reading::new(Value::Absent, allowed))
}

impl Default for EnaRelease {
    fn default() -> Self {
        Self::OF_THE_AMI
    }
}

impl FromStr for EnaRelease {
    type Err = NotARelease;

    fn from_str(text: &str) -> Result<Self, NotARelease> {
        let version = text.trim().trim_start_matches('v');
        let numbers: Vec<_> = version
            .strip_suffix('g')
            .unwrap_or(version)
            .split('.')
            .map(str::parse)
            .collect();
        match numbers[..] {
            _ if version == IN_TREE => Ok(Self::InTree),
            [Ok(2), Ok(minor)] => Ok(Self::Aws(Release(2, minor, 0))),
            [Ok(2), Ok(minor), Ok(patch)] => Ok(Self::Aws(Release(2, minor, patch))),
            _ => Err(NotARelease),
        }
    }
}

impl fmt::Display for EnaRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InTree => f.write_str(IN_TREE),
            Self::Aws(Release(major, minor, patch)) => write!(f, "{major}.{minor}.{patch}"),
        }
    }
}
