//! `rss`: how the interface spreads received flows over its queues.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::{mapping, unique_keys};
use crate::model::{
    CpuList, Direction, Flow, HashFields, Key, RssTable, Scalar, Target, Value, one_word,
};
use crate::text::hex;

mapping! {
    pub struct Rss {
        /// The queues over which flows are spread evenly: a list such as 1-3, or all.
        #[serde(default, deserialize_with = "queues", skip_serializing_if = "Option::is_none")]
        queues: Option<RssQueues>,
        /// The hash key, in hexadecimal, with or without the colons that `ethtool -x` prints. ENA's has 40 bytes.
        key?: HashKey,
        /// What is hashed for each kind of flow, as for `ethtool -N rx-flow-hash`: {udp4: sdfn}.
        #[serde(default, deserialize_with = "unique_keys", skip_serializing_if = "BTreeMap::is_empty")]
        fields: BTreeMap<Flow, HashFields>,
    }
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
    let text = match Json::deserialize(deserializer)? {
        Json::Array(items) => items.iter().map(unquoted).collect::<Vec<_>>().join(","),
        single => unquoted(&single),
    };
    RssQueues::read_text(&text).map(Some)
}

fn unquoted(item: &Json) -> String {
    item.as_str()
        .map_or_else(|| item.to_string(), str::to_owned)
}

impl Setting for Rss {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        if !context.link.is_up() {
            let message = format!(
                "rss waits for {} to come up: it is not safe to touch until then",
                context.link.name
            );
            return vec![Err(SettingIssue::waiting(message))];
        }
        let queues = self.queues.iter().map(|queues| queues.resolve(context));
        let key = self.key.iter().map(|key| key.resolve(context));
        let fields = self
            .fields
            .iter()
            .map(|(flow, fields)| context.exactly(Key::RssFields(*flow), fields.value()));
        queues.chain(key).chain(fields).collect()
    }
}

impl RssQueues {
    fn resolve(&self, context: &SettingContext<'_>) -> Result<Target, SettingIssue> {
        let present = context.reading(&Key::RssQueues)?.max().saturating_add(1);
        let count = context.planned_queues(Direction::Rx).unwrap_or(present);
        let value = match self {
            Self::All => RssTable::default_value(),
            Self::Listed(queues) if queues.iter().any(|queue| queue >= count) => {
                let link = &context.link.name;
                let existing: CpuList = (0..count).collect();
                let missing = queues.without(&existing);
                let message =
                    format!("rss.queues names queue {missing}, and {link} has only {existing}");
                return Err(SettingIssue::refusal(
                    message,
                    "name queues that exist, or raise `queues`",
                ));
            }
            Self::Listed(queues) if count == present && queues.iter().eq(0..count) => {
                RssTable::default_value()
            }
            Self::Listed(queues) => Value::Cpus(queues.clone()),
        };
        context.exactly(Key::RssQueues, value)
    }
}

impl HashKey {
    fn resolve(&self, context: &SettingContext<'_>) -> Result<Target, SettingIssue> {
        match &context.reading(&Key::RssKey)?.value {
            Value::Bytes(present) if present.len() != self.0.len() => Err(SettingIssue::refusal(
                format!(
                    "rss.key has {} bytes, and {} takes {}",
                    self.0.len(),
                    context.link.name,
                    present.len()
                ),
                format!("give {} hexadecimal digits", 2 * present.len()),
            )),
            _ => context.exactly(Key::RssKey, Value::Bytes(self.0.clone())),
        }
    }
}

one_word! {
    RssQueues,
    expected: r#"all, or the queues' numbers, such as 1-3 or "0,2""#,
    schema: {
        "type": ["integer", "string", "array"],
        "minimum": 0,
        "pattern": "^(all|[0-9]+(-[0-9]+)?(, ?[0-9]+(-[0-9]+)?)*)$",
    },
    parse: |text| match text.trim() {
        "all" => Some(Self::All),
        list => CpuList::parse_non_empty(list).map(Self::Listed),
    },
    show: |queues| match queues {
        Self::All => "all".to_owned(),
        Self::Listed(queues) => queues.to_string(),
    },
}

one_word! {
    HashKey,
    expected: "two hexadecimal digits for each byte, as in 6d5a… or 6d:5a:…",
    schema: {"type": "string", "pattern": "^([0-9A-Fa-f]{2}:?\\s*)+$"},
    parse: |text| {
        let digits = text.chars().filter(|c| *c != ':' && !c.is_whitespace());
        let digits: Vec<_> = digits.map(|c| c.to_digit(16)).collect::<Option<_>>()?;
        let (pairs @ [_, ..], []) = digits.as_chunks() else { return None };
        let bytes = pairs.iter().map(|[high, low]| u8::try_from(16 * high + low).ok());
        bytes.collect::<Option<_>>().map(Self)
    },
    show: |Self(bytes)| hex(bytes),
}
