//! `offloads`: netdev features, under the running kernel's names or the short ones of `ethtool -K`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting, SettingIssue};
use crate::config::{Flag, unique_keys};
use crate::finding::{list, nearest};
use crate::model::{Allowed, Key, Reading, Target, Value, Why};

/// What `ethtool -K` takes, what `ethtool -k` prints, and the kernel's features that both stand for.
const ALIASES: [(&str, &str, &str); 12] = [
    ("rx", "rx-checksumming", "rx-checksum"),
    ("tx", "tx-checksumming", "tx-checksum-*"),
    ("sg", "scatter-gather", "tx-scatter-gather*"),
    ("tso", "tcp-segmentation-offload", "tx-tcp*-segmentation"),
    ("ufo", "udp-fragmentation-offload", "tx-udp-fragmentation"),
    ("gso", "generic-segmentation-offload", "tx-generic-segmentation"),
    ("gro", "generic-receive-offload", "rx-gro"),
    ("lro", "large-receive-offload", "rx-lro"),
    ("rxvlan", "rx-vlan-offload", "rx-vlan-hw-parse"),
    ("txvlan", "tx-vlan-offload", "tx-vlan-hw-insert"),
    ("ntuple", "ntuple-filters", "rx-ntuple-filter"),
    ("rxhash", "receive-hashing", "rx-hashing"),
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Offloads(#[serde(deserialize_with = "unique_keys")] BTreeMap<String, Flag>);

impl Setting for Offloads {
    /// A group such as `tx` comes first, so that a member which is named as well can differ from it.
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let is_group = |name: &str| pattern(name).is_some_and(|pattern| pattern.contains('*'));
        let mut entries: Vec<_> = given.into_iter().flat_map(|Self(entries)| entries).collect();
        entries.sort_by_key(|(name, _)| !is_group(name));

        let (mut wanted, mut refusals) = (BTreeMap::new(), Resolved::new());
        for (name, &Flag(is_on)) in entries {
            for key in members(name, is_on, context).map_err(|refusal| refusals.push(Err(refusal))).unwrap_or_default()
            {
                if wanted.insert(key, (is_on, is_group(name))) == Some((!is_on, is_group(name))) {
                    let message = format!("offloads.{name} and another name for {key} are given different values");
                    refusals.push(Err(SettingIssue::refusal(message, "keep one of the two")));
                    wanted.remove(key);
                }
            }
        }
        let target = |(key, (is_on, _)): (&Key, _)| {
            Ok(Target { setting: key.clone(), value: Value::Switch(is_on), why: Why::Configured })
        };
        wanted.into_iter().map(target).chain(refusals).collect()
    }
}

/// The features that `name` sets. One that is fixed at the wanted value is fine, as it is for `ethtool -K`.
fn members<'a>(name: &str, wanted: bool, context: &Context<'a>) -> Result<Vec<&'a Key>, SettingIssue> {
    let glob = pattern(name).and_then(|pattern| glob::Pattern::new(pattern).ok());
    let is_member = |feature: &str| glob.as_ref().map_or(feature == name, |glob| glob.matches(feature));
    let can_change = |reading: &Reading| reading.allowed != Allowed::Fixed;
    let members: Vec<_> = context.readings.iter().filter(|(key, _)| is_member(&key.short_name())).collect();
    let pick = |test: &dyn Fn(&Reading) -> bool| {
        let picked: Vec<_> = members.iter().filter(|(_, reading)| test(reading)).map(|(key, _)| *key).collect();
        (!picked.is_empty()).then_some(picked)
    };
    // A group is on if any member is.
    let is_on = members.iter().any(|(_, reading)| reading.value == Value::Switch(true));
    let is_as_wanted = |reading: &Reading| is_on == wanted && reading.value == Value::Switch(wanted);
    if let Some(picked) = pick(&can_change).or_else(|| pick(&is_as_wanted)) {
        return Ok(picked);
    }

    let link = &context.link.name;
    let changeable = context.readings.iter().filter(|(_, reading)| can_change(reading));
    let changeable: Vec<_> = changeable.map(|(key, _)| key.short_name()).collect();
    let (message, meant) = if members.is_empty() {
        let aliases = ALIASES.iter().flat_map(|(short, long, _)| [*short, *long]);
        (format!("{link} has no offloads.{name}"), nearest(name, changeable.iter().map(String::as_str).chain(aliases)))
    } else {
        (format!("offloads.{name} is fixed at {} on {link}", !wanted), None)
    };
    let hint = meant.map_or("remove it;".to_owned(), |name| format!("did you mean `{name}`? Else,"));
    Err(SettingIssue::refusal(message, format!("{hint} the interface can change {}", list(&changeable))))
}

fn pattern(name: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(short, long, _)| [*short, *long].contains(&name)).map(|(_, _, pattern)| *pattern)
}
