//! Reads what the planner needs, and nothing of links that do not matter.

use prejoin_core::config::Config;
use prejoin_core::driver;
use prejoin_core::model::{CpuList, Key, Kind, Link, LinkId, Objects, ObservedLink, Value, Values};
use prejoin_core::plan::Observed;

use super::host::Host;
use super::probe::Proofs;
use super::refusal::WithoutFrags;
use crate::kernel::KernelError;

pub fn observe(
    host: &dyn Host,
    links: &[Link],
    config: &Config,
    primary: Option<LinkId>,
    objects: Objects,
) -> Result<Observed, KernelError> {
    let stack: Vec<_> = links.iter().filter(|link| driver::may_follow(link)).collect();
    let governed = links.iter().filter(|link| config.rule_for(link, primary).is_some());
    let followers: Vec<_> = governed.flat_map(|link| driver::followers(link, link.mtu, &stack)).collect();
    let read = |link: &Link| {
        let rule = config.rule_for(link, primary);
        let mut observed = read_kinds(host, link.clone(), rule.into_iter().flat_map(|rule| rule.managed_kinds()))?;
        if rule.is_some() || link.hardware {
            observed.link = with_program_name(host, observed.link);
        }
        observed.peer = rule.filter(|rule| rule.wants_xdp()).and_then(|_| host.peer(link));
        if followers.iter().any(|follower| follower.link.id == link.id) {
            observed.readings.insert(Kind::Mtu, host.read(link, Kind::Mtu)?);
        }
        Ok(observed)
    };
    let found = links.iter().map(read).filter(|read| !read.as_ref().is_err_and(KernelError::link_is_gone));
    Ok(Observed {
        platform: host.platform(),
        primary,
        objects,
        links: found.collect::<Result<_, _>>()?,
        proofs: Proofs::load(host.store()).proofs,
        without_frags: WithoutFrags::load(host.store()).drivers,
        network_files: host.network_files(&links.iter().map(|link| link.id.index).collect::<Vec<_>>()),
    })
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
    read_link(host, index, Kind::LIMITING_XDP)
        .map(|observed| ObservedLink { peer: host.peer(&observed.link), ..observed })
}

/// What a restart of the link's queues could take from it. A kind that cannot be read is let go, and RSS is read
/// only where a rule asks for it.
pub fn values_at_risk(host: &dyn Host, link: &Link) -> Values {
    let is_unset = |key: &Key, value: &Value| {
        value.cpus().is_some_and(CpuList::is_empty)
            || key.kind() == Kind::FlowSteering && [Value::Number(0), Value::List(Vec::new())].contains(value)
    };
    let kinds = driver::of(&link.driver).reset_by_restart.iter().filter(|kind| **kind != Kind::Rss);
    kinds
        .filter_map(|kind| host.values(link, *kind).ok())
        .flatten()
        .filter(|(key, value)| !is_unset(key, value))
        .collect()
}

pub fn with_program_name(host: &dyn Host, mut link: Link) -> Link {
    link.program.iter_mut().for_each(|program| program.name = host.program_name(program.id));
    link
}

fn read_kinds(host: &dyn Host, link: Link, kinds: impl IntoIterator<Item = Kind>) -> Result<ObservedLink, KernelError> {
    let readings = kinds.into_iter().map(|kind| Ok((kind, host.read(&link, kind)?))).collect::<Result<_, _>>()?;
    Ok(ObservedLink { link, peer: None, readings })
}
