//! Values that are written as one word, and validate as they parse. `3498` and `"3498"` are the same.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use serde::de::{Error, Unexpected};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The text is not what [`Scalar::EXPECTED`] describes.
#[derive(Debug)]
pub struct Expected;

impl From<ParseIntError> for Expected {
    fn from(_: ParseIntError) -> Self {
        Self
    }
}

pub trait Scalar: FromStr<Err = Expected> + fmt::Display {
    /// Completes "write …".
    const EXPECTED: &str;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string"})
    }

    fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // The syntax has been checked already, so only the value's shape can be at fault.
        match Option::<String>::deserialize(deserializer) {
            Ok(Some(text)) if !text.is_empty() => Self::read_text(&text),
            Ok(_) => Err(Self::invalid("empty")),
            Err(_) => Err(Self::invalid("a list or a mapping")),
        }
    }

    fn read_text<E: Error>(text: &str) -> Result<Self, E> {
        text.parse().map_err(|Expected| Self::invalid(&quote(text)))
    }

    fn invalid<E: Error>(found: &str) -> E {
        E::invalid_value(Unexpected::Other(found), &Self::EXPECTED)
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
        $crate::scalar!($type, |value, serializer| serde::Serializer::collect_str(
            serializer, value
        ));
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

/// Makes a type a [`Scalar`]. Without `parse` or `show`, it has a `FromStr` or a `Display` of its own.
#[macro_export]
macro_rules! one_word {
    (
        $type:ident $(as $form:ident)?,
        expected: $expected:expr,
        $(schema: $schema:tt,)?
        $(parse: $parse:expr,)?
        $(show: |$value:pat_param| $shown:expr,)?
    ) => {
        impl $crate::model::Scalar for $type {
            const EXPECTED: &str = $expected;

            $(fn schema() -> schemars::Schema {
                schemars::json_schema!($schema)
            })?
        }

        $(impl std::str::FromStr for $type {
            type Err = $crate::model::Expected;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let parse: fn(&str) -> Option<Self> = $parse;
                parse(text).ok_or($crate::model::Expected)
            }
        })?

        $(impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $value = self;
                $shown.fmt(f)
            }
        })?

        $crate::scalar!($type $(as $form)?);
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

        $crate::one_word! {
            $name,
            expected: $expected,
            schema: {"enum": [$($word),+]},
            parse: |text| match text.trim() {
                $($word => Some(Self::$variant),)+
                _ => None,
            },
            show: |value| match value {
                $(Self::$variant => $word),+
            },
        }
    };
}

/// Shows a word that is short and plain. Anything else may be a secret that slipped into the wrong place.
pub fn quote(text: &str) -> String {
    let is_like_a_key =
        text.contains(char::is_uppercase) && text.contains(char::is_numeric) && text.len() > 8;
    let is_plain = text.len() <= 24 && !text.contains(['=', '\n']) && !is_like_a_key;
    if is_plain {
        format!("`{text}`")
    } else {
        format!("this text of {} characters", text.chars().count())
    }
}

/// Whether `text` has nothing but ASCII letters, digits and these `signs`.
pub fn is_made_of(text: &str, signs: &str) -> bool {
    text.chars()
        .all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
}
