//! The values and mappings that the config's keys share.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::{Expected, Scalar, Value, one_word, quote};

/// Declares a mapping of the config. A key that may be left out is written `key?: Type`, and is an `Option`.
macro_rules! mapping {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$doc:meta])* $vis:vis $key:ident $(?: $optional:ty)? $(: $type:ty)?,)+
        }
    ) => {
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields, rename_all = "camelCase")]
        $(#[$attribute])*
        pub struct $name {
            $(
                $(#[$doc])*
                $(
                    #[serde(default, deserialize_with = "crate::config::given")]
                    #[serde(skip_serializing_if = "Option::is_none")]
                    $vis $key: Option<$optional>,
                )?
                $($vis $key: $type,)?
            )+
        }
    };
}
pub(super) use mapping;

/// Reads an optional key that must have a value if it is there at all.
/// A template variable that rendered to nothing must not pass for "left out".
pub fn given<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

/// Reads a mapping whose keys are not known beforehand. A plain map would keep the last of two equal keys.
pub fn unique_keys<'de, D, K, T>(deserializer: D) -> Result<BTreeMap<K, T>, D::Error>
where
    D: Deserializer<'de>,
    K: Deserialize<'de> + Ord + fmt::Display,
    T: Deserialize<'de>,
{
    struct Entries<K, T>(BTreeMap<K, T>);

    impl<'de, K: Deserialize<'de> + Ord + fmt::Display, T: Deserialize<'de>> Visitor<'de>
        for Entries<K, T>
    {
        type Value = BTreeMap<K, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some((key, value)) = map.next_entry::<K, T>()? {
                if self.0.contains_key(&key) {
                    // In serde's words for a struct, so that both are reported alike.
                    return Err(A::Error::custom(format_args!(
                        "duplicate field {}",
                        quote(&key.to_string())
                    )));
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

one_word! {
    Flag as number,
    expected: "true or false",
    schema: {"enum": [true, false, "true", "false", "yes", "no", "on", "off"]},
    parse: |text| match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(Self(true)),
        "false" | "no" | "off" => Some(Self(false)),
        _ => None,
    },
    show: |Self(is_on)| is_on,
}

/// How many of something an interface has a maximum of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Amount {
    Exactly(u32),
    Max,
    Half,
}

one_word! {
    Amount as number,
    expected: "a whole number from 1 up, max or half",
    schema: {"type": ["integer", "string"], "minimum": 1, "pattern": "^([0-9]+|max|half)$"},
    parse: |text| match text.trim() {
        "max" => Some(Self::Max),
        "half" => Some(Self::Half),
        digits => digits.parse().ok().filter(|number| *number > 0).map(Self::Exactly),
    },
    show: |amount| match amount {
        Self::Exactly(number) => number.to_string(),
        Self::Max => "max".to_owned(),
        Self::Half => "half".to_owned(),
    },
}

/// A length of time. A bare number is seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span(pub Duration);

impl Span {
    const ALLOWED: RangeInclusive<Duration> =
        Duration::from_millis(1)..=Duration::from_secs(24 * 60 * 60);

    pub fn parse_argument(text: &str) -> Result<Duration, String> {
        text.parse()
            .map(|Self(duration)| duration)
            .map_err(|Expected| format!("write {}", Self::EXPECTED))
    }
}

one_word! {
    Span,
    expected: "a time from 1ms to 24h, such as 30s or 5m",
    schema: {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": "^[0-9]"},
    parse: |text| {
        let duration = match text.trim().parse() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        duration.filter(|duration| Self::ALLOWED.contains(duration)).map(Self)
    },
    show: |Self(duration)| humantime::format_duration(*duration),
}

/// A whole number, which may be zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count(pub u32);

one_word! {
    Count as number,
    expected: "a whole number from 0 up",
    schema: {
        "type": ["integer", "string"],
        "minimum": 0,
        "maximum": u32::MAX,
        "pattern": "^[0-9]+$",
    },
    parse: |text| text.trim().parse().ok().map(Self),
    show: |Self(number)| number,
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
