//! `offloads`: netdev features, under the running kernel's names or the short ones of `ethtool -K`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Allowed, AnyRemark, Context, Dormant, Reading, Readings, Remark, Resolved, Setting, Target, Value, Values, Why,
};
use crate::config::{Flag, unique_keys};
use crate::finding::{Explain, list, nearest};
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

const PREFIX: &str = "offloads.";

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

#[derive(Debug, thiserror::Error)]
enum OffloadError {
    #[error("{link} has no {PREFIX}{name}")]
    Unknown { link: String, name: String, changeable: Vec<String> },
    #[error("{PREFIX}{name} is fixed at {} on {link}", !wanted)]
    Fixed { link: String, name: String, wanted: bool, changeable: Vec<String> },
    #[error("{PREFIX}{name} and another name for {setting} are given different values")]
    Conflict { name: String, setting: String },
}

impl Setting for Offloads {
    /// A group such as `tx` comes first, so that a member which is named as well can differ from it.
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let is_group = |name: &str| pattern(name).is_some_and(|pattern| pattern.contains('*'));
        let mut entries: Vec<_> = given.into_iter().flat_map(|Self(entries)| entries).collect();
        entries.sort_by_key(|(name, _)| !is_group(name));

        let (mut wanted, mut refusals) = (BTreeMap::new(), Resolved::new());
        for (name, &Flag(is_on)) in entries {
            let settings =
                members(name, is_on, context).map_err(|refusal| refusals.push(Err(refusal))).unwrap_or_default();
            for setting in settings {
                if wanted.insert(setting, (is_on, is_group(name))) == Some((!is_on, is_group(name))) {
                    refusals.push(Err(OffloadError::Conflict { name: name.clone(), setting: setting.clone() }.into()));
                    wanted.remove(setting);
                }
            }
        }
        let target = |(setting, (is_on, _)): (&String, _)| {
            Ok(Target { setting: setting.clone(), value: Value::Switch(is_on), why: Why::Configured })
        };
        wanted.into_iter().map(target).chain(refusals).collect()
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        let features = kernel.features(link)?.into_iter().map(|feature| {
            let allowed = if feature.is_changeable { Allowed::Any } else { Allowed::Fixed };
            let is_dormant = feature.is_changeable && feature.is_requested && !feature.is_on;
            let value = if is_dormant { Value::Dormant(Dormant::RequestedOn) } else { Value::Switch(feature.is_on) };
            (format!("{PREFIX}{}", feature.name), Reading::new(value, allowed))
        });
        Ok(features.collect())
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        let features = values.iter().map(|(setting, value)| (name_of(setting), *value != Value::Switch(false)));
        kernel.set_features(link, &features.collect::<Vec<_>>())
    }
}

/// The features that `name` sets. One that is fixed at the wanted value is fine, as it is for `ethtool -K`.
fn members<'a>(name: &str, wanted: bool, context: &Context<'a>) -> Result<Vec<&'a String>, AnyRemark> {
    let glob = pattern(name).and_then(|pattern| glob::Pattern::new(pattern).ok());
    let is_member =
        |setting: &str| glob.as_ref().map_or(name_of(setting) == name, |glob| glob.matches(name_of(setting)));
    let can_change = |reading: &Reading| reading.allowed != Allowed::Fixed;
    let members: Vec<_> = context.readings.iter().filter(|(setting, _)| is_member(setting)).collect();
    let pick = |test: &dyn Fn(&Reading) -> bool| {
        let picked: Vec<_> = members.iter().filter(|(_, reading)| test(reading)).map(|(setting, _)| *setting).collect();
        (!picked.is_empty()).then_some(picked)
    };
    // A group is on if any member is.
    let is_on = members.iter().any(|(_, reading)| reading.value == Value::Switch(true));
    pick(&can_change).or_else(|| pick(&|reading| is_on == wanted && reading.value == Value::Switch(wanted))).ok_or_else(
        || {
            let link = context.link.name.clone();
            let changeable = context
                .readings
                .iter()
                .filter(|(_, reading)| can_change(reading))
                .map(|(setting, _)| setting.clone())
                .collect();
            if members.is_empty() {
                OffloadError::Unknown { link, name: name.to_owned(), changeable }.into()
            } else {
                OffloadError::Fixed { link, name: name.to_owned(), wanted, changeable }.into()
            }
        },
    )
}

fn pattern(name: &str) -> Option<&'static str> {
    ALIASES.iter().find(|(short, long, _)| [*short, *long].contains(&name)).map(|(_, _, pattern)| *pattern)
}

fn name_of(setting: &str) -> &str {
    setting.strip_prefix(PREFIX).unwrap_or(setting)
}

impl Remark for OffloadError {}

impl Explain for OffloadError {
    fn fix(&self) -> String {
        match self {
            Self::Fixed { changeable, .. } => {
                format!("remove it; the card can change {}", list(changeable.iter().map(|setting| name_of(setting))))
            }
            Self::Unknown { name, changeable, .. } => {
                let names = || changeable.iter().map(|setting| name_of(setting));
                let aliases = ALIASES.iter().flat_map(|(short, long, _)| [*short, *long]);
                let hint = nearest(name, names().chain(aliases))
                    .map_or("remove it;".to_owned(), |name| format!("did you mean `{name}`? Else,"));
                format!("{hint} the card can change {}", list(names()))
            }
            Self::Conflict { .. } => "keep one of the two".to_owned(),
        }
    }
}
