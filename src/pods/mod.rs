//! Finds a node's pods, and the interfaces that carry their traffic.

mod aws_node;

pub use self::aws_node::PluginRecord;
use crate::config::{Config, Rule};
use crate::driver;
use crate::linux::{DefaultRoute, Host, KernelError, Record};
use crate::model::{Kind, Link, LinkId, Pod, PodNetwork};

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
    let mut network =
        PodNetwork { aws_node: aws_node::find(host, recorded.aws_node.as_ref()), ..PodNetwork::default() };
    for link in host.links_where(&|link| matters(link, &routes, is_managed))? {
        let own_routes: Vec<_> = routes.iter().filter(|route| route.index == link.id.index).collect();
        if own_routes.iter().any(|route| takes_pods_traffic(route, &routes)) {
            network.carriers.push(link.clone());
            network.interfaces.push(link);
        } else if !own_routes.is_empty() {
            network.bystanders.push(link);
        } else if link.hardware || is_managed(&link) && !driver::is_named_by_a_cni(&link) {
            network.interfaces.push(link);
        } else if driver::is_pod_link(&link) {
            network.pods.push(Pod { index: link.id.index, mtu: pod_mtu(host, &link, &recorded) });
        }
    }
    // Routes are gone for a moment while networkd reloads, and pods are no safer for that.
    if network.carriers.is_empty() {
        network.carriers = network.interfaces.iter().filter(|link| link.is_up() && is_managed(link)).cloned().collect();
    }
    Ok(network)
}

/// Tunnels and bridges only pass on to these what fits them.
fn matters(link: &Link, routes: &[DefaultRoute], is_managed: &dyn Fn(&Link) -> bool) -> bool {
    let is_routed = routes.iter().any(|route| route.index == link.id.index);
    link.hardware
        || driver::of(&link.driver).has_peer && (link.reaches_other_namespace || is_routed || is_managed(link))
}

fn manages_mtu(rule: &Rule) -> bool {
    rule.managed_kinds().any(|kind| kind == Kind::Mtu)
}

/// The CNI gives each of its own interfaces a static default route. Of those that DHCP gives, only the best is used.
fn takes_pods_traffic(route: &DefaultRoute, all: &[DefaultRoute]) -> bool {
    let rivals = all.iter().filter(|other| other.in_main_table && other.is_ipv4 == route.is_ipv4);
    !route.is_learnt || route.in_main_table && rivals.map(|rival| rival.metric).min() == Some(route.metric)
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
