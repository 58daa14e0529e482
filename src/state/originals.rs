//! What links had before prejoin changed them.

use std::collections::BTreeMap;

use prejoin_core::driver;
use prejoin_core::model::{Key, Kind, Link, LinkId, Mac, Value, Values};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Originals {
    pub links: Vec<Original>,
    /// The MTU in prejoin's drop-in, if there was one, by `.network` file.
    pub drop_ins: BTreeMap<String, Option<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub id: LinkId,
    /// For messages only: the link may have been renamed since.
    pub name: String,
    /// These two tell the link from others once its index no longer does.
    driver: String,
    mac: Option<Mac>,
    /// Not zero for a link whose MTU follows another's, and so is put back after it.
    pub depth: u32,
    pub values: BTreeMap<Kind, Values>,
}

impl Original {
    pub fn is_of(&self, link: &Link) -> bool {
        self.id == link.id && self.driver == link.driver.name
    }

    /// Whatever its index is now.
    pub fn is_of_the_device(&self, link: &Link) -> bool {
        let mac = self.mac.or(self.id.permanent_mac);
        mac.is_some()
            && mac == driver::own_mac(link)
            && self.id
                == LinkId {
                    index: self.id.index,
                    ..link.id
                }
            && self.driver == link.driver.name
    }

    pub fn value(&self, key: &Key) -> Option<&Value> {
        self.values.get(&key.kind())?.get(key)
    }

    pub fn with_only(&self, kind: Kind) -> Self {
        self.with_kinds(|each| each == kind)
    }

    pub fn with_kinds(&self, is_kept: impl Fn(Kind) -> bool) -> Self {
        let mut original = self.clone();
        original.values.retain(|kind, _| is_kept(*kind));
        original
    }
}

impl Originals {
    pub fn of(link: &Link, depth: u32, values: Values) -> Self {
        let mut original = Original {
            id: link.id,
            name: link.name.clone(),
            driver: link.driver.name.clone(),
            mac: driver::own_mac(link),
            depth,
            values: BTreeMap::new(),
        };
        for (key, value) in values {
            original
                .values
                .entry(key.kind())
                .or_default()
                .insert(key, value);
        }
        let links = if original.values.is_empty() {
            Vec::new()
        } else {
            vec![original]
        };
        Self {
            links,
            ..Self::default()
        }
    }

    /// Takes in whatever else `later` has. The first value of each setting is the one that is kept.
    pub fn add(&mut self, later: Self) {
        for (file, mtu) in later.drop_ins {
            self.drop_ins.entry(file).or_insert(mtu);
        }
        for original in later.links {
            self.keep(original);
        }
    }

    pub fn keep(&mut self, later: Original) {
        let Some(known) = self
            .links
            .iter_mut()
            .find(|known| known.id == later.id && known.driver == later.driver)
        else {
            return self.links.push(later);
        };
        known.depth = known.depth.max(later.depth);
        for (kind, mut values) in later.values {
            let kept = known.values.entry(kind).or_default();
            values.append(kept);
            *kept = values;
        }
    }

    pub fn and(&self, later: &Self) -> Self {
        let mut all = self.clone();
        all.add(later.clone());
        all
    }

    pub fn has(&self, link: &Link, key: &Key) -> bool {
        self.links
            .iter()
            .any(|original| original.id == link.id && original.value(key).is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty() && self.drop_ins.is_empty()
    }
}
