//! Reads a type from the tree. The parser's own deserializer is large, and is built again for each type that it reads.

use std::collections::BTreeMap;

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{Deserializer, IntoDeserializer, Visitor};
use serde_saphyr::{Error, Location};

use super::tree::{YamlNode, YamlValue};

impl<'de> Deserializer<'de> for &YamlNode {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match &self.value {
            YamlValue::Null => visitor.visit_unit(),
            YamlValue::Bool(value) => visitor.visit_bool(*value),
            YamlValue::Number(number) => match (number.parse(), number.parse()) {
                (Ok(whole), _) => visitor.visit_i64(whole),
                (_, fraction) => visitor.visit_f64(fraction.unwrap_or_default()),
            },
            YamlValue::Text(text) => visitor.visit_str(text),
            YamlValue::List(_) => self.deserialize_seq(visitor),
            YamlValue::Map(_) => self.deserialize_map(visitor),
        }
    }

    /// As for Go's YAML, any scalar will do.
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.scalar().ok_or_else(|| expected("string scalar"))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_string(self.scalar().unwrap_or_default())
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !matches!(self.value, YamlValue::List(_) | YamlValue::Null) {
            return Err(expected("sequence start"));
        }
        visitor.visit_seq(SeqDeserializer::new(self.items().iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if !self.may_be_mapping() {
            return Err(expected("mapping start"));
        }
        // The last of two equal keys wins.
        let entries: BTreeMap<_, _> = self
            .entries()
            .iter()
            .map(|(key, value)| (key.scalar(), (key, value)))
            .collect();
        visitor.visit_map(MapDeserializer::new(entries.into_values()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char bytes byte_buf unit unit_struct tuple tuple_struct enum
    }
}

impl IntoDeserializer<'_, Error> for &YamlNode {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// As the parser has it, so that both are worded alike.
fn expected(expected: &'static str) -> Error {
    Error::Unexpected {
        expected,
        location: Location::UNKNOWN,
    }
}
