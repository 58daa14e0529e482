//! Finds a node's pods, and the interfaces that carry their traffic.

mod aws_node;
pub mod cni;

use prejoin_core::config::{Config, Rule};
use prejoin_core::driver;
use prejoin_core::model::{Kind, Link, LinkId, Pod, PodNetwork};

pub use self::aws_node::PluginRecord;
pub use self::cni::{Cni, await_plugin, is_plugin_needed, to_tell};
use crate::apply::Host;
use crate::kernel::{DefaultRoute, KernelError};
use crate::state::Record;

/// The daemon's, for `status` and the plugin: only `CAP_NET_ADMIN` can look into a pod's namespace.
impl Record for PodNetwork {
    const FILE: &str = "pods.json";
}

pub fn under_config(host: &dyn Host, config: &Config, primary: Option<LinkId>) -> Result<PodNetwork, KernelError> {
    read(host, &|link| config.rule_for(link, primary).is_some_and(|rule| manages_mtu(rule)))
}

/// `is_managed` says whether prejoin sets the link's MTU.
pub fn read(host: &dyn Host, is_managed: &dyn Fn(&Link) -> bool) -> Result<PodNetwork, KernelError> {
    let recorded: PodNetwork = host.store().load().ok().flatten().unwrap_or_default();
    let routes = host.default_routes()?;
    // A kernel without policy routing has no other table, and refuses to list rules.
    let has_one_table = routes.iter().all(DefaultRoute::is_in_main_table);
    let pod_tables = if has_one_table { Vec::new() } else { host.tables_for_other_sources()? };
    let aws_node = aws_node::find(host, recorded.aws_node.as_ref());
    let mut network = PodNetwork { aws_node, ..PodNetwork::default() };
    for link in host.links_where(&|link| matters(link, &routes, is_managed))? {
        let own_routes: Vec<_> = routes.iter().filter(|route| route.index == link.id.index).collect();
        let stands_for_hardware = is_managed(&link) && !driver::is_named_by_a_cni(&link);
        if own_routes.iter().any(|route| is_best(route, &routes) || pod_tables.contains(&route.table)) {
            network.used_by_pods.push(link.clone());
            network.open_to_pods.push(link);
        } else if !own_routes.is_empty() && own_routes.iter().all(|route| route.is_learnt) {
            network.host_only.push(link);
        } else if link.hardware || stands_for_hardware || !own_routes.is_empty() {
            network.open_to_pods.push(link);
        } else if driver::is_pod_link(&link) {
            network.pods.push(Pod { index: link.id.index, mtu: pod_mtu(host, &link, &recorded) });
        }
    }
    // Routes are gone for a moment while networkd reloads, and pods are no safer for that.
    if network.used_by_pods.is_empty() {
        network.used_by_pods = network.open_to_pods.clone();
        network.used_by_pods.retain(|link| link.is_up() && is_managed(link));
    }
    Ok(network)
}

/// Tunnels and bridges only pass on to these what fits them.
fn matters(link: &Link, routes: &[DefaultRoute], is_managed: &dyn Fn(&Link) -> bool) -> bool {
    if !driver::of(&link.driver).has_peer {
        return link.hardware;
    }
    link.reaches_other_namespace || routes.iter().any(|route| route.index == link.id.index) || is_managed(link)
}

fn manages_mtu(rule: &Rule) -> bool {
    rule.managed_kinds().any(|kind| kind == Kind::Mtu)
}

/// Whether it is the one that is taken where no rule picks another table.
fn is_best(route: &DefaultRoute, all: &[DefaultRoute]) -> bool {
    let mut rivals = all.iter().filter(|other| other.is_in_main_table() && other.is_ipv4 == route.is_ipv4);
    route.is_in_main_table() && rivals.all(|rival| rival.metric >= route.metric)
}

fn pod_mtu(host: &dyn Host, link: &Link, recorded: &PodNetwork) -> u32 {
    if let Some(own_end) = host.peer(link) {
        return own_end.mtu;
    }
    match recorded.pods.binary_search_by_key(&link.id.index, |pod| pod.index) {
        Ok(position) => recorded.pods[position].mtu,
        Err(_) => link.mtu,
    }
}
