//! The values and mappings that the config's keys share.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Error as _, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::{Expected, Scalar, Value, quote, scalar};

/// Reads an optional key that must have a value if it is there at all.
/// A template variable that rendered to nothing must not pass for "left out".
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Reads a mapping of optional keys, at least one of which must be given.
pub fn non_empty<'de, D, T>(deserializer: D, example: &str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default + PartialEq,
{
    let value = T::deserialize(deserializer)?;
    if value == T::default() { Err(D::Error::invalid_value(Unexpected::Other("empty"), &example)) } else { Ok(value) }
}

/// Reads a mapping whose keys are not known beforehand. A plain map would keep the last of two equal keys.
pub fn unique_keys<'de, D, K, T>(deserializer: D) -> Result<BTreeMap<K, T>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord + fmt::Display,
    T: Deserialize<'de>,
{
    struct Entries<K, T>(BTreeMap<K, T>);

    impl<'de, K: Deserialize<'de> + Ord + fmt::Display, T: Deserialize<'de>> Visitor<'de> for Entries<K, T> {
        type Value = BTreeMap<K, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some((key, value)) = map.next_entry::<K, T>()? {
                if self.0.contains_key(&key) {
                    // In serde's words for a struct, so that both are reported alike.
                    return Err(A::Error::custom(format_args!("duplicate field {}", quote(&key.to_string()))));
                }
                self.0.insert(key, value);
            }
            Ok(self.0)
        }
    }
    deserializer.deserialize_map(Entries(BTreeMap::new()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flag(pub bool);

impl FromStr for Flag {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text.trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(Expected),
        }
    }
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for Flag {
    const EXPECTED: &str = "true or false";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"enum": [true, false, "true", "false", "yes", "no", "on", "off"]})
    }
}
scalar!(Flag as number);

/// How many of something an interface has a maximum of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Exactly(u32),
    Max,
    Half,
}

impl FromStr for Amount {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text.trim() {
            "max" => Ok(Self::Max),
            "half" => Ok(Self::Half),
            digits => digits.parse().ok().filter(|number| *number > 0).map(Self::Exactly).ok_or(Expected),
        }
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exactly(number) => number.fmt(f),
            Self::Max => f.write_str("max"),
            Self::Half => f.write_str("half"),
        }
    }
}

impl Scalar for Amount {
    const EXPECTED: &str = "a whole number from 1 up, max or half";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 1, "pattern": "^([0-9]+|max|half)$"})
    }
}
scalar!(Amount as number);

/// A length of time. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl Span {
    const ALLOWED: RangeInclusive<Duration> = Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);

    pub fn parse_argument(text: &str) -> Result<Duration, String> {
        text.parse().map(|Self(duration)| duration).map_err(|Expected| format!("write {}", Self::EXPECTED))
    }
}

impl FromStr for Span {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let seconds = text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let duration = seconds.or_else(|| humantime::parse_duration(text).ok());
        duration.filter(|duration| Self::ALLOWED.contains(duration)).map(Self).ok_or(Expected)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Scalar for Span {
    const EXPECTED: &str = "a time from 1ms to 24h, such as 30s or 5m";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": "^[0-9]"})
    }
}
scalar!(Span);

/// A whole number, which may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(pub u32);

impl FromStr for Count {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        text.trim().parse().map(Self).map_err(|_| Expected)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for Count {
    const EXPECTED: &str = "a whole number from 0 up";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string"], "minimum": 0, "maximum": u32::MAX, "pattern": "^[0-9]+$"})
    }
}
scalar!(Count as number);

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
