//! What links had before prejoin changed them.

use std::collections::{BTreeMap, BTreeSet};

use prejoin_core::driver;
use prejoin_core::model::{Change, Key, Kind, Link, LinkId, Mac, Value, Values};
use prejoin_core::plan::Plan;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::probe::Proofs;
use super::program::tidy_pins;
use crate::kernel::KernelError;
use crate::state::{Lock, Record, StoreError};

/// A link that is not here may be in another namespace, and come back. Past this many, the oldest such are dropped.
const MOST_LINKS: usize = 256;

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

impl Record for Originals {
    const FILE: &str = "originals.json";
}

impl Original {
    /// `None` while the link is not in this namespace.
    pub fn link(&self, host: &dyn Host) -> Result<Option<Link>, KernelError> {
        match host.link(self.id.index) {
            Err(error) if error.link_is_gone() => Ok(None),
            link => Ok(Some(link?).filter(|link| self.is_of(link.id, &link.driver.name))),
        }
    }

    pub fn value(&self, key: &Key) -> Option<&Value> {
        self.values.get(&key.kind())?.get(key)
    }

    pub fn with_only(&self, kind: Kind) -> Self {
        self.with_kinds(|each| each == kind)
    }

    pub fn with_kinds(&self, is_kept: impl Fn(Kind) -> bool) -> Self {
        Self { values: self.values.clone().into_iter().filter(|(kind, _)| is_kept(*kind)).collect(), ..self.clone() }
    }

    fn is_of(&self, id: LinkId, driver: &str) -> bool {
        self.id == id && self.driver == driver
    }

    fn is_away(&self, host: &dyn Host) -> bool {
        self.id.namespace == host.platform().namespace && self.link(host) == Ok(None)
    }
}

impl Originals {
    pub fn of(link: &Link, depth: u32, values: Values) -> Self {
        let mut by_kind = BTreeMap::<_, Values>::new();
        values.into_iter().for_each(|(key, value)| drop(by_kind.entry(key.kind()).or_default().insert(key, value)));
        let (name, driver, mac) = (link.name.clone(), link.driver.name.clone(), driver::own_mac(link));
        let original =
            (!by_kind.is_empty()).then_some(Original { id: link.id, name, driver, mac, depth, values: by_kind });
        Self { links: original.into_iter().collect(), ..Self::default() }
    }

    /// Takes in whatever else `later` has. The first value of each setting is the one that is kept.
    pub fn add(&mut self, later: Self) {
        later.drop_ins.into_iter().for_each(|(file, mtu)| _ = self.drop_ins.entry(file).or_insert(mtu));
        later.links.into_iter().for_each(|original| self.keep(original));
    }

    pub fn keep(&mut self, later: Original) {
        let Some(known) = self.links.iter_mut().find(|known| known.is_of(later.id, &later.driver)) else {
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

    /// Finds among `links` those that have come back from another namespace with a new index.
    pub fn follow<'a>(&mut self, host: &dyn Host, links: impl IntoIterator<Item = &'a Link>) {
        for link in links {
            let Some(mac) = driver::own_mac(link) else { continue };
            let is_same_device = |original: &&mut Original| {
                original.mac.or(original.id.permanent_mac) == Some(mac)
                    && original.is_of(LinkId { index: original.id.index, ..link.id }, &link.driver.name)
            };
            if !self.links.iter().any(|original| original.is_of(link.id, &link.driver.name))
                && let Some(original) =
                    self.links.iter_mut().filter(is_same_device).find(|original| original.is_away(host))
            {
                original.id = link.id;
            }
        }
        let excess = self.links.len().saturating_sub(MOST_LINKS);
        self.links.extract_if(.., |original| original.is_away(host)).take(excess).for_each(drop);
    }

    /// More than the plan's values are saved before a write, in case they move too. This gives those that did, and
    /// forgets the rest, which are not prejoin's to put back.
    pub fn keep_side_effects(&mut self, host: &dyn Host, plan: &Plan) -> Vec<Change> {
        let mut moved = Vec::new();
        for original in &mut self.links {
            let is_managed = |key: &_| plan.link(original.id).is_some_and(|link| link.target(key).is_some());
            for (&kind, values) in original.values.iter_mut().filter(|(_, values)| !values.keys().all(is_managed)) {
                let Ok(now) = host.link(original.id.index).and_then(|link| host.values(&link, kind)) else { continue };
                let present = |key: &_| now.get(key).cloned().unwrap_or(Value::Absent);
                values.retain(|key, value| is_managed(key) || present(key) != *value);
                // An interrupt that has gone with its queue is no loss.
                let unmanaged = values.iter().filter(|(key, _)| !is_managed(key) && kind != Kind::Irq);
                moved.extend(
                    unmanaged.map(|(key, from)| {
                        Change::side_effect(&original.name, key.clone(), from.clone(), present(key))
                    }),
                );
            }
            original.values.retain(|_, values| !values.is_empty());
        }
        self.links.retain(|original| !original.values.is_empty());
        moved
    }

    /// Splits off what belongs to the host's network namespace.
    pub fn take_those_of(&mut self, host: &dyn Host) -> Self {
        let links = self.links.extract_if(.., |original| original.id.namespace == host.platform().namespace).collect();
        let drop_ins = if host.owns_run() { std::mem::take(&mut self.drop_ins) } else { BTreeMap::new() };
        Self { links, drop_ins }
    }

    pub fn has_mtu_of(&self, link: &Link) -> bool {
        self.has(link, &Key::Mtu)
    }

    pub fn has(&self, link: &Link, key: &Key) -> bool {
        self.links.iter().any(|original| original.id == link.id && original.value(key).is_some())
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty() && self.drop_ins.is_empty()
    }
}

/// The indexes of this namespace's links that have originals or proofs.
pub fn recorded_links(host: &dyn Host) -> BTreeSet<u32> {
    let originals = host.store().load::<Originals>().ok().flatten().unwrap_or_default().links;
    let proofs = Proofs::load(host.store()).proofs;
    let all = originals.iter().map(|original| original.id).chain(proofs.iter().map(|proof| proof.conditions.link));
    all.filter(|id| id.namespace == host.platform().namespace).map(|id| id.index).collect()
}

/// Drops the records of links that were deleted, so that they do not grow with every link that comes and goes.
pub fn forget(host: &dyn Host, _: &Lock, indexes: &BTreeSet<u32>) -> Result<(), StoreError> {
    let is_deleted = |id: LinkId| id.namespace == host.platform().namespace && indexes.contains(&id.index);
    if let Some(mut originals) = host.store().load::<Originals>()? {
        originals.links.retain(|original| !is_deleted(original.id));
        host.store().save(&originals)?;
    }
    // What is left pinned is tried again by the next run.
    let _ = tidy_pins(host);
    let mut proofs = Proofs::load(host.store());
    proofs.proofs.retain(|proof| !is_deleted(proof.conditions.link));
    host.store().save(&proofs)
}
