//! `offloads`: netdev features, under the running kernel's names or the short ones of `ethtool -K`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::{Flag, unique_keys};
use crate::finding::{list, nearest};
use crate::model::{Allowed, Key, Reading, Value};

/// What `ethtool -K` takes, what `ethtool -k` prints, and the kernel's features that both stand for.
const ALIASES: [(&str, &str, &str); 12] = [
    ("rx", "rx-checksumming", "rx-checksum"),
    ("tx", "tx-checksumming", "tx-checksum-*"),
    ("sg", "scatter-gather", "tx-scatter-gather*"),
    ("tso", "tcp-segmentation-offload", "tx-tcp*-segmentation"),
    ("ufo", "udp-fragmentation-offload", "tx-udp-fragmentation"),
    (
        "gso",
        "generic-segmentation-offload",
        "tx-generic-segmentation",
    ),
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
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let mut entries: Vec<_> = self.0.iter().collect();
        entries.sort_by_key(|(name, _)| !is_group(name));
        let mut wanted = BTreeMap::new();
        let mut refusals = Vec::new();
        for (name, &Flag(is_on)) in entries {
            let members = members(name, context);
            let keys = keys_to_set(&members, is_on);
            if keys.is_empty() {
                refusals.push(Err(refusal(name, is_on, context)));
            }
            for key in keys {
                if wanted.insert(key, (is_on, is_group(name))) == Some((!is_on, is_group(name))) {
                    let message = format!(
                        "offloads.{name} and another name for {key} are given different values"
                    );
                    refusals.push(Err(SettingIssue::refusal(message, "keep one of the two")));
                    wanted.remove(key);
                }
            }
        }
        let targets = wanted
            .into_iter()
            .map(|(key, (is_on, _))| context.exactly(key.clone(), Value::Switch(is_on)));
        targets.chain(refusals).collect()
    }
}

/// The interface's features that `name` stands for.
fn members<'a>(name: &str, context: &SettingContext<'a>) -> Vec<(&'a Key, &'a Reading)> {
    let group = pattern(name).and_then(|pattern| glob::Pattern::new(pattern).ok());
    let members = context
        .readings
        .iter()
        .filter(|(key, _)| match (key, &group) {
            (Key::Offload(feature), Some(group)) => group.matches(feature),
            (Key::Offload(feature), None) => feature == name,
            _ => false,
        });
    members.collect()
}

/// A feature that is fixed at the wanted value is fine, as it is for `ethtool -K`.
fn keys_to_set<'a>(members: &[(&'a Key, &Reading)], wanted: bool) -> Vec<&'a Key> {
    let are_all_fixed = members
        .iter()
        .all(|(_, reading)| reading.allowed == Allowed::Fixed);
    // A group is on if any member is.
    let is_on = members
        .iter()
        .any(|(_, reading)| reading.value == Value::Switch(true));
    let picked = members.iter().filter(|(_, reading)| {
        if are_all_fixed {
            is_on == wanted && reading.value == Value::Switch(wanted)
        } else {
            reading.allowed != Allowed::Fixed
        }
    });
    picked.map(|(key, _)| *key).collect()
}

fn refusal(name: &str, wanted: bool, context: &SettingContext<'_>) -> SettingIssue {
    let link = &context.link.name;
    let changeable = context
        .readings
        .iter()
        .filter(|(_, reading)| reading.allowed != Allowed::Fixed);
    let changeable: Vec<_> = changeable.map(|(key, _)| key.short_name()).collect();
    let (message, meant) = if members(name, context).is_empty() {
        let aliases = ALIASES.iter().flat_map(|(short, long, _)| [*short, *long]);
        (
            format!("{link} has no offloads.{name}"),
            nearest(name, changeable.iter().map(String::as_str).chain(aliases)),
        )
    } else {
        (
            format!("offloads.{name} is fixed at {} on {link}", !wanted),
            None,
        )
    };
    let hint = meant.map_or("remove it;".to_owned(), |name| {
        format!("did you mean `{name}`? Else,")
    });
    SettingIssue::refusal(
        message,
        format!("{hint} the interface can change {}", list(&changeable)),
    )
}

fn is_group(name: &str) -> bool {
    pattern(name).is_some_and(|pattern| pattern.contains('*'))
}

fn pattern(name: &str) -> Option<&'static str> {
    ALIASES
        .iter()
        .find(|(short, long, _)| [*short, *long].contains(&name))
        .map(|(_, _, pattern)| *pattern)
}
