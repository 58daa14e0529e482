//! Values in one form for every kind of setting, so that one diff serves them all.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::config::{Count, Flag, keywords};
use crate::cpus::{CpuList, Topology};

/// Keyed by the setting's path in a rule, such as `mtu` or `queues.combined`, or by its queue, such as `irq.3`.
pub type Values = BTreeMap<String, Value>;
pub type Readings = BTreeMap<String, Reading>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(u32),
    Switch(bool),
    Cpus(CpuList),
    Dormant(Dormant),
}

keywords!(
    /// An offload that comes on by itself with the one that it depends on. Undo must keep that apart from off.
    Dormant, "off, requested on" { RequestedOn = "off, requested on" }
);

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
    Among(Rc<Topology>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interrupt {
    pub number: u32,
    /// Where it is delivered now.
    pub effective: Option<CpuList>,
    /// Those of the card's interrupts, in use or not, that a running irqbalance is free to move.
    pub balanced: Rc<[u32]>,
}

pub fn values_of(readings: &Readings) -> Values {
    readings.iter().map(|(setting, reading)| (setting.clone(), reading.value.clone())).collect()
}

impl Value {
    pub fn number(&self) -> Option<u32> {
        if let Self::Number(number) = self { Some(*number) } else { None }
    }

    pub fn cpus(&self) -> Option<&CpuList> {
        if let Self::Cpus(cpus) = self { Some(cpus) } else { None }
    }
}

impl From<Count> for Value {
    fn from(Count(number): Count) -> Self {
        Self::Number(number)
    }
}

impl From<Flag> for Value {
    fn from(Flag(is_on): Flag) -> Self {
        Self::Switch(is_on)
    }
}

impl Reading {
    pub fn new(value: Value, allowed: Allowed) -> Self {
        Self { value, allowed, interrupt: None }
    }

    pub fn number(value: u32, allowed: RangeInclusive<u32>) -> Self {
        Self::new(Value::Number(value), Allowed::Between(allowed))
    }

    pub fn range(&self) -> RangeInclusive<u32> {
        if let Allowed::Between(range) = &self.allowed { range.clone() } else { 0..=u32::MAX }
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
            Self::Cpus(cpus) => cpus.fmt(f),
            Self::Dormant(dormant) => dormant.fmt(f),
        }
    }
}
