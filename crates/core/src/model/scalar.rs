//! Values that are written as one word, and validate as they parse. `3498` and `"3498"` are the same.

use std::fmt;
use std::str::FromStr;

use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The text is not what [`Scalar::EXPECTED`] describes.
#[derive(Debug)]
pub struct Expected;

pub trait Scalar: FromStr<Err = Expected> + fmt::Display {
    /// Completes "write …".
    const EXPECTED: &str;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string"})
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let invalid = |what: &str| D::Error::invalid_value(Unexpected::Other(what), &Self::EXPECTED);
        // The syntax has been checked already, so only the value's shape can be at fault.
        let text = Option::<String>::deserialize(deserializer).map_err(|_| invalid("a list or a mapping"))?;
        let text = text.filter(|text| !text.is_empty()).ok_or_else(|| invalid("empty"))?;
        text.parse().map_err(|Expected| invalid(&quote(&text)))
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
#[macro_export]
macro_rules! scalar {
    ($type:ty) => {
        $crate::scalar!($type, |value, serializer| serde::Serializer::collect_str(serializer, value));
    };
    ($type:ty as number) => {
        $crate::scalar!($type, $crate::model::Scalar::write_bare);
    };
    ($type:ty, $write:expr) => {
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::model::Scalar::read(deserializer)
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
                <Self as $crate::model::Scalar>::schema()
            }
        }
    };
}

/// Declares an enum whose variants are written as single words.
#[macro_export]
macro_rules! keywords {
    ($(#[$doc:meta])* $name:ident, $expected:literal { $($(#[$attribute:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $name {
            $($(#[$attribute])* $variant),+
        }

        impl std::str::FromStr for $name {
            type Err = $crate::model::Expected;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                match text.trim() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::model::Expected),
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

        impl $crate::model::Scalar for $name {
            const EXPECTED: &str = $expected;

            fn schema() -> schemars::Schema {
                schemars::json_schema!({"enum": [$($word),+]})
            }
        }
        $crate::scalar!($name);
    };
}

/// Shows a word that is short and plain. Anything else may be a secret that slipped into the wrong place.
pub fn quote(text: &str) -> String {
    let is_like_a_key = text.contains(char::is_uppercase) && text.contains(char::is_numeric) && text.len() > 8;
    let is_plain = text.len() <= 24 && !text.contains(['=', '\n']) && !is_like_a_key;
    if is_plain { format!("`{text}`") } else { format!("this text of {} characters", text.chars().count()) }
}
