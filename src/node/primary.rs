//! Finds the card that the instance was launched on. Its name varies with the instance type.

use crate::finding::{Explain, list};
use crate::kernel::{DefaultRoute, Kernel, KernelError};
use crate::link::{Link, Mac};
use crate::userdata::imds::Imds;

/// Written by nodeadm since v20251023.
const NODEADM_CACHE: &str = "/run/eks/nodeadm/config.json";

#[derive(Debug, thiserror::Error)]
pub enum PrimaryError {
    #[error("{witness} gives {mac} as the primary card, and no link has that address")]
    NoSuchLink { witness: &'static str, mac: Mac },
    #[error(
        "cannot tell which card is the primary: neither IMDS nor nodeadm's cache names it, and there is no default route"
    )]
    NoRoute,
    #[error("cannot tell which card is the primary: {} are equally likely", list(.0))]
    Ambiguous(Vec<String>),
    #[error(transparent)]
    Kernel(#[from] KernelError),
}

/// By the MAC that IMDS gives, as nodeadm does; else by nodeadm's cache; else by the best default route.
pub fn find(kernel: &Kernel) -> Result<Link, PrimaryError> {
    let links = kernel.links()?;
    let witnessed = from_imds().map(|mac| ("IMDS", mac)).or_else(|| Some((NODEADM_CACHE, from_cache()?)));
    let candidates: Vec<&Link> = if let Some((witness, mac)) = witnessed {
        let mut owners: Vec<_> = links.iter().filter(|link| link.has_mac(mac)).collect();
        // A VLAN or a bridge borrows its card's address.
        if owners.iter().any(|link| link.hardware) {
            owners.retain(|link| link.hardware);
        }
        if owners.is_empty() {
            return Err(PrimaryError::NoSuchLink { witness, mac });
        }
        owners
    } else {
        let best = best_routes(&kernel.default_routes()?);
        links.iter().filter(|link| best.contains(&link.id.index)).collect()
    };
    match candidates[..] {
        [] => Err(PrimaryError::NoRoute),
        [link] => Ok(link.clone()),
        _ => Err(PrimaryError::Ambiguous(candidates.iter().map(|link| link.name.clone()).collect())),
    }
}

fn from_imds() -> Option<Mac> {
    String::from_utf8(
        Imds::from_environment()
            .ok()?
            .get("meta-data/mac", crate::deadline::Deadline::after(std::time::Duration::from_secs(10)))
            .ok()??,
    )
    .ok()?
    .parse()
    .ok()
}

fn from_cache() -> Option<Mac> {
    let cache: serde_json::Value = serde_json::from_slice(&std::fs::read(NODEADM_CACHE).ok()?).ok()?;
    cache.pointer("/status/instance/mac")?.as_str()?.parse().ok()
}

/// The links with the lowest metric. Those of IPv4 and IPv6 cannot be compared, so IPv4 goes first.
fn best_routes(routes: &[DefaultRoute]) -> Vec<u32> {
    let rank = |route: &DefaultRoute| (!route.is_ipv4, route.metric);
    let routes = || routes.iter().filter(|route| route.in_main_table);
    let best = routes().map(rank).min();
    routes().filter(|route| Some(rank(route)) == best).map(|route| route.index).collect()
}

impl Explain for PrimaryError {
    fn fix(&self) -> String {
        match self {
            Self::Kernel(error) => error.fix(),
            _ => "match by `driver`, `name` or `mac` in place of `role`".to_owned(),
        }
    }
}
