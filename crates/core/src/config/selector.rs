//! A rule's `match`: which interfaces it governs, and on which instance types.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{given, non_empty};
use crate::finding::list;
use crate::model::{Expected, Link, LinkId, Mac, Scalar, keywords, quote, scalar};

/// Every key that is given must hold. Only `name`, `driver` and `mac` match an interface with no hardware behind it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Selector {
    /// The interface's name, or a pattern with *, ? and [].
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    name: Option<Glob>,
    /// The driver, as `ethtool -i` names it.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    driver: Option<DriverName>,
    /// The present or the permanent address.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub mac: Option<Mac>,
    /// The interface that the instance was launched on, or any other.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// The instance's type, or a pattern such as "c5.*", or a list of them. On other types the rule is passed over.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    instance_type: Option<InstanceTypes>,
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
    non_empty(deserializer, "at least one of name, driver, mac, role and instanceType, as in {driver: ena}")
}

impl Selector {
    pub fn name(&self) -> Option<&str> {
        self.name.as_ref().map(|Glob(pattern)| pattern.as_str())
    }

    pub fn goes_by_instance_type(&self) -> bool {
        self.instance_type.is_some()
    }

    /// `None` if that depends on a type which is not known.
    pub fn is_for(&self, instance_type: Option<&str>) -> Option<bool> {
        let Some(InstanceTypes(patterns)) = &self.instance_type else { return Some(true) };
        instance_type.map(|name| patterns.iter().any(|TypeGlob(Glob(pattern))| pattern.matches(name)))
    }

    /// Leaves the instance's type aside.
    pub fn matches(&self, link: &Link, primary: Option<LinkId>) -> bool {
        let names_the_link = self.name.is_some() || self.mac.is_some() || self.driver.is_some();
        let role = primary.map(|primary| if primary.is_same_device(link.id) { Role::Primary } else { Role::Secondary });
        (link.hardware || names_the_link)
            && self.name.as_ref().is_none_or(|Glob(pattern)| pattern.matches(&link.name))
            && self.driver.as_ref().is_none_or(|DriverName(name)| *name == link.driver.name)
            && self.mac.is_none_or(|mac| link.has_mac(mac))
            && self.role.is_none_or(|wanted| role == Some(wanted))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys = [
            self.name.as_ref().map(|name| format!("name: {name}")),
            self.driver.as_ref().map(|driver| format!("driver: {driver}")),
            self.mac.map(|mac| format!("mac: {mac}")),
            self.role.map(|role| format!("role: {role}")),
            self.instance_type.as_ref().map(|InstanceTypes(patterns)| format!("instanceType: [{}]", list(patterns))),
        ];
        write!(f, "{{{}}}", keys.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl FromStr for Glob {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        // The length bounds the time that matching can take.
        glob::Pattern::new(text.trim()).ok().filter(|_| text.len() <= 64).map(Self).ok_or(Expected)
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for Glob {
    const EXPECTED: &str = r#"an interface's name, or a pattern such as "ens*" or "ens[5-8]", of up to 64 characters"#;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string", "minLength": 1, "maxLength": 64})
    }
}
scalar!(Glob);

impl FromStr for DriverName {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let name = text.trim();
        let is_name =
            (1..32).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
        if is_name { Ok(Self(name.to_owned())) } else { Err(Expected) }
    }
}

impl fmt::Display for DriverName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for DriverName {
    const EXPECTED: &str = "one driver's name, such as ena";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": "^[A-Za-z0-9_.-]{1,31}$"})
    }
}
scalar!(DriverName);

impl FromStr for TypeGlob {
    type Err = Expected;

    /// A name that no type can have, such as a family alone, would make its rule do nothing without a word.
    fn from_str(text: &str) -> Result<Self, Expected> {
        let text = text.trim().to_ascii_lowercase();
        let can_match = text.contains(['.', '*', '?']) && !text.contains([',', ' ', '{', '|']);
        if can_match { text.parse().map(Self) } else { Err(Expected) }
    }
}

impl fmt::Display for TypeGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Scalar for TypeGlob {
    const EXPECTED: &str = r#"an instance type such as m5n.xlarge, a pattern such as "c5.*", or a list of them"#;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string", "maxLength": 64, "pattern": "[.*?]"})
    }
}
scalar!(TypeGlob);

impl<'de> Deserialize<'de> for InstanceTypes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMore;

        fn invalid<E: Error>(found: &str) -> E {
            E::invalid_value(Unexpected::Other(found), &TypeGlob::EXPECTED)
        }

        impl<'de> Visitor<'de> for OneOrMore {
            type Value = Vec<TypeGlob>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(TypeGlob::EXPECTED)
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(Vec::new())
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(vec![text.parse().map_err(|Expected| invalid(&quote(text)))?])
            }

            fn visit_u64<E: Error>(self, _: u64) -> Result<Self::Value, E> {
                Err(invalid("a number"))
            }

            fn visit_map<A: MapAccess<'de>>(self, _: A) -> Result<Self::Value, A::Error> {
                Err(invalid("a mapping"))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, patterns: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(patterns))
            }
        }
        let patterns = deserializer.deserialize_any(OneOrMore)?;
        (!patterns.is_empty()).then_some(Self(patterns)).ok_or_else(|| invalid("empty"))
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
