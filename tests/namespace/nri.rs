//! `prejoin nri`, with no capability, against a stand-in for containerd.

use std::fs::File;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::containerd::{Containerd, container, listen, pod};
use crate::daemon;
use crate::lab::*;
use crate::networkd::{enter_with_networkd, manage};
use crate::ready::{assert_not_ready, assert_ready};

const LOG: &str = "/run/lab/nri.log";
const LOWERED: &str = "interfaces: [{match: {name: ens*}, mtu: 3498}]";
const TOLD: [&str; 1] = ["AWS_VPC_ENI_MTU=3498"];
const NOTHING: [&str; 0] = [];

fn start_plugin() -> Background {
    let mut command = command("setpriv");
    command
        .args(["--bounding-set=-all", BINARY, "--verbose", "nri"])
        .stderr(File::create(LOG).unwrap());
    Background::start(&mut command)
}

fn enter_with_plugin() -> (Background, Containerd) {
    enter();
    with_config("apply", LOWERED).exits(0);
    (start_plugin(), Containerd::accept(&listen()))
}

fn cni_status() -> Value {
    prejoin("status --json").json()["cni"].take()
}

#[test]
fn only_aws_nodes_mtus_are_changed_and_only_downwards() {
    let (_plugin, mut containerd) = enter_with_plugin();
    for (given, expected) in [
        (&["AWS_VPC_ENI_MTU=9001"][..], &TOLD[..]),
        (&[], &TOLD),
        (&["AWS_VPC_ENI_MTU=jumbo", "POD_MTU=1500"], &TOLD),
        (
            &[
                "AWS_VPC_ENI_MTU=1500",
                "AWS_VPC_ENI_MTU=9001",
                "AWS_VPC_ENI_MTU_X=1",
            ],
            &TOLD,
        ),
        (
            &["AWS_VPC_ENI_MTU=9001", "POD_MTU=8000"],
            &[TOLD[0], "POD_MTU=3498"],
        ),
        (&["AWS_VPC_ENI_MTU=3498", "POD_MTU=8000"], &["POD_MTU=3498"]),
        (&["AWS_VPC_ENI_MTU=1500"], &[]),
    ] {
        assert_eq!(
            containerd.create("kube-system", "aws-node", given),
            expected,
            "{given:?}"
        );
    }
    assert_eq!(containerd.create("default", "aws-node", &[]), NOTHING);
    assert_eq!(
        containerd.create("kube-system", "aws-eks-nodeagent", &[]),
        NOTHING
    );
}

#[test]
fn no_secret_reaches_the_log_or_the_store() {
    let (mut plugin, mut containerd) = enter_with_plugin();
    let env = [
        "PASSWORD=hunter2",
        "AWS_VPC_ENI_MTU=hunter2",
        &format!("LARGE={}", "hunter2".repeat(100_000)),
    ];
    assert_eq!(containerd.create("kube-system", "aws-node", &env), TOLD);
    assert_eq!(containerd.call("CreateContainer", b"\xffhunter2"), b"");
    wait_until("the plugin has logged", || {
        read(LOG).contains("told aws-node MTU 3498")
    });
    plugin.signal(Signal::SIGTERM);
    assert_eq!(plugin.0.wait().unwrap().code(), Some(0));
    sh(&format!("! grep -r hunter2 {LOG} /run/prejoin"));
}

#[test]
fn the_plugin_follows_the_active_config_and_says_nothing_where_it_cannot_read_it() {
    let (_plugin, mut containerd) = enter_with_plugin();
    let is_needed = || prejoin("nri --is-needed").code == Some(0);
    with_config("apply", LOWERED.replace("3498", "3000")).exits(0);
    assert_eq!(
        (containerd.create_aws_node(), is_needed()),
        (vec!["AWS_VPC_ENI_MTU=3000".to_owned()], true)
    );
    for config in [
        &format!("cni: leave\n{LOWERED}"),
        &LOWERED.replace("3498", "9001"),
    ] {
        with_config("apply", config).exits(0);
        assert_eq!(
            (containerd.create_aws_node(), is_needed()),
            (Vec::new(), false),
            "{config}"
        );
    }
    with_config("apply", LOWERED).exits(0);
    prejoin("revert").exits(0);
    assert_eq!(
        (containerd.create_aws_node(), is_needed()),
        (Vec::new(), false)
    );
    write("/run/prejoin/active.json", "{");
    assert_eq!(containerd.create_aws_node(), NOTHING);
    prejoin("nri")
        .exits(1)
        .says("another prejoin nri is running");
}

#[test]
fn status_shows_what_aws_node_was_told_and_goes_by_what_it_really_has() {
    let (_plugin, mut containerd) = enter_with_plugin();
    containerd.create_aws_node();
    let aws_node = json!({"eniMtu": 3498, "podMtu": null});
    let expected = json!({"mode": "tell", "wanted": 3498, "plugin": "connected", "told": 3498, "awsNode": aws_node});
    assert_eq!(assert_ready()["cni"], expected);

    write(
        "/var/log/containers/aws-node-termination-handler-b_kube-system_aws-node-termination-handler-c9.log",
        "",
    );
    assert_eq!(assert_ready()["cni"], expected);

    // As a containerd would leave it that ignored the plugin.
    write(
        "/var/log/containers/aws-node-x7k2p_kube-system_aws-node-c3.log",
        "",
    );
    let spec = json!({"process": {"env": ["AWS_VPC_ENI_MTU=9001"]}});
    write(
        "/run/containerd/io.containerd.runtime.v2.task/k8s.io/c3/config.json",
        spec.to_string(),
    );
    assert_not_ready("CniMtuDiffers");
    prejoin("status").says("aws-node was told 3498, and has 9001");
}

#[test]
fn the_plugin_connects_again_and_learns_of_an_aws_node_that_it_missed() {
    let (_plugin, mut containerd) = enter_with_plugin();
    let _daemon = daemon::start();
    containerd.create_aws_node();
    drop(containerd);
    wait_until("the plugin has noticed", || {
        cni_status()["plugin"] == "disconnected"
    });
    prejoin("status")
        .exits(0)
        .says(r#"[plugins."io.containerd.nri.v1.nri"]"#)
        .says("disable = false");

    let mut containerd = Containerd::accept(&listen());
    let impostor = container("other", "default", "aws-node", &["AWS_VPC_ENI_MTU=1500"]);
    let missed = container(
        "missed",
        "kube-system",
        "aws-node",
        &["AWS_VPC_ENI_MTU=9001"],
    );
    let more = vec![0x18, 1];
    assert_eq!(
        containerd.call(
            "Synchronize",
            &[pod("default"), impostor, missed, more].concat()
        ),
        [0x10, 1]
    );
    assert_eq!(containerd.call("Synchronize", &pod("kube-system")), b"");
    assert_eq!(
        assert_not_ready("CniMtuDiffers")["cni"]["told"],
        Value::Null
    );

    assert_eq!(containerd.create_aws_node(), TOLD);
    assert_ready();
}

#[test]
fn aws_node_is_not_told_an_mtu_that_would_cut_off_running_pods() {
    let (_plugin, mut containerd) = enter_with_plugin();
    sh("ip link set ens5 mtu 9001");
    add_pod("eni0", 9001);
    assert_eq!(containerd.create_aws_node(), NOTHING);
    assert_not_ready("CniMtuDiffers");
    // As while networkd reloads, beside an interface that has the lower MTU.
    add_pair("ens6", "far6");
    sh("ip link set ens6 mtu 3498; ip route flush default; ip route add default dev ens6");
    assert_eq!(containerd.create_aws_node(), NOTHING);
    sh("ip link delete ens6; ip route add default via 192.0.2.1");

    sh("ip link set eni0 mtu 8000; ip -n eni0 link set eth0 mtu 8000");
    assert_eq!(containerd.create_aws_node(), ["AWS_VPC_ENI_MTU=8000"]);

    write("/run/prejoin/serving", "");
    with_config("apply --allow-disruption", LOWERED).exits(0);
    assert_eq!(containerd.create_aws_node(), TOLD);
    assert_not_ready("PodMtuTooLarge");
}

#[test]
fn kubelet_waits_for_the_plugin_but_not_for_ever() {
    enter();
    with_config("apply", LOWERED).exits(0);
    assert_eq!(prejoin("kubelet-flags").exits(0).stderr, "");
    let listener = listen();
    prejoin("kubelet-flags")
        .exits(0)
        .says("kubelet starts without it");

    let _plugin = start_plugin();
    let _containerd = Containerd::accept(&listener);
    assert_eq!(prejoin("kubelet-flags").exits(0).stderr, "");
}

#[test]
fn an_uninstall_leaves_no_drop_in_to_lower_the_interfaces_under_later_pods() {
    enter_with_networkd();
    manage("ens5");
    with_config("apply", LOWERED).exits(0);
    let _plugin = start_plugin();
    Containerd::accept(&listen()).create_aws_node();
    prejoin("uninstall")
        .exits(0)
        .says("aws-node has prejoin's MTU only until its next start");
    assert_eq!(link("ens5")["mtu"], 3498);
    assert_eq!(sh("find /run/systemd/network -name '*.conf'"), "");
}
