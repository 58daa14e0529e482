//! The *active* config: the one that the gate or `apply` last put in force.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::config::Config;
use crate::link::LinkId;
use crate::store::Record;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Active {
    pub source: String,
    /// Without its hooks, so that anyone may read it.
    pub config: SavedConfig,
    /// As found at the time, so that no one has to ask IMDS again.
    pub primary: Option<LinkId>,
}

/// Stored as YAML, so that the one parser with its promise of compatibility reads it back.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedConfig(pub Config);

#[derive(Serialize, Deserialize)]
struct Stored {
    file: String,
    yaml: String,
}

impl Record for Active {
    const FILE: &str = "active.json";
}

impl SavedConfig {
    pub fn of(config: &Config) -> Self {
        Self(config.clone())
    }
}

impl Serialize for SavedConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { file: self.0.file.clone(), yaml: self.0.to_yaml() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SavedConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { file, yaml } = Stored::deserialize(deserializer)?;
        let mut config = Config::parse(&yaml).map_err(serde::de::Error::custom)?;
        // Lines in the stored text are not the user's.
        config.relocate(&file, &|_| None);
        Ok(Self(config))
    }
}
