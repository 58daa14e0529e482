//! `revert`: back to what the cards had before prejoin first changed them in this boot.

use super::records::Originals;
use super::restore::{Restored, pending, restore};
use crate::finding::Explain;
use crate::host::Host;
use crate::plan::disruptions;
use crate::store::{Lock, Store, StoreError};

pub fn revert(host: &dyn Host, store: &Store, _: &Lock) -> Result<Restored, StoreError> {
    let mut all = store.load::<Originals>()?.unwrap_or_default();
    let mut restored = restore(host, &all.take_those_of(host));
    all.links.append(&mut restored.left.links);
    all.drop_ins.append(&mut restored.left.drop_ins);
    let saved = if all.is_empty() { store.remove::<Originals>() } else { store.save(&all) };
    restored.findings.extend(saved.err().map(|error| error.error()));
    Ok(restored)
}

pub fn disruptions_of_revert(host: &dyn Host, store: &Store) -> Result<Vec<String>, StoreError> {
    let (changes, drop_ins) = pending(host, &store.load::<Originals>()?.unwrap_or_default().take_those_of(host));
    Ok(disruptions(&changes, &drop_ins))
}
