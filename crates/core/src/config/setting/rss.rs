//! `rss`: how the interface spreads received flows over its queues.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{Error as _, Unexpected};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value as Json;

use super::{Context, Resolved, Setting, SettingIssue, Weight};
use crate::config::{given, unique_keys};
use crate::model::{
    CpuList, Direction, Expected, Flow, HashFields, Key, RssTable, Scalar, Target, Value, quote, scalar,
};
use crate::text::hex;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rss {
    /// The queues over which flows are spread evenly: a list such as 1-3, or all.
    #[serde(default, deserialize_with = "queues", skip_serializing_if = "Option::is_none")]
    queues: Option<RssQueues>,
    /// The hash key, in hexadecimal, with or without the colons that `ethtool -x` prints. ENA's has 40 bytes.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    key: Option<HashKey>,
    /// What is hashed for each kind of flow, as for `ethtool -N rx-flow-hash`: {udp4: sdfn}.
    #[serde(default, deserialize_with = "unique_keys", skip_serializing_if = "BTreeMap::is_empty")]
    fields: BTreeMap<Flow, HashFields>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum RssQueues {
    All,
    Listed(CpuList),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct HashKey(Vec<u8>);

/// Takes YAML's kind of list as well as the kernel's.
fn queues<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<RssQueues>, D::Error> {
    let word = |item: &Json| item.as_str().map_or_else(|| item.to_string(), str::to_owned);
    let text = match Json::deserialize(deserializer)? {
        Json::Array(items) => items.iter().map(word).collect::<Vec<_>>().join(","),
        single => word(&single),
    };
    let invalid = |Expected| D::Error::invalid_value(Unexpected::Other(&quote(&text)), &RssQueues::EXPECTED);
    text.parse().map(Some).map_err(invalid)
}

impl Setting for Rss {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Some(Self { queues, key, fields }) = given else { return Vec::new() };
        if !context.link.is_up() {
            let message = format!("rss waits for {} to come up: it is not safe to touch until then", context.link.name);
            return vec![Err(SettingIssue::new(Weight::Wait, message, "none is needed: the daemon sets it then"))];
        }
        let fields = fields.iter().map(|(flow, fields)| context.exactly(Key::RssFields(*flow), fields.value()));
        let queues = queues.iter().map(|queues| queues.resolve(context));
        queues.chain(key.iter().map(|key| key.resolve(context))).chain(fields).collect()
    }
}

impl RssQueues {
    fn resolve(&self, context: &Context<'_>) -> Result<Target, SettingIssue> {
        let present = context.reading(&Key::RssQueues)?.max().saturating_add(1);
        let count = context.planned_queues(Direction::Rx).unwrap_or(present);
        let value = match self {
            Self::All => RssTable::default_value(),
            Self::Listed(queues) if queues.iter().any(|queue| queue >= count) => {
                let (link, existing) = (&context.link.name, (0..count).collect::<CpuList>());
                let missing = queues.without(&existing);
                let message = format!("rss.queues names queue {missing}, and {link} has only {existing}");
                return Err(SettingIssue::refusal(message, "name queues that exist, or raise `queues`"));
            }
            Self::Listed(queues) if count == present && queues.iter().eq(0..count) => RssTable::default_value(),
            Self::Listed(queues) => Value::Cpus(queues.clone()),
        };
        context.exactly(Key::RssQueues, value)
    }
}

impl HashKey {
    fn resolve(&self, context: &Context<'_>) -> Result<Target, SettingIssue> {
        match &context.reading(&Key::RssKey)?.value {
            Value::Bytes(present) if present.len() != self.0.len() => Err(SettingIssue::refusal(
                format!("rss.key has {} bytes, and {} takes {}", self.0.len(), context.link.name, present.len()),
                format!("give {} hexadecimal digits", 2 * present.len()),
            )),
            _ => context.exactly(Key::RssKey, Value::Bytes(self.0.clone())),
        }
    }
}

impl FromStr for RssQueues {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        match text.trim() {
            "all" => Ok(Self::All),
            list => list.parse().ok().filter(|queues: &CpuList| !queues.is_empty()).map(Self::Listed).ok_or(Expected),
        }
    }
}

impl fmt::Display for RssQueues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => f.write_str("all"),
            Self::Listed(queues) => queues.fmt(f),
        }
    }
}

impl Scalar for RssQueues {
    const EXPECTED: &str = r#"all, or the queues' numbers, such as 1-3 or "0,2""#;

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": ["integer", "string", "array"], "minimum": 0, "pattern": "^(all|[0-9]+(-[0-9]+)?(, ?[0-9]+(-[0-9]+)?)*)$"})
    }
}
scalar!(RssQueues);

impl FromStr for HashKey {
    type Err = Expected;

    fn from_str(text: &str) -> Result<Self, Expected> {
        let digits = text.chars().filter(|c| *c != ':' && !c.is_whitespace()).map(|c| c.to_digit(16));
        let digits: Vec<_> = digits.collect::<Option<_>>().ok_or(Expected)?;
        let (pairs @ [_, ..], []) = digits.as_chunks() else { return Err(Expected) };
        pairs
            .iter()
            .map(|[high, low]| u8::try_from(16 * high + low).map_err(|_| Expected))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl fmt::Display for HashKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex(&self.0))
    }
}

impl Scalar for HashKey {
    const EXPECTED: &str = "two hexadecimal digits for each byte, as in 6d5a… or 6d:5a:…";

    fn schema() -> schemars::Schema {
        schemars::json_schema!({"type": "string", "pattern": "^([0-9A-Fa-f]{2}:?\\s*)+$"})
    }
}
scalar!(HashKey);
