//! Finds the interface that the instance was launched on. Its name varies with the instance type.

use std::cell::OnceCell;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Explain, Finding, list};
use prejoin_core::model::Link;

use super::host::Host;
use crate::kernel::DefaultRoute;

/// Written by nodeadm since v20251023.
const NODEADM_CACHE: &str = "/run/eks/nodeadm/config.json";

/// Looked up at most once, since IMDS can be slow.
#[derive(Debug, Default)]
pub struct Primary(OnceCell<Result<Link, Box<Finding>>>);

impl Primary {
    pub fn get(&self, host: &dyn Host, deadline: Deadline) -> Result<&Link, &Finding> {
        self.0.get_or_init(|| find(host, deadline)).as_ref().map_err(AsRef::as_ref)
    }
}

/// By the MAC that IMDS gives, as nodeadm does; else by nodeadm's cache; else by the best default route.
fn find(host: &dyn Host, deadline: Deadline) -> Result<Link, Box<Finding>> {
    let unknown =
        |message: String| Err(Finding::error(message, "match by `driver`, `name` or `mac` in place of `role`").into());
    // A silent IMDS must leave most of the time for the work that needs the answer.
    let from_imds = host.instance_metadata("meta-data/mac", deadline.within(deadline.left() / 3));
    let witnessed = from_imds
        .and_then(|mac| Some(("IMDS", mac.parse().ok()?)))
        .or_else(|| Some((NODEADM_CACHE, from_nodeadm_cache(host, "mac")?.parse().ok()?)));
    let mut links = host.links().map_err(|error| error.error())?;
    if let Some((witness, mac)) = witnessed {
        links.retain(|link| link.has_mac(mac));
        // A VLAN or a bridge borrows its interface's address.
        if links.iter().any(|link| link.hardware) {
            links.retain(|link| link.hardware);
        } else if links.is_empty() {
            return unknown(format!(
                "{witness} gives {mac} as the primary interface, and no interface has that address"
            ));
        }
    } else {
        let best = best_routes(&host.default_routes().map_err(|error| error.error())?);
        links.retain(|link| best.contains(&link.id.index));
    }
    let doubt = match &links[..] {
        [link] => return Ok(link.clone()),
        [] => "neither IMDS nor nodeadm's cache names it, and there is no default route".to_owned(),
        _ => format!("{} are equally likely", list(links.iter().map(|link| &link.name))),
    };
    unknown(format!("cannot tell which interface is the primary: {doubt}"))
}

pub fn from_nodeadm_cache(host: &dyn Host, field: &str) -> Option<String> {
    let cache: serde_json::Value = serde_json::from_str(&host.text_of(NODEADM_CACHE)?).ok()?;
    cache["status"]["instance"][field].as_str().map(str::to_owned)
}

/// The links with the lowest metric. Those of IPv4 and IPv6 cannot be compared, so IPv4 goes first.
fn best_routes(routes: &[DefaultRoute]) -> Vec<u32> {
    let rank = |route: &DefaultRoute| (!route.is_ipv4, route.metric);
    let routes = || routes.iter().filter(|route| route.is_in_main_table());
    let best = routes().map(rank).min();
    routes().filter(|route| Some(rank(route)) == best).map(|route| route.index).collect()
}
