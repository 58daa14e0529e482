//! YAML of any shape, with the place of each key and value.

use std::cell::Cell;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::config::{YamlError, yaml};
use crate::finding::Mark;
use crate::text::Growth;

/// What a value and a byte that an alias repeats count for. Parsing and checking them costs more than unpacking a byte.
const VALUE_WEIGHT: usize = 64;
const BYTE_WEIGHT: usize = 8;

thread_local! {
    /// The values and bytes that the present parse has made. serde has no other way out of a parse that fails.
    static SIZE: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

#[derive(Clone, Debug)]
pub struct YamlNode {
    pub value: YamlValue,
    pub mark: Option<Mark>,
}

#[derive(Clone, Debug)]
pub enum YamlValue {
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
    /// Reads the first document, as nodeadm does. Once the growth is excessive, every document reads as empty.
    pub fn parse(text: &str, growth: &mut Growth) -> Result<Self, YamlError> {
        let (first, _) = yaml::split_first_document(text);
        if is_blank(first) || growth.is_excessive() {
            return Ok(Self { value: YamlValue::Null, mark: None });
        }
        let parsed = yaml::parse(first);
        // Without aliases, a text has fewer values than bytes, and escapes less than double it.
        let (values, bytes) = SIZE.take();
        growth.add(
            VALUE_WEIGHT * values.saturating_sub(first.len()) + BYTE_WEIGHT * bytes.saturating_sub(2 * first.len()),
        );
        parsed
    }

    pub fn text(&self) -> Option<&str> {
        if let YamlValue::Text(text) = &self.value { Some(text) } else { None }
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
        if let YamlValue::List(items) = &self.value { items } else { &[] }
    }

    pub fn entries(&self) -> &[(Self, Self)] {
        if let YamlValue::Map(entries) = &self.value { entries } else { &[] }
    }

    /// The value at a dotted path, unless it is null. Of two equal keys the later wins.
    pub fn get(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, |node, key| node.find(|name| name == key))
    }

    /// The items of the list at a dotted path, if there is one.
    pub fn items_at(&self, path: &str) -> &[Self] {
        self.get(path).map_or(&[], Self::items)
    }

    /// The keys of the mapping at a dotted path, each with its text.
    pub fn keys_at<'a>(&'a self, path: &str) -> impl Iterator<Item = (&'a Self, &'a str)> + use<'a> {
        self.get(path).map_or(&[][..], Self::entries).iter().map(|(key, _)| (key, key.text().unwrap_or_default()))
    }

    pub fn find(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&Self> {
        let (_, value) = self.entries().iter().rfind(|(key, _)| key.text().is_some_and(&is_wanted))?;
        (!matches!(value.value, YamlValue::Null)).then_some(value)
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
            YamlValue::Null => "empty",
            YamlValue::Bool(_) => "a boolean",
            YamlValue::Number(_) => "a number",
            YamlValue::Text(_) => "a string",
            YamlValue::List(_) => "a list",
            YamlValue::Map(_) => "a mapping",
        }
    }
}

/// Whether `text` has only comments and document markers.
pub fn is_blank(text: &str) -> bool {
    text.lines().all(|line| matches!(line.split('#').next().unwrap_or_default().trim(), "" | "---" | "..."))
}

/// As [`is_blank`], except that a document which is marked as ended, with `...`, is there: a config with no keys.
pub fn has_no_document(text: &str) -> bool {
    is_blank(text) && !text.lines().any(|line| line.trim_start().starts_with("..."))
}

impl<'de> Deserialize<'de> for YamlNode {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Spanned { value, defined, .. } = Spanned::deserialize(deserializer)?;
        let node = Self { value, mark: yaml::mark(defined) };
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
        std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(YamlValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<YamlValue, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(YamlValue::Map)
    }
}
