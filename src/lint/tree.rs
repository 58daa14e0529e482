//! YAML of any shape, with the place of each key and value.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::config::{YamlError, yaml};
use crate::finding::Mark;

#[derive(Clone, Debug)]
pub struct YamlNode {
    pub value: Value,
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    Number,
    Text(String),
    List(Vec<YamlNode>),
    /// In the order written, with any key that is given twice.
    Map(Vec<(YamlNode, YamlNode)>),
}

impl YamlNode {
    /// Reads the first document, as nodeadm does.
    pub fn parse(text: &str) -> Result<Self, YamlError> {
        let (first, _) = yaml::split_first_document(text);
        if is_blank(first) { Ok(Self { value: Value::Null, mark: None }) } else { yaml::parse(first) }
    }

    pub fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The value at a dotted path, unless it is null. Of two equal keys the later wins.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, key| node.find(|name| name == key))
    }

    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Self> {
        let (_, value) = self.entries().iter().rfind(|(key, _)| key.text().is_some_and(&is_wanted))?;
        (!matches!(value.value, Value::Null)).then_some(value)
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.get(path)?.text()
    }

    /// This node and every value below it.
    pub fn descendants(&self) -> Vec<&Self> {
        let children = self.items().iter().chain(self.entries().iter().map(|(_, value)| value));
        std::iter::once(self).chain(children.flat_map(Self::descendants)).collect()
    }

    pub fn kind(&self) -> &'static str {
        match self.value {
            Value::Null => "empty",
            Value::Bool(_) => "a boolean",
            Value::Number => "a number",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a mapping",
        }
    }
}

/// Whether `text` has only comments and document markers.
pub fn is_blank(text: &str) -> bool {
    text.lines().all(|line| matches!(line.split('#').next().unwrap_or_default().trim(), "" | "---" | "..."))
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        Ok(Self { value, mark: yaml::mark(defined) })
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(Value::Bool(value))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Value, E> {
        Ok(Value::Number)
    }

    fn visit_u64<E>(self, _: u64) -> Result<Value, E> {
        Ok(Value::Number)
    }

    fn visit_f64<E>(self, _: f64) -> Result<Value, E> {
        Ok(Value::Number)
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Value::Map)
    }
}
