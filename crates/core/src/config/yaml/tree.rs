//! YAML of any shape, with the place of each key and value.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::config::error::mark;
use crate::finding::Mark;
use crate::text::redact::name;
use crate::text::{Site, SourceText};

thread_local! {
    /// The values and bytes that the present parse has made. serde has no other way out of a parse that fails.
    pub static SIZE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

#[derive(Clone, Debug, Default)]
pub struct YamlNode {
    pub value: YamlValue,
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug, Default)]
pub enum YamlValue {
    #[default]
    Null,
    Bool(bool),
    /// In decimal, however it was written.
    Number(String),
    Text(String),
    List(Vec<YamlNode>),
    /// In the order written, with any key that is given twice.
    Map(Vec<(YamlNode, YamlNode)>),
}

impl YamlNode {
    pub fn text(&self) -> Option<&str> {
        if let YamlValue::Text(text) = &self.value {
            Some(text)
        } else {
            None
        }
    }

    /// Empty for anything but a string.
    pub fn as_str(&self) -> &str {
        self.text().unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, YamlValue::Null)
    }

    pub fn is_true(&self) -> bool {
        matches!(self.value, YamlValue::Bool(true))
    }

    /// Go takes null for an empty one.
    pub fn may_be_mapping(&self) -> bool {
        matches!(self.value, YamlValue::Map(_) | YamlValue::Null)
    }

    pub fn has_entries(&self) -> bool {
        !self.entries().is_empty()
    }

    /// Its place in `source`, where it may be shown if it is a name.
    pub fn site<'a>(&'a self, source: &'a SourceText) -> Site<'a> {
        source.at(self.mark).showing(name(self.as_str()))
    }

    /// The string as a text of its own, whose places lead back to `document`.
    pub fn embedded_in(&self, document: &SourceText) -> Option<SourceText> {
        Some(document.embedded(self.mark, self.text()?))
    }

    /// A string, a number or a boolean, as text.
    pub fn scalar(&self) -> Option<String> {
        match &self.value {
            YamlValue::Text(text) | YamlValue::Number(text) => Some(text.clone()),
            YamlValue::Bool(value) => Some(value.to_string()),
            _ => None,
        }
    }

    pub fn items(&self) -> &[Self] {
        if let YamlValue::List(items) = &self.value {
            items
        } else {
            &[]
        }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let YamlValue::Map(entries) = &self.value {
            entries
        } else {
            &[]
        }
    }

    /// The value at a dotted path, unless it is null. Of two equal keys the later wins.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.')
            .try_fold(self, |node, key| node.find(|name| name == key))
    }

    /// The items of the list at a dotted path, if there is one.
    pub fn items_at(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::items)
    }

    /// The entries of the mapping at a dotted path, if there is one.
    pub fn entries_at(&self, path: &str) -> &[(Self, Self)] {
        self.get(path).map_or(&[], Self::entries)
    }

    pub fn keys(&self) -> impl Iterator<Item = &Self> {
        self.entries().iter().map(|(key, _)| key)
    }

    pub fn repeated_keys(&self) -> impl Iterator<Item = &Self> {
        let mut seen = HashSet::new();
        self.keys()
            .filter(move |key| key.text().is_some_and(|text| !seen.insert(text)))
    }

    /// The key and its value, even if that is null.
    pub fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        self.entries()
            .iter()
            .rfind(|(given, _)| given.text() == Some(key))
    }

    /// The key itself, of the mapping at a dotted path.
    pub fn key_at(&self, path: &str, key: &str) -> Option<&Self> {
        Some(&self.get(path)?.entry(key)?.0)
    }

    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Self> {
        let (_, value) = self
            .entries()
            .iter()
            .rfind(|(key, _)| key.text().is_some_and(&is_wanted))?;
        if value.is_null() { None } else { Some(value) }
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.get(path)?.text()
    }

    pub fn is_of_kind(&self, kind: &str) -> bool {
        self.text_at("kind") == Some(kind)
    }

    /// This node and every value below it.
    pub fn descendants(&self) -> Vec<&Self> {
        let children = self
            .items()
            .iter()
            .chain(self.entries().iter().map(|(_, value)| value));
        std::iter::once(self)
            .chain(children.flat_map(Self::descendants))
            .collect()
    }

    pub fn kind(&self) -> &'static str {
        match self.value {
            YamlValue::Null => "empty",
            YamlValue::Bool(_) => "a boolean",
            YamlValue::Number(_) => "a number",
            YamlValue::Text(_) => "a string",
            YamlValue::List(_) => "a list",
            YamlValue::Map(_) => "a mapping",
        }
    }
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        let node = Self {
            value,
            mark: mark(defined),
        };
        let (values, bytes) = SIZE.get();
        SIZE.set((values + 1, bytes + node.text().map_or(0, str::len)));
        Ok(node)
    }
}

impl<'de> Deserialize<'de> for YamlValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = YamlValue;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_unit<E>(self) -> Result<YamlValue, E> {
        Ok(YamlValue::Null)
    }

    fn visit_none<E>(self) -> Result<YamlValue, E> {
        Ok(YamlValue::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<YamlValue, E> {
        Ok(YamlValue::Bool(value))
    }

    fn visit_i64<E>(self, number: i64) -> Result<YamlValue, E> {
        Ok(YamlValue::Number(number.to_string()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<YamlValue, E> {
        Ok(YamlValue::Number(number.to_string()))
    }

    fn visit_f64<E>(self, number: f64) -> Result<YamlValue, E> {
        Ok(YamlValue::Number(number.to_string()))
    }

    fn visit_str<E>(self, text: &str) -> Result<YamlValue, E> {
        Ok(YamlValue::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<YamlValue, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(YamlValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<YamlValue, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(YamlValue::Map)
    }
}
