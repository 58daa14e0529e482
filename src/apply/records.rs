//! What `apply` keeps in `/run/prejoin`.

use std::collections::BTreeMap;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::host::Host;
use crate::link::LinkId;
use crate::plan::{Card, LinkPlan, Proof};
use crate::setting::{Kind, Values};
use crate::store::{Lock, Record, Store, StoreError};

/// What cards had before they were changed.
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
    pub values: BTreeMap<Kind, Values>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Proofs {
    pub proofs: Vec<DatedProof>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DatedProof {
    pub at: String,
    pub conditions: Proof,
}

impl Record for Originals {
    const FILE: &str = "originals.json";

    fn take_in(&mut self, later: Self) {
        self.add(&later);
    }
}

impl Record for Proofs {
    const FILE: &str = "proofs.json";
}

impl Originals {
    pub fn remember(&mut self, card: &Card, kind: Kind) {
        self.keep(card.link.id, &card.link.name, kind, card.values(kind));
    }

    /// The first value of each setting is the one that is kept.
    pub fn keep(&mut self, id: LinkId, name: &str, kind: Kind, mut values: Values) {
        let position = self.links.iter().position(|original| original.id == id).unwrap_or_else(|| {
            self.links.push(Original { id, name: name.to_owned(), values: BTreeMap::new() });
            self.links.len() - 1
        });
        let kept = self.links[position].values.entry(kind).or_default();
        values.append(kept);
        *kept = values;
    }

    /// Takes in whatever else `later` has.
    pub fn add(&mut self, later: &Self) {
        for (file, mtu) in &later.drop_ins {
            self.drop_ins.entry(file.clone()).or_insert(*mtu);
        }
        for Original { id, name, values } in &later.links {
            values.iter().for_each(|(kind, values)| self.keep(*id, name, *kind, values.clone()));
        }
    }

    pub fn and(&self, later: &Self) -> Self {
        let mut all = self.clone();
        all.add(later);
        all
    }

    /// A whole kind is saved before a write, in case of side effects. What is not managed, and did not move,
    /// is not prejoin's to put back.
    pub fn forget_bystanders(&mut self, host: &dyn Host, plan: &LinkPlan) {
        for original in self.links.iter_mut().filter(|original| original.id == plan.card.link.id) {
            for (&kind, values) in &mut original.values {
                let has_bystanders = !values.keys().all(|setting| plan.manages(setting));
                if let Some(Ok(now)) = has_bystanders.then(|| host.values(&plan.card.link, kind)) {
                    values.retain(|setting, value| plan.manages(setting) || now.get(setting) != Some(value));
                }
            }
            original.values.retain(|_, values| !values.is_empty());
        }
    }

    /// Splits off what belongs to the host's network namespace.
    pub fn take_those_of(&mut self, host: &dyn Host) -> Self {
        let links = self.links.extract_if(.., |original| original.id.namespace == host.platform().namespace).collect();
        let drop_ins = if host.owns_networkd() { std::mem::take(&mut self.drop_ins) } else { BTreeMap::new() };
        Self { links, drop_ins }
    }

    pub fn is_empty(&self) -> bool {
        self.links.is_empty() && self.drop_ins.is_empty()
    }
}

impl Proofs {
    /// A proof that cannot be read only costs another probe.
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    pub fn conditions(self) -> Vec<Proof> {
        self.proofs.into_iter().map(|proof| proof.conditions).collect()
    }

    /// Takes the place of the last one for that link and mode.
    pub fn add(&mut self, conditions: Proof) {
        self.proofs.retain(|old| (old.conditions.link, old.conditions.mode) != (conditions.link, conditions.mode));
        self.proofs
            .push(DatedProof { at: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(), conditions });
    }
}

/// Drops the records of a link that has gone, so that they do not grow with every card that comes and goes.
pub fn forget(store: &Store, _: &Lock, link: LinkId) -> Result<(), StoreError> {
    if let Some(mut originals) = store.load::<Originals>()? {
        originals.links.retain(|original| original.id != link);
        store.save(&originals)?;
    }
    let mut proofs = Proofs::load(store);
    proofs.proofs.retain(|proof| proof.conditions.link != link);
    store.save(&proofs)
}
