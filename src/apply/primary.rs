//! Finds the interface that the instance was launched on. Its name varies with the instance type.

use std::cell::OnceCell;

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, list};
use prejoin_core::model::{Link, Mac};

use super::metadata::{NODEADM_CACHE, from_imds, from_nodeadm_cache};
use crate::kernel::{DefaultRoute, Kernel};

/// Looked up at most once, since IMDS can be slow.
#[derive(Debug, Default)]
pub struct Primary(OnceCell<Result<Link>>);

impl Primary {
    pub fn get(&self, kernel: &Kernel, deadline: Deadline) -> Result<Link> {
        self.0.get_or_init(|| find(kernel, deadline)).clone()
    }
}

/// By the MAC that IMDS gives, as nodeadm does; else by nodeadm's cache; else by the best default route.
fn find(kernel: &Kernel, deadline: Deadline) -> Result<Link> {
    const FIX: &str = "match by `driver`, `name` or `mac` in place of `role`";
    let named = named_mac(deadline);
    let mut links = kernel.links()?;
    if let Some((witness, mac)) = named {
        links.retain(|link| link.has_mac(mac));
        // A VLAN or a bridge borrows its interface's address.
        if links.iter().any(|link| link.hardware) {
            links.retain(|link| link.hardware);
        } else if links.is_empty() {
            let message = format!(
                "{witness} gives {mac} as the primary interface, and no interface has that address"
            );
            return Err(Finding::error(message, FIX));
        }
    } else {
        let best = best_routes(kernel.default_routes()?);
        links.retain(|link| best.iter().any(|route| route.index == link.id.index));
    }
    let doubt = match &links[..] {
        [link] => return Ok(link.clone()),
        [] => "neither IMDS nor nodeadm's cache names it, and there is no default route".to_owned(),
        _ => format!(
            "{} are equally likely",
            list(links.iter().map(|link| &link.name))
        ),
    };
    Err(Finding::error(
        format!("cannot tell which interface is the primary: {doubt}"),
        FIX,
    ))
}

/// With who has named it.
fn named_mac(deadline: Deadline) -> Option<(&'static str, Mac)> {
    if let Some(Ok(mac)) = from_imds("meta-data/mac", deadline).map(|text| text.parse()) {
        return Some(("IMDS", mac));
    }
    Some((NODEADM_CACHE, from_nodeadm_cache("mac")?.parse().ok()?))
}

fn best_routes(mut routes: Vec<DefaultRoute>) -> Vec<DefaultRoute> {
    routes.retain(DefaultRoute::is_in_main_table);
    let best = routes.iter().map(rank).min();
    routes.retain(|route| Some(rank(route)) == best);
    routes
}

/// The metrics of IPv4 and IPv6 cannot be compared, so IPv4 goes first.
fn rank(route: &DefaultRoute) -> (bool, u32) {
    (!route.is_ipv4, route.metric)
}
