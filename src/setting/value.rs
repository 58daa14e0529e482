//! Values in one form for every kind of setting, so that one diff serves them all.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Keyed by the setting's path in a rule, such as `mtu` or `queues.combined`.
pub type Values = BTreeMap<String, Value>;
pub type Readings = BTreeMap<String, Reading>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    Number(u32),
}

/// A value as the kernel reports it, with the limits that it reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub value: Value,
    pub allowed: RangeInclusive<u32>,
}

impl Value {
    #[expect(clippy::unnecessary_wraps, reason = "callers must not assume that every value is a number")]
    pub fn number(&self) -> Option<u32> {
        match self {
            Self::Number(number) => Some(*number),
        }
    }
}

impl Reading {
    pub fn number(value: u32, allowed: RangeInclusive<u32>) -> Self {
        Self { value: Value::Number(value), allowed }
    }

    pub fn max(&self) -> u32 {
        *self.allowed.end()
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
        }
    }
}
