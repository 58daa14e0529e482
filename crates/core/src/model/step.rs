//! What a link should have, and the writes that take it there.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Key, Kind, Value, Values, XdpUse};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Target {
    pub setting: Key,
    pub value: Value,
    pub why: Why,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    Configured,
    Maximum,
    HalfOf(u32),
    /// The config says `max`, and XDP allows less than the interface.
    XdpMaximum(XdpUse),
    /// The config gives no value, and any up to this one will do.
    XdpCeiling(XdpUse, u32),
    LocalCpus,
    Original,
    NotInConfig,
    /// The kernel moves it along with another value.
    SideEffect,
}

/// One write to the kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub kind: Kind,
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Change {
    pub link: String,
    pub setting: Key,
    pub from: Value,
    pub to: Value,
    pub why: String,
    pub restarts_queues: bool,
}

/// A change to prejoin's drop-in for one file. `None` is no drop-in. With equal values, only a reload is owed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DropIn {
    pub network_file: String,
    pub from: Option<u32>,
    pub to: Option<u32>,
    #[serde(skip)]
    pub links: Vec<u32>,
}

impl Step {
    pub fn values(&self) -> Values {
        self.changes
            .iter()
            .map(|change| (change.setting.clone(), change.to.clone()))
            .collect()
    }
}

impl Change {
    pub fn side_effect(link: &str, setting: Key, from: Value, to: Value) -> Self {
        Self {
            link: link.to_owned(),
            setting,
            from,
            to,
            why: Why::SideEffect.to_string(),
            restarts_queues: false,
        }
    }
}

impl DropIn {
    pub fn links_of(drop_ins: &[Self]) -> Vec<u32> {
        drop_ins
            .iter()
            .flat_map(|drop_in| drop_in.links.clone())
            .collect()
    }

    pub fn only_reloads(&self) -> bool {
        self.from == self.to
    }
}

impl fmt::Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Configured => f.write_str("as configured"),
            Self::Maximum => f.write_str("the interface's maximum"),
            Self::HalfOf(max) => write!(f, "half of the interface's {max}"),
            Self::XdpMaximum(usage) => write!(f, "the most that {usage} XDP allows"),
            Self::XdpCeiling(usage, ceiling) => write!(f, "{usage} XDP allows up to {ceiling}"),
            Self::LocalCpus => f.write_str("of the CPUs local to the interface"),
            Self::Original => f.write_str("as it was before prejoin"),
            Self::NotInConfig => f.write_str("the config has none for this interface"),
            Self::SideEffect => f.write_str("the kernel changes it along with another setting"),
        }
    }
}

impl Serialize for Why {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
