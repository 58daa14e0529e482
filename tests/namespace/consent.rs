//! On a serving node, consent is decided before the first write and covers all that then happens.

use std::fs;

use crate::gate::enter_node;
use crate::lab::*;

fn mtu(mtu: u32) -> String {
    format!("interfaces: [{{match: {{name: ens5}}, mtu: {mtu}}}]")
}

#[test]
fn a_change_to_a_peer_that_ends_a_proof_needs_consent_for_the_probe() {
    enter_empty();
    add_pair("a0", "a1");
    let config = |peer_mtu| {
        format!(
            "interfaces: [{{match: {{name: a0}}, xdp: native}}, {{match: {{name: a1}}, mtu: {peer_mtu}}}]"
        )
    };
    with_config("apply", config(1500)).exits(0);
    write("/run/prejoin/serving", "");
    with_config("apply", config(1500))
        .exits(0)
        .says("Unchanged");

    assert_eq!(
        with_config("plan --json", config(1400)).exits(0).json()["needsDisruption"],
        true
    );
    with_config("apply", config(1400)).exits(3);
    assert_eq!(link("a1")["mtu"], 1500);
    assert_eq!(
        with_config("apply --json --allow-disruption", config(1400))
            .exits(0)
            .json()["xdp"][0]["proof"],
        "probe"
    );
}

#[test]
fn lowering_the_mtu_below_that_of_pods_needs_consent() {
    enter();
    write("/run/prejoin/serving", "");
    // Neither end of this pair is a pod's.
    add_pair("local0", "local1");
    with_config("apply", mtu(8000)).exits(0);
    add_pod("pod0", 3498);
    with_config("apply", mtu(3498)).exits(0);

    assert_eq!(
        with_config("plan --json", mtu(3497)).exits(0).json()["needsDisruption"],
        true
    );
    with_config("apply", mtu(3497)).exits(3).says("pods");
    let with_the_pods =
        "interfaces: [{match: {name: ens5}, mtu: 3497}, {match: {name: pod*}, txQueueLength: 9}]";
    with_config("apply", with_the_pods).exits(3).says("pods");
    assert_eq!(link("ens5")["mtu"], 3498);
    with_config("apply --allow-disruption", mtu(3000)).exits(0);
    // Raising it harms no pod, though it is still below theirs.
    with_config("apply", mtu(3200)).exits(0);
}

#[test]
fn a_revert_that_lowers_the_mtu_below_that_of_pods_needs_consent() {
    enter();
    sh("ip link set ens5 mtu 1500");
    with_config("apply", mtu(9001)).exits(0);
    write("/run/prejoin/serving", "");
    add_pod("pod0", 9001);
    prejoin("revert").exits(3).says("pods");
    assert_eq!(link("ens5")["mtu"], 9001);

    sh("ip link set pod0 mtu 1500; ip -n pod0 link set eth0 mtu 1500");
    prejoin("revert").exits(0);
    assert_eq!(link("ens5")["mtu"], 1500);
}

#[test]
fn a_gate_that_is_refused_leaves_this_boots_report_alone() {
    enter_node();
    let files = || {
        ["gate", "gate-config"]
            .map(|name| fs::read_to_string(format!("/run/prejoin/{name}.json")).ok())
    };
    let assert_refusals_write_nothing = || {
        write("/run/prejoin/serving", "");
        let before = files();
        for needs_consent in ["hooks: [{name: early, run: 'true'}]", CONFIG] {
            with_config("gate", needs_consent).exits(3);
            assert_eq!(files(), before, "{needs_consent}");
        }
    };
    assert_refusals_write_nothing();

    sh("rm /run/prejoin/serving");
    with_config("gate", mtu(3498)).exits(0);
    assert!(files().iter().all(Option::is_some));
    assert_refusals_write_nothing();
}
