//! What `apply` keeps in `/run/prejoin`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::link::LinkId;
use crate::plan::{Card, Proof};
use crate::setting::{Kind, Values};
use crate::store::{Record, Store};

/// What cards had before they were changed. Saved ahead of each write, so that it survives SIGKILL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Originals {
    pub links: Vec<Original>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub id: LinkId,
    /// For messages only: the link may have been renamed since.
    pub name: String,
    pub values: BTreeMap<Kind, Values>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<Proof>,
}

impl Record for Originals {
    const FILE: &str = "originals.json";
}

impl Record for Proofs {
    const FILE: &str = "proofs.json";
}

impl Originals {
    /// The first value of each setting is the one that is kept.
    pub fn remember(&mut self, card: &Card, kind: Kind) {
        let link = &card.link;
        let position = self.links.iter().position(|original| original.id == link.id).unwrap_or_else(|| {
            self.links.push(Original { id: link.id, name: link.name.clone(), values: BTreeMap::new() });
            self.links.len() - 1
        });
        let values = self.links[position].values.entry(kind).or_default();
        for (setting, value) in card.values(kind) {
            values.entry(setting).or_insert(value);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty()
    }
}

impl Proofs {
    /// A proof that cannot be read only costs another probe.
    pub fn load(store: &Store) -> Vec<Proof> {
        store.load::<Self>().ok().flatten().unwrap_or_default().proofs
    }
}
