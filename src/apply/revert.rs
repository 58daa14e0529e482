//! `revert`: back to what the cards had before prejoin first changed them in this boot.

use super::records::Originals;
use super::restore::{Restored, restore};
use crate::finding::Explain;
use crate::host::Host;
use crate::store::{Lock, Store, StoreError};

pub fn revert(host: &dyn Host, store: &Store, _: &Lock) -> Result<Restored, StoreError> {
    let mut here = store.load::<Originals>()?.unwrap_or_default();
    let elsewhere: Vec<_> =
        here.links.extract_if(.., |original| original.id.namespace != host.platform().namespace).collect();

    let mut restored = restore(host, &here);
    restored.left.links.extend(elsewhere);
    let saved = if restored.left.is_empty() { store.remove::<Originals>() } else { store.save(&restored.left) };
    restored.findings.extend(saved.err().map(|error| error.error()));
    Ok(restored)
}
