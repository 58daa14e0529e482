//! Reads what the planner needs, and nothing of links that do not matter.

use std::collections::{BTreeMap, BTreeSet};

use prejoin_core::driver;
use prejoin_core::finding::Result;
use prejoin_core::model::{Kind, Link, ObservedLink, Value, Values};
use prejoin_core::plan::Observed;

use super::host::Host;
use super::wanted::Wanted;
use crate::kernel::{KernelError, unless_gone};
use crate::state::LinkRecords;

pub fn observe(
    host: &dyn Host,
    links: &[Link],
    wanted: &Wanted,
    records: &LinkRecords,
) -> Result<Observed> {
    let primary = wanted.known_primary();
    let stack: Vec<_> = links
        .iter()
        .filter(|link| driver::may_follow(link))
        .collect();
    let governed = links
        .iter()
        .filter(|link| wanted.config.rule_for(link, primary).is_some());
    let followers: BTreeSet<_> = governed
        .flat_map(|link| driver::followers(link, link.mtu, &stack))
        .map(|follower| follower.link.id)
        .collect();
    let mut observed = Vec::new();
    for link in links {
        let rule = wanted.config.rule_for(link, primary);
        let mut kinds: BTreeSet<_> = rule
            .into_iter()
            .flat_map(|rule| rule.managed_kinds())
            .collect();
        if followers.contains(&link.id) {
            kinds.insert(Kind::Mtu);
        }
        match &records.programs {
            // It may have left the config.
            Ok(pinned) if pinned.label_on(link).is_some() => drop(kinds.insert(Kind::Program)),
            Ok(_) => {}
            // The planner passes over a kind that has not been read.
            Err(_) => drop(kinds.remove(&Kind::Program)),
        }
        let Some(mut read) = unless_gone(read_kinds(host, link.clone(), kinds))? else {
            continue;
        };
        if rule.is_some() || link.hardware {
            read.link = host.with_program_name(read.link);
        }
        if rule.is_some_and(|rule| rule.wants_xdp()) {
            read.peer = host.peer(link);
        }
        observed.push(read);
    }
    Ok(Observed {
        platform: host.platform(),
        primary,
        objects: wanted.objects.clone(),
        links: observed,
        proofs: records.known_proofs().to_vec(),
        without_frags: records.without_frags.clone().unwrap_or_default().drivers,
        network_files: host.network_files(&indexes_of(links)),
    })
}

pub fn indexes_of(links: &[Link]) -> Vec<u32> {
    links.iter().map(|link| link.id.index).collect()
}

/// Reads a link afresh.
pub fn read_link(
    host: &dyn Host,
    index: u32,
    kinds: impl IntoIterator<Item = Kind>,
) -> Result<ObservedLink, KernelError> {
    read_kinds(host, host.link(index)?, kinds)
}

/// Reads afresh all that decides whether a link takes XDP.
pub fn read_for_xdp(host: &dyn Host, index: u32) -> Result<ObservedLink, KernelError> {
    let mut observed = read_link(host, index, Kind::LIMITING_XDP)?;
    observed.peer = host.peer(&observed.link);
    Ok(observed)
}

/// What a restart of the link's queues could take from it. A kind that cannot be read is let go, and RSS is read
/// only where a rule asks for it.
pub fn values_at_risk(host: &dyn Host, link: &Link) -> Values {
    let kinds = driver::of(&link.driver)
        .reset_by_restart
        .iter()
        .filter(|kind| **kind != Kind::Rss);
    let mut values: Values = kinds
        .flat_map(|kind| host.values(link, *kind).unwrap_or_default())
        .collect();
    values.retain(|key, value| match value {
        Value::Cpus(cpus) => !cpus.is_empty(),
        Value::List(queues) => !queues.is_empty(),
        Value::Number(0) => key.kind() != Kind::FlowSteering,
        _ => true,
    });
    values
}

fn read_kinds(
    host: &dyn Host,
    link: Link,
    kinds: impl IntoIterator<Item = Kind>,
) -> Result<ObservedLink, KernelError> {
    let mut readings = BTreeMap::new();
    for kind in kinds {
        readings.insert(kind, host.read(&link, kind)?);
    }
    Ok(ObservedLink {
        link,
        peer: None,
        readings,
    })
}
