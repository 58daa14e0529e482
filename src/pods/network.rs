//! Finds a node's pods, and the interfaces that carry their traffic.

use prejoin_core::config::{Config, Rule};
use prejoin_core::driver;
use prejoin_core::finding::Result;
use prejoin_core::model::{Kind, Link, LinkId, Pod, PodNetwork};

use super::aws_node::find_aws_node;
use crate::kernel::{DefaultRoute, Kernel};
use crate::state::State;

pub fn under_config(
    kernel: &Kernel,
    state: &State,
    config: &Config,
    primary: Option<LinkId>,
) -> Result<PodNetwork> {
    read_network(kernel, state, &|link| {
        config
            .rule_for(link, primary)
            .is_some_and(|rule| manages_mtu(rule))
    })
}

/// `is_managed` says whether prejoin sets the link's MTU.
pub fn read_network(
    kernel: &Kernel,
    state: &State,
    is_managed: &dyn Fn(&Link) -> bool,
) -> Result<PodNetwork> {
    // The daemon's, for `status` and the plugin: only `CAP_NET_ADMIN` can look into a pod's namespace.
    // It only adds to what is read here. The report says so if it cannot be read.
    let recorded: PodNetwork = state.read().unwrap_or_default();
    let routes = kernel.default_routes()?;
    // A kernel without policy routing has no other table, and refuses to list rules.
    let has_one_table = routes.iter().all(DefaultRoute::is_in_main_table);
    let pod_tables = if has_one_table {
        Vec::new()
    } else {
        kernel.tables_for_other_sources()?
    };
    let aws_node = find_aws_node(state, recorded.aws_node.as_ref());
    let mut network = PodNetwork {
        aws_node,
        ..PodNetwork::default()
    };
    for link in kernel.links_where(&|link| matters(link, &routes, is_managed))? {
        let own_routes: Vec<_> = routes
            .iter()
            .filter(|route| route.index == link.id.index)
            .collect();
        let stands_for_hardware = is_managed(&link) && !driver::is_named_by_a_cni(&link);
        if own_routes
            .iter()
            .any(|route| is_best(route, &routes) || pod_tables.contains(&route.table))
        {
            network.used_by_pods.push(link.clone());
            network.open_to_pods.push(link);
        } else if !own_routes.is_empty() && own_routes.iter().all(|route| route.is_learnt) {
            network.host_only.push(link);
        } else if link.hardware || stands_for_hardware || !own_routes.is_empty() {
            network.open_to_pods.push(link);
        } else if driver::is_pod_link(&link) {
            network.pods.push(Pod {
                index: link.id.index,
                mtu: pod_mtu(kernel, &link, &recorded),
            });
        }
    }
    // Routes are gone for a moment while networkd reloads, and pods are no safer for that.
    if network.used_by_pods.is_empty() {
        network.used_by_pods = network.open_to_pods.clone();
        network
            .used_by_pods
            .retain(|link| link.is_up() && is_managed(link));
    }
    Ok(network)
}

/// Tunnels and bridges only pass on to these what fits them.
fn matters(link: &Link, routes: &[DefaultRoute], is_managed: &dyn Fn(&Link) -> bool) -> bool {
    if !driver::of(&link.driver).has_peer {
        return link.hardware;
    }
    link.reaches_other_namespace
        || routes.iter().any(|route| route.index == link.id.index)
        || is_managed(link)
}

fn manages_mtu(rule: &Rule) -> bool {
    rule.managed_kinds().any(|kind| kind == Kind::Mtu)
}

/// Whether it is the one that is taken where no rule picks another table.
fn is_best(route: &DefaultRoute, all: &[DefaultRoute]) -> bool {
    let mut rivals = all
        .iter()
        .filter(|other| other.is_in_main_table() && other.is_ipv4 == route.is_ipv4);
    route.is_in_main_table() && rivals.all(|rival| rival.metric >= route.metric)
}

fn pod_mtu(kernel: &Kernel, link: &Link, recorded: &PodNetwork) -> u32 {
    if let Some(own_end) = kernel.peer(link) {
        return own_end.mtu;
    }
    match recorded
        .pods
        .binary_search_by_key(&link.id.index, |pod| pod.index)
    {
        Ok(position) => recorded.pods[position].mtu,
        Err(_) => link.mtu,
    }
}
