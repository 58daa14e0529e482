//! Single values. Each is read from its text, so `3498` and `"3498"` are the same.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use serde::de::{Error as _, MapAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The text is not what [`Scalar::EXPECTED`] describes.
#[derive(Debug)]
pub struct Expected;

pub trait Scalar: FromStr<Err = Expected> + fmt::Display {
    /// Completes "write …".
    const EXPECTED: &str;

    fn schema() -> schemars::Schema;

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let invalid = |what: &str| D::Error::invalid_value(Unexpected::Other(what), &Self::EXPECTED);
        // The syntax has been checked already, so only the value's shape can be at fault.
        let text = Option::<String>::deserialize(deserializer).map_err(|_| invalid("a list or a mapping"))?;
        let text = text.filter(|text| !text.is_empty()).ok_or_else(|| invalid("empty"))?;
        text.parse().map_err(|Expected| invalid(&super::error::quote(&text)))
    }

    /// Writes numbers and booleans bare, as a person would.
    fn write_bare<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let text = self.to_string();
        match (text.parse::<u64>(), text.parse::<bool>()) {
            (Ok(number), _) => number.serialize(serializer),
            (_, Ok(flag)) => flag.serialize(serializer),
            _ => text.serialize(serializer),
        }
    }
}

/// Gives a [`Scalar`] its serde and schemars traits.
macro_rules! scalar {
    ($type:ty) => {
        $crate::config::scalar!($type, |value, serializer| serde::Serializer::collect_str(serializer, value));
    };
    ($type:ty as number) => {
        $crate::config::scalar!($type, $crate::config::Scalar::write_bare);
    };
    ($type:ty, $write:expr) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::config::Scalar::read(deserializer)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let write: fn(&Self, S) -> Result<S::Ok, S::Error> = $write;
                write(self, serializer)
            }
        }

        impl schemars::JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                <Self as $crate::config::Scalar>::schema()
            }
        }
    };
}
pub(crate) use scalar;

/// Declares an enum whose variants are written as single words.
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident, $expected:literal { $($(#[$attribute:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $($(#[$attribute])* $variant),+
        }

        impl std::str::FromStr for $name {
            type Err = $crate::config::Expected;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text.trim() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::config::Expected),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word),+
                })
            }
        }

        impl $crate::config::Scalar for $name {
            const EXPECTED: &str = $expected;

            fn schema() -> schemars::Schema {
                schemars::json_schema!({"enum": [$($word),+]})
            }
        }
        $crate::config::scalar!($name);
    };
}
pub(crate) use keywords;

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
    if is_default(&value) { Err(D::Error::invalid_value(Unexpected::Other("empty"), &example)) } else { Ok(value) }
}

/// Reads a mapping whose keys are not known beforehand. A plain map would keep the last of two equal keys.
pub fn unique_keys<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<BTreeMap<String, T>, D::Error> {
    struct Entries<T>(BTreeMap<String, T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<T> {
        type Value = BTreeMap<String, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a mapping")
        }

        fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self::Value, A::Error> {
            while let Some((key, value)) = map.next_entry::<String, T>()? {
                if self.0.insert(key.clone(), value).is_some() {
                    // In serde's words for a struct, so that both are reported alike.
                    return Err(A::Error::custom(format_args!("duplicate field {}", super::error::quote(&key))));
                }
            }
            Ok(self.0)
        }
    }
    deserializer.deserialize_map(Entries(BTreeMap::new()))
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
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

/// How many of something a card has a maximum of.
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
