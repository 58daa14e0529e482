//! A rule's `match`: which interfaces it governs, and on which instance types.

use std::fmt;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::mapping;
use crate::finding::list;
use crate::model::{Link, LinkId, Mac, Scalar, is_made_of, keywords, one_word};

mapping! {
    /// Every key that is given must hold. Only `name`, `driver` and `mac` match an interface with no hardware behind it.
    #[derive(Default)]
    #[schemars(extend("minProperties" = 1))]
    pub struct Selector {
        /// The interface's name, or a pattern with *, ? and [].
        name?: Glob,
        /// The driver, as `ethtool -i` names it.
        driver?: DriverName,
        /// The present or the permanent address.
        pub mac?: Mac,
        /// The interface that the instance was launched on, or any other.
        pub role?: Role,
        /// The instance's type, or a pattern such as "c5.*", or a list of them. On other types the rule is passed over.
        instance_type?: InstanceTypes,
    }
}

keywords!(Role, "primary or secondary" { Primary = "primary", Secondary = "secondary" });

#[derive(Clone, Debug, PartialEq)]
struct Glob(glob::Pattern);

#[derive(Clone, Debug, PartialEq)]
struct DriverName(String);

/// One pattern, or a list of them.
#[derive(Clone, Debug, PartialEq, Serialize)]
struct InstanceTypes(Vec<TypeGlob>);

#[derive(Clone, Debug, PartialEq)]
struct TypeGlob(Glob);

pub(super) fn selector<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Selector, D::Error> {
    let selector = Selector::deserialize(deserializer)?;
    if selector == Selector::default() {
        let expected =
            "at least one of name, driver, mac, role and instanceType, as in {driver: ena}";
        return Err(D::Error::invalid_value(
            Unexpected::Other("empty"),
            &expected,
        ));
    }
    Ok(selector)
}

impl Selector {
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|Glob(pattern)| pattern.as_str())
    }

    pub fn names_one_interface(&self) -> bool {
        self.mac.is_some()
            || self
                .name()
                .is_some_and(|name| !name.contains(['*', '?', '[']))
    }

    pub fn goes_by_instance_type(&self) -> bool {
        self.instance_type.is_some()
    }

    /// `None` if that depends on a type which is not known.
    pub fn is_for(&self, instance_type: Option<&str>) -> Option<bool> {
        let Some(InstanceTypes(patterns)) = &self.instance_type else {
            return Some(true);
        };
        instance_type.map(|name| {
            patterns
                .iter()
                .any(|TypeGlob(Glob(pattern))| pattern.matches(name))
        })
    }

    /// Its instance types, each of which may be a pattern.
    pub fn instance_types(&self) -> impl Iterator<Item = &glob::Pattern> {
        let patterns = self
            .instance_type
            .iter()
            .flat_map(|InstanceTypes(patterns)| patterns);
        patterns.map(|TypeGlob(Glob(pattern))| pattern)
    }

    /// Leaves the instance's type aside.
    pub fn matches(&self, link: &Link, primary: Option<LinkId>) -> bool {
        let names_the_link = self.name.is_some() || self.mac.is_some() || self.driver.is_some();
        let role = primary.map(|primary| {
            if primary.is_same_device(link.id) {
                Role::Primary
            } else {
                Role::Secondary
            }
        });
        (link.hardware || names_the_link)
            && self
                .name
                .as_ref()
                .is_none_or(|Glob(pattern)| pattern.matches(&link.name))
            && self
                .driver
                .as_ref()
                .is_none_or(|DriverName(name)| *name == link.driver.name)
            && self.mac.is_none_or(|mac| link.has_mac(mac))
            && self.role.is_none_or(|wanted| role == Some(wanted))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            self.name.as_ref().map(|name| format!("name: {name}")),
            self.driver
                .as_ref()
                .map(|driver| format!("driver: {driver}")),
            self.mac.map(|mac| format!("mac: {mac}")),
            self.role.map(|role| format!("role: {role}")),
            self.instance_type
                .as_ref()
                .map(|InstanceTypes(patterns)| format!("instanceType: [{}]", list(patterns))),
        ];
        write!(
            f,
            "{{{}}}",
            keys.into_iter().flatten().collect::<Vec<_>>().join(", ")
        )
    }
}

one_word! {
    Glob,
    expected: r#"an interface's name, or a pattern such as "ens*" or "ens[5-8]", of up to 64 characters"#,
    schema: {"type": "string", "minLength": 1, "maxLength": 64},
    parse: |text| {
        // The length bounds the time that matching can take.
        if text.len() <= 64 { glob::Pattern::new(text.trim()).ok().map(Self) } else { None }
    },
    show: |Self(pattern)| pattern,
}

one_word! {
    DriverName,
    expected: "one driver's name, such as ena",
    schema: {"type": "string", "pattern": "^[A-Za-z0-9_.-]{1,31}$"},
    parse: |text| {
        let name = text.trim();
        let is_name = (1..32).contains(&name.len()) && is_made_of(name, "_-.");
        if is_name { Some(Self(name.to_owned())) } else { None }
    },
    show: |Self(name)| name,
}

one_word! {
    TypeGlob,
    expected: r#"an instance type such as m5n.xlarge, a pattern such as "c5.*", or a list of them"#,
    schema: {"type": "string", "maxLength": 64, "pattern": "[.*?]"},
    parse: |text| {
        let text = text.trim().to_ascii_lowercase();
        // A name that no type can have, such as a family alone, would silently disable its rule.
        let can_match = text.contains(['.', '*', '?']) && !text.contains([',', ' ', '{', '|']);
        if can_match { text.parse().ok().map(Self) } else { None }
    },
    show: |Self(pattern)| pattern,
}

impl<'de> Deserialize<'de> for InstanceTypes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMore;

        impl<'de> Visitor<'de> for OneOrMore {
            type Value = Vec<TypeGlob>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(TypeGlob::EXPECTED)
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(Vec::new())
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(vec![TypeGlob::read_text(text)?])
            }

            fn visit_u64<E: Error>(self, _: u64) -> Result<Self::Value, E> {
                Err(TypeGlob::invalid("a number"))
            }

            fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Self::Value, A::Error> {
                Err(TypeGlob::invalid("a mapping"))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, patterns: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(patterns))
            }
        }
        let patterns = deserializer.deserialize_any(OneOrMore)?;
        if patterns.is_empty() {
            Err(TypeGlob::invalid("empty"))
        } else {
            Ok(Self(patterns))
        }
    }
}

impl JsonSchema for InstanceTypes {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "InstanceTypes".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let one = TypeGlob::schema();
        schemars::json_schema!({"anyOf": [one, {"type": "array", "items": one, "minItems": 1}]})
    }
}

impl Selector {
    pub fn driver_name(&self) -> Option<&str> {
        self.driver.as_ref().map(|DriverName(name)| name.as_str())
    }
}
