//! No interface is lowered under pods, and a node whose pods are cut off is not ready. The pods are stand-ins.

use crate::daemon;
use crate::lab::*;
use crate::networkd::{enter_with_networkd, loaded, manage};
use crate::ready::{assert_not_ready, assert_ready};

fn config(repair: &str) -> String {
    format!(
        "repair: {repair}\ninterfaces: [{{match: {{name: ens*}}, mtu: 3498, txQueueLength: 2000}}]"
    )
}

#[test]
fn a_pod_counts_by_the_mtu_of_its_own_end_for_every_user() {
    enter();
    with_config("apply", config("safe")).exits(0);
    let _daemon = daemon::start();
    add_pod("eni0", 9001);
    sh("ip link set eni0 mtu 3498");
    let message = assert_not_ready("PodMtuTooLarge")["message"].to_string();
    assert!(
        message.contains("1 running pod is up to 9001, above that of ens5 (3498)"),
        "{message}"
    );
    under("setpriv --reuid=65534", "status", "")
        .exits(1)
        .says("PodMtuTooLarge");

    sh("ip link set eni0 mtu 9001; ip -n eni0 link set eth0 mtu 3498");
    assert_ready();
    under("setpriv --reuid=65534", "status", "").exits(0);
}

#[test]
fn only_an_interface_that_carries_the_traffic_of_pods_must_have_their_mtu() {
    enter();
    add_pair("ens6", "far6");
    add_pod("eni0", 9001);
    sh("ip route add default dev ens6 metric 513 proto dhcp");
    with_config(
        "apply",
        "cni: leave\ninterfaces: [{match: {name: ens6}, mtu: 3498}]",
    )
    .exits(0);
    assert_ready();
    sh(
        "ip address add 198.51.100.6/24 dev ens6; ip route add default dev ens6 table 1002
        ip rule add from 198.51.100.6 lookup 1002; ip rule add from 198.51.100.0/24 lookup 1002",
    );
    assert_ready();
    // As the VPC CNI gives a pod an address of that interface.
    sh("ip rule add from 198.51.100.77 lookup 1002");
    assert!(
        assert_not_ready("PodMtuTooLarge")
            .to_string()
            .contains("AWS_VPC_ENI_MTU=3498")
    );
}

fn assert_nothing_is_lowered_under_pods(repair: &str) {
    enter_with_networkd();
    manage("ens5");
    with_config("apply", config(repair)).exits(0);
    write("/run/prejoin/serving", "");
    sh("ip link set ens5 mtu 9001");
    add_pod("eni0", 9001);

    let _daemon = daemon::start();
    wait_until("networkd has read the raised drop-in", || {
        loaded() == Some(9001)
    });
    add_pair("ens6", "far6");
    wait_until("ens6 is tuned", || link("ens6")["txqlen"] == 2000);
    assert_eq!(
        [&link("ens5")["mtu"], &link("ens6")["mtu"]],
        [9001, 9001],
        "{repair}"
    );
    prejoin("status")
        .exits(1)
        .says("stays so, because the CNI has given pods MTU 9001");
}

#[test]
fn under_any_repair_neither_the_daemon_nor_its_drop_in_lowers_an_interface_under_pods() {
    // Each thread is a machine of its own.
    std::thread::scope(|scope| {
        for repair in ["all", "safe", "none"] {
            scope.spawn(move || assert_nothing_is_lowered_under_pods(repair));
        }
    });
}

#[test]
fn the_drop_in_is_raised_when_the_first_pod_comes_after_the_cni() {
    enter_with_networkd();
    manage("ens5");
    with_config("apply", config("safe")).exits(0);
    write("/run/prejoin/serving", "");
    let _daemon = daemon::start();
    sh("ip link set ens5 mtu 9001");
    daemon::wait_for_log("most likely the CNI set it");
    assert_eq!(loaded(), Some(3498));
    add_pod("eni0", 9001);
    wait_until("networkd has read the raised drop-in", || {
        loaded() == Some(9001)
    });
}

#[test]
fn a_drop_in_that_two_interfaces_share_is_kept_up_for_the_one_that_pods_use() {
    enter_with_networkd();
    add_pair("ens6", "far6");
    manage("ens5");
    sh(&format!(
        "cd /run/systemd/netif/links; cp {} {}",
        link("ens5")["ifindex"],
        link("ens6")["ifindex"]
    ));
    with_config("apply", config("all")).exits(0);
    write("/run/prejoin/serving", "");
    sh("ip link set ens5 mtu 9001");
    add_pod("eni0", 9001);

    let _daemon = daemon::start();
    wait_until("networkd has read the raised drop-in", || {
        loaded() == Some(9001)
    });
    sh("ip link set ens6 txqueuelen 5");
    wait_until("the daemon has looked at ens6", || {
        link("ens6")["txqlen"] == 2000
    });
    assert!(
        read("/run/systemd/network/70-ens5.network.d/zz-prejoin.conf").contains("MTUBytes=9001")
    );
}
