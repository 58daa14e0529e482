//! Values in one form for every kind of setting, so that one diff serves them all.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::{CpuList, Key, Topology};
use crate::finding::list;
use crate::text::hex;

pub type Values = BTreeMap<Key, Value>;
pub type Readings = BTreeMap<Key, Reading>;

const DORMANT: &str = "off, requested on";

/// In JSON each variant has a shape of its own, which is its tag.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Json", try_from = "Json")]
pub enum Value {
    Number(u32),
    Switch(bool),
    /// An offload that comes on by itself with the one that it depends on. Undo must keep that apart from off.
    Dormant,
    /// Also a set of queues, which the kernel writes in the same way.
    Cpus(CpuList),
    /// Never one that reads as a list of CPUs.
    Text(String),
    List(Vec<u32>),
    Bytes(Vec<u8>),
    /// The link has no such value, as after its queue was removed.
    Absent,
}

/// A value as the kernel reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub value: Value,
    pub allowed: Allowed,
    /// For an affinity: the interrupt that has it.
    pub interrupt: Option<Interrupt>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Allowed {
    Any,
    Fixed,
    Between(RangeInclusive<u32>),
    Among(Arc<Topology>),
    /// A sysctl that the kernel combines with this value under `conf.all`.
    BesideAll(i32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interrupt {
    pub number: u32,
    /// Where it is delivered now.
    pub effective: Option<CpuList>,
    /// Those of the interface's interrupts, in use or not, that a running irqbalance is free to move.
    pub balanced: Arc<[u32]>,
}

pub fn values_of(readings: &Readings) -> Values {
    readings
        .iter()
        .map(|(setting, reading)| (setting.clone(), reading.value.clone()))
        .collect()
}

impl Value {
    /// Only a few sysctls can be negative, which is not worth a variant.
    pub fn signed(number: i32) -> Self {
        number
            .try_into()
            .map_or_else(|_| Self::Text(number.to_string()), Self::Number)
    }

    pub fn number(&self) -> Option<u32> {
        if let Self::Number(number) = self {
            Some(*number)
        } else {
            None
        }
    }

    pub fn cpus(&self) -> Option<&CpuList> {
        if let Self::Cpus(cpus) = self {
            Some(cpus)
        } else {
            None
        }
    }
}

impl Reading {
    pub fn new(value: Value, allowed: Allowed) -> Self {
        Self {
            value,
            allowed,
            interrupt: None,
        }
    }

    pub fn number(value: u32, allowed: RangeInclusive<u32>) -> Self {
        Self::new(Value::Number(value), Allowed::Between(allowed))
    }

    pub fn range(&self) -> RangeInclusive<u32> {
        if let Allowed::Between(range) = &self.allowed {
            range.clone()
        } else {
            0..=u32::MAX
        }
    }

    pub fn max(&self) -> u32 {
        *self.range().end()
    }

    pub fn effective(&self) -> Option<&CpuList> {
        self.interrupt.as_ref()?.effective.as_ref()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Switch(is_on) => is_on.fmt(f),
            Self::Dormant => f.pad(DORMANT),
            Self::Cpus(cpus) => cpus.fmt(f),
            Self::Text(text) => f.pad(text),
            Self::List(numbers) => f.pad(&list(numbers)),
            Self::Bytes(bytes) => f.write_str(&hex(bytes)),
            Self::Absent => f.pad("absent"),
        }
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        match value {
            Value::Number(number) => json!(number),
            Value::Switch(is_on) => json!(is_on),
            Value::Dormant | Value::Cpus(_) | Value::Text(_) => json!(value.to_string()),
            Value::List(numbers) => json!(numbers),
            Value::Bytes(bytes) => json!({"bytes": bytes}),
            Value::Absent => Self::Null,
        }
    }
}

impl TryFrom<Json> for Value {
    type Error = serde_json::Error;

    fn try_from(json: Json) -> serde_json::Result<Self> {
        match &json {
            Json::Number(_) => Deserialize::deserialize(json).map(Self::Number),
            Json::Bool(is_on) => Ok(Self::Switch(*is_on)),
            Json::String(text) if text == DORMANT => Ok(Self::Dormant),
            Json::String(text) => Ok(text
                .parse()
                .map_or_else(|_| Self::Text(text.clone()), Self::Cpus)),
            Json::Array(_) => Deserialize::deserialize(json).map(Self::List),
            Json::Object(_) => Deserialize::deserialize(&json["bytes"]).map(Self::Bytes),
            Json::Null => Ok(Self::Absent),
        }
    }
}

#[test]
fn every_kind_of_value_comes_back_from_json_as_itself() {
    let text = r#"[3498,true,"off, requested on","0-1","lb@00ff",[0,1],{"bytes":[0,255]},null]"#;
    let values: Vec<Value> = serde_json::from_str(text).unwrap();
    assert_eq!(
        list(&values),
        "3498, true, off, requested on, 0-1, lb@00ff, 0, 1, 00ff, absent"
    );
    assert_eq!(serde_json::to_string(&values).unwrap(), text);
}
