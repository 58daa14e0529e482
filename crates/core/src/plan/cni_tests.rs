use proptest::prelude::*;

use super::Observed;
use super::cni::{mtu_to_tell, pods_cut_off, wanted_mtu};
use crate::config::Config;
use crate::model::{CniMode, Link, ObservedLink, Pod, PodNetwork};
use crate::testing::{OF_THE_AMI, ena, observed, seeded};

/// On a node with ens5 as its primary, a tunnel, and a pod.
fn wanted(config: &str) -> Option<u32> {
    let config = Config::parse(config).unwrap();
    let primary = ena(5, OF_THE_AMI, 4);
    let network = PodNetwork {
        used_by_pods: vec![primary.link.clone()],
        ..PodNetwork::default()
    };
    let links = vec![
        primary.clone(),
        virtual_link(6, "wg0", "wireguard"),
        virtual_link(7, "eni1a2b", "veth"),
    ];
    wanted_mtu(
        &config,
        &Observed {
            primary: Some(primary.link.id),
            links,
            ..observed(&config, [])
        },
        &network,
    )
}

fn virtual_link(index: u8, name: &str, driver: &str) -> ObservedLink {
    let mut observed = ena(index, "", 1);
    observed.link.hardware = false;
    observed.link.name = name.to_owned();
    observed.link.driver.name = driver.to_owned();
    observed
}

#[test]
fn aws_node_needs_the_mtu_of_the_primary_or_a_smaller_one_of_later_interfaces() {
    for (rules, expected) in [
        ("{match: {driver: ena}, xdp: native}", Some(3498)),
        ("{match: {driver: ena}, xdp: frags}", None),
        (
            "{match: {driver: ena}, xdp: frags, prove: [zero-copy]}",
            Some(3498),
        ),
        ("{match: {driver: ena}, mtu: 9001}", None),
        ("{match: {driver: ena}, rings: {rx: max}}", None),
        ("{match: {driver: ena}, mtu: 200}", Some(576)),
        (
            "{match: {role: primary}, mtu: 8000}, {match: {role: secondary}, xdp: native}",
            Some(3498),
        ),
        (
            "{match: {role: primary}, mtu: 1500}, {match: {role: secondary}, xdp: native}",
            Some(1500),
        ),
        (
            "{match: {name: ens9}, mtu: 1400, required: false}, {match: {driver: ena}, xdp: native}",
            Some(1400),
        ),
        ("{match: {mac: '02:00:00:00:00:09'}, mtu: 1400}", Some(1400)),
        (
            "{match: {name: wg0}, mtu: 1400}, {match: {driver: ena}, xdp: native}",
            Some(3498),
        ),
        (
            "{match: {name: 'eni*'}, mtu: 1400}, {match: {driver: veth}, mtu: 1300}",
            None,
        ),
        ("{match: {mac: '02:00:00:00:00:06'}, mtu: 1400}", None),
    ] {
        assert_eq!(
            wanted(&format!("interfaces: [{rules}]")),
            expected,
            "{rules}"
        );
    }
}

#[test]
fn under_leave_only_interfaces_that_carry_pods_have_a_say() {
    assert_eq!(
        wanted("cni: leave\ninterfaces: [{match: {role: secondary}, xdp: native}]"),
        None
    );
    assert_eq!(
        wanted("cni: leave\ninterfaces: [{match: {driver: ena}, xdp: native}]"),
        Some(3498)
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_aws_node_is_told_takes_from_no_pod_what_an_interface_gives_it_now(
        wanted in 576..9001_u32,
        pods in prop::collection::vec(576..=9001_u32, 0..4),
        interfaces in prop::collection::vec(576..=9001_u32, 1..3),
    ) {
        let links: Vec<_> = interfaces.iter().map(|&mtu| Link { mtu, ..Link::default() }).collect();
        let network = PodNetwork {
            pods: pods.iter().map(|&mtu| Pod { index: 0, mtu }).collect(),
            open_to_pods: links.clone(),
            used_by_pods: links,
            ..PodNetwork::default()
        };
        let told = mtu_to_tell(wanted, &network);
        for (pod, interface) in pods.iter().flat_map(|pod| interfaces.iter().map(move |interface| (*pod, *interface))) {
            prop_assert!(told >= pod.min(interface));
            prop_assert!(pod <= interface || pods_cut_off(CniMode::Tell, &network).is_some());
        }
        prop_assert!(told == wanted || pods.iter().any(|pod| *pod > wanted));
    }
}
