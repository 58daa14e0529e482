//! The *active* config: the one that the gate or `apply` last put in force.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::Config;
use crate::driver;
use crate::finding::Finding;
use crate::model::{HookName, Link, LinkId, Mac, Objects, When};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Active {
    pub source: String,
    /// Without its hooks, so that anyone may read it.
    pub config: SavedConfig,
    /// As found at the time, so that no one has to ask IMDS again.
    pub primary: Option<LinkId>,
    pub required_hooks: Vec<HookName>,
    /// Of those hooks. Without one, a hook is known by its name alone.
    #[serde(default)]
    pub hook_fingerprints: BTreeMap<HookName, String>,
    pub refusals: Vec<Refusal>,
    /// The links on which their rule's checks must have worked. The others came late, and the daemon never probes.
    #[serde(default)]
    pub checked: Option<Vec<Device>>,
    /// Of the whole config, with its hooks.
    pub fingerprint: String,
    /// As found at the time: the daemon attaches these, and reads no object file.
    pub objects: Objects,
    pub link_hooks: Vec<LinkHook>,
}

/// What anyone may know of an `eachLink` hook.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkHook {
    pub name: HookName,
    pub(super) fingerprint: String,
    pub(super) required: bool,
}

/// A probe that was due, and did not attach.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    #[serde(flatten)]
    device: Device,
    pub finding: Finding,
}

/// A link, which is known again if it comes back with a new index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    link: LinkId,
    mac: Option<Mac>,
}

/// Stored as YAML, so that the one parser with its promise of compatibility reads it back.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedConfig(pub Config);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    file: String,
    yaml: String,
    instance_type: Option<String>,
}

impl Refusal {
    pub fn new(link: &Link, finding: Finding) -> Self {
        Self {
            device: Device::of(link),
            finding,
        }
    }

    pub fn is_of(&self, link: &Link) -> bool {
        self.device.is(link)
    }
}

impl Device {
    pub fn of(link: &Link) -> Self {
        Self {
            link: link.id,
            mac: driver::own_mac(link),
        }
    }

    pub fn is(&self, link: &Link) -> bool {
        self.link == link.id
            || self.link.namespace == link.id.namespace
                && self.mac.is_some()
                && self.mac == driver::own_mac(link)
    }
}

impl LinkHook {
    pub fn all_of(config: &Config) -> Vec<Self> {
        let hooks = config.hooks_at(When::EachLink);
        hooks
            .map(|hook| Self {
                name: hook.name.clone(),
                fingerprint: hook.fingerprint(),
                required: hook.is_required(),
            })
            .collect()
    }
}

impl Active {
    pub fn new(source: &str, config: &Config, primary: Option<LinkId>, objects: Objects) -> Self {
        let early_hooks = config.hooks_at(When::BeforeKubelet);
        Self {
            source: source.to_owned(),
            hook_fingerprints: early_hooks
                .map(|hook| (hook.name.clone(), hook.fingerprint()))
                .collect(),
            checked: None,
            config: SavedConfig(config.without_secrets()),
            primary,
            required_hooks: config.required_hooks(),
            refusals: Vec::new(),
            fingerprint: config.fingerprint(),
            objects,
            link_hooks: LinkHook::all_of(config),
        }
    }

    /// Those that the link is to run when it is up. A pair into another namespace counts as a pod's unless a rule names it.
    pub fn hooks_for(&self, link: &Link) -> &[LinkHook] {
        let Some(rule) = self.config.0.rule_for(link, self.primary) else {
            return &[];
        };
        let is_named = rule.selector.name().is_some() && !driver::is_named_by_a_cni(link);
        if is_named || !driver::is_pod_link(link) {
            &self.link_hooks
        } else {
            &[]
        }
    }

    pub fn wants_the_same_as(&self, other: &Self) -> bool {
        (
            &self.source,
            &self.config,
            self.primary,
            &self.objects,
            &self.link_hooks,
        ) == (
            &other.source,
            &other.config,
            other.primary,
            &other.objects,
            &other.link_hooks,
        )
    }
}

impl Serialize for SavedConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored {
            file: self.0.file.clone(),
            yaml: self.0.to_yaml(),
            instance_type: self.0.instance_type.clone(),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SavedConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored {
            file,
            yaml,
            instance_type,
        } = Stored::deserialize(deserializer)?;
        let mut config = Config::parse(&yaml).map_err(serde::de::Error::custom)?;
        // Lines in the stored text are not the user's.
        config.relocate(&file, &|_| None);
        config.instance_type = instance_type;
        Ok(Self(config))
    }
}
