//! Keeps the record of originals in step with links that come, go and move.

use std::collections::BTreeSet;

use prejoin_core::finding::Result;
use prejoin_core::model::{Change, Kind, Link, Value};
use prejoin_core::plan::Plan;

use super::host::Host;
use crate::kernel::{KernelError, unless_gone};
use crate::state::{Lock, Original, Originals, Proofs};

/// A link that is not here may be in another namespace, and come back. Past this many, the oldest such are dropped.
const MOST_LINKS: usize = 256;

/// `None` while the link is not in this namespace.
pub fn link_with(host: &dyn Host, original: &Original) -> Result<Option<Link>, KernelError> {
    Ok(unless_gone(host.link(original.id.index))?.filter(|link| original.is_of(link)))
}

pub fn is_away(host: &dyn Host, original: &Original) -> bool {
    original.id.namespace == host.platform().namespace && link_with(host, original) == Ok(None)
}

/// Finds among `links` those that have come back from another namespace with a new index.
pub fn follow_links<'a>(
    host: &dyn Host,
    originals: &mut Originals,
    links: impl IntoIterator<Item = &'a Link>,
) {
    let originals = &mut originals.links;
    for link in links {
        if originals.iter().any(|original| original.is_of(link)) {
            continue;
        }
        if let Some(original) = originals
            .iter_mut()
            .find(|each| each.is_of_the_device(link) && is_away(host, each))
        {
            original.id = link.id;
        }
    }
    while originals.len() > MOST_LINKS
        && let Some(oldest) = originals
            .iter()
            .position(|original| is_away(host, original))
    {
        originals.remove(oldest);
    }
}

/// More than the plan's values are saved before a write, in case they move too. This gives those that did, and
/// forgets the rest, which are not prejoin's to put back.
pub fn keep_side_effects(host: &dyn Host, touched: &mut Originals, plan: &Plan) -> Vec<Change> {
    let mut moved = Vec::new();
    for original in &mut touched.links {
        let planned = plan.link(original.id);
        for (&kind, values) in &mut original.values {
            let mut unmanaged = values.clone();
            unmanaged.retain(|key, _| planned.is_none_or(|link| link.target(key).is_none()));
            if unmanaged.is_empty() {
                continue;
            }
            let Ok(now) = host
                .link(original.id.index)
                .and_then(|link| host.values(&link, kind))
            else {
                continue;
            };
            for (key, from) in unmanaged {
                let to = now.get(&key).cloned().unwrap_or(Value::Absent);
                if to == from {
                    values.remove(&key);
                } else if kind != Kind::Irq {
                    // An interrupt that has gone with its queue is no loss.
                    moved.push(Change::side_effect(&original.name, key, from, to));
                }
            }
        }
        original.values.retain(|_, values| !values.is_empty());
    }
    touched.links.retain(|original| !original.values.is_empty());
    moved
}

/// Drops the records of links that were deleted, so that they do not grow with every link that comes and goes.
pub fn forget_links(host: &dyn Host, _: &Lock, deleted: &BTreeSet<u32>) -> Result<()> {
    let namespace = host.platform().namespace;
    host.state().update(|all: &mut Originals| {
        all.links.retain(|Original { id, .. }| {
            id.namespace != namespace || !deleted.contains(&id.index)
        });
    })?;
    host.state().update(|all: &mut Proofs| {
        all.proofs.retain(|proof| {
            let id = proof.conditions.link;
            id.namespace != namespace || !deleted.contains(&id.index)
        });
    })?;
    host.tidy_pins()
}
