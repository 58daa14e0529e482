//! The settings in force: a later config goes over an earlier one, and a flag over every config.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use self::Form::{Bool, Cpus, Duration, List, Map, OneOf, Quantity, Text, Whole};
use super::flags::Flag;
use super::layer::Author;
use super::{Layer, syntax};
use crate::lint::unknown::STAND_IN;
use crate::table;
use prejoin_core::config::yaml::{YamlNode, YamlValue};
use prejoin_core::text::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Bool,
    /// From the one to the other.
    Whole(i32, i32),
    Duration,
    Quantity,
    Cpus,
    /// With spaces between them.
    OneOf(&'static str),
    Text,
    List,
    Map,
}

/// The key in `KubeletConfiguration`, the flag if there is one, and what kubelet takes.
pub static TABLE: LazyLock<Vec<(&str, &str, Form)>> = LazyLock::new(|| {
    table::rows(include_str!("settings.txt"))
        .map(|[key, flag, form]| (key, flag, Form::parse(form)))
        .collect()
});

impl Form {
    fn parse(text: &'static str) -> Self {
        if let Some((least, most)) = text.split_once("..") {
            return Whole(
                least.parse().unwrap_or(i32::MIN),
                most.parse().unwrap_or(i32::MAX),
            );
        }
        match text {
            "bool" => Bool,
            "duration" => Duration,
            "quantity" => Quantity,
            "cpus" => Cpus,
            "text" => Text,
            "list" => List,
            "map" => Map,
            words => OneOf(words),
        }
    }
}

#[derive(Debug, Default)]
pub struct Settings<'a>(HashMap<&'static str, Setting<'a>>);

#[derive(Debug)]
pub struct Setting<'a> {
    /// The flag or the key, in backticks.
    pub label: String,
    pub is_flag: bool,
    pub value: Value<'a>,
    pub items: Vec<String>,
    pub entries: BTreeMap<String, Value<'a>>,
}

#[derive(Debug)]
pub struct Value<'a> {
    pub site: Site<'a>,
    /// `None` where another rule has reported it, or where Karpenter works it out.
    pub text: Option<String>,
}

impl<'a> Settings<'a> {
    pub fn merge(layers: &[Layer<'a>], flags: &[Flag<'a>]) -> Self {
        let mut settings = Self::default();
        for &(key, flag_name, form) in TABLE.iter() {
            for layer in layers {
                settings.add_key(layer, key, form);
            }
            for flag in flags.iter().filter(|flag| flag.name == flag_name) {
                settings.add_flag(flag, key, form);
            }
        }
        settings
    }

    pub fn get(&self, key: &str) -> Option<&Setting<'a>> {
        self.0.get(key)
    }

    /// `default` if nothing sets it, and `None` if what sets it cannot be read.
    pub fn read<T>(&self, key: &str, default: T, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        self.get(key).map_or(Some(default), |setting| {
            parse(setting.value.text.as_deref()?)
        })
    }

    pub fn entry(&self, key: &str, name: &str) -> Option<&Value<'a>> {
        self.get(key)?.entries.get(name)
    }

    fn add_key(&mut self, layer: &Layer<'a>, key: &'static str, form: Form) {
        let (parent, last) = match key.split_once('.') {
            Some((parent, last)) => (layer.config.and_then(|config| config.get(parent)), last),
            None => (layer.config, key),
        };
        let Some((written, node)) = parent.and_then(|parent| parent.entry(last)) else {
            return;
        };
        let site = layer.source.at(written.mark).showing(last);
        let mut entries = self
            .0
            .remove(key)
            .map(|earlier| earlier.entries)
            .unwrap_or_default();
        let text = match (&node.value, form) {
            // In kubelet's drop-in, null takes nodeadm's value away.
            (YamlValue::Null, Text) => Some(String::new()),
            (YamlValue::Null, _) => return,
            (YamlValue::Text(text), OneOf(_) | Quantity) if text.is_empty() => return,
            (YamlValue::Bool(_), Bool)
            | (YamlValue::Number(_), Whole(..))
            | (YamlValue::Text(_), Duration | Quantity | Cpus | OneOf(_) | Text) => {
                known_text(node)
            }
            _ => None,
        };
        // Karpenter takes expressions for what it reserves.
        let is_literal = layer.author != Author::Karpenter || !key.ends_with("Reserved");
        for (entry, value) in node.entries() {
            let Some(given) = entry.text() else { continue };
            if value.is_null() {
                entries.remove(given);
            } else {
                let site = entry.site(layer.source);
                entries.insert(
                    given.to_owned(),
                    Value {
                        site,
                        text: known_text(value).filter(|_| is_literal),
                    },
                );
            }
        }
        let items = node
            .items()
            .iter()
            .map(|item| item.as_str().to_owned())
            .collect();
        self.0.insert(
            key,
            Setting {
                label: format!("`{key}`"),
                is_flag: false,
                value: Value { site, text },
                items,
                entries,
            },
        );
    }

    /// A flag for a list or a map replaces the config's, and adds to an earlier flag. Only feature gates are merged.
    fn add_flag(&mut self, flag: &Flag<'a>, key: &'static str, form: Form) {
        let earlier = self
            .0
            .remove(key)
            .filter(|earlier| earlier.is_flag || key == "featureGates");
        let (mut items, mut entries) = earlier
            .map(|earlier| (earlier.items, earlier.entries))
            .unwrap_or_default();
        let site = flag.site();
        let mut text = Some(flag.value.clone());
        match form {
            Whole(..) => text = syntax::integer(&flag.value).map(|number| number.to_string()),
            List if !flag.value.is_empty() => {
                items.extend(flag.value.split(',').map(str::to_owned))
            }
            Map => entries.extend(flag.pairs().map(|(key, text)| {
                (
                    key.to_owned(),
                    Value {
                        site,
                        text: Some(text.to_owned()),
                    },
                )
            })),
            _ => {}
        }
        let label = format!("`{}`", flag.name);
        self.0.insert(
            key,
            Setting {
                label,
                is_flag: true,
                value: Value { site, text },
                items,
                entries,
            },
        );
    }
}

fn known_text(node: &YamlNode) -> Option<String> {
    node.scalar().filter(|text| {
        !crate::lint::node_config::placeholder::is_in(text) && !text.contains(STAND_IN)
    })
}
