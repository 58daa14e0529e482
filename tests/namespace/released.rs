//! What release 0.1.0 wrote or was given still means the same: its state, its example configs and its user data.

use std::fs;

use aya::programs::links::FdLink;
use aya::programs::{Xdp, XdpMode};
use serde_json::{Value, json};

use crate::daemon;
use crate::lab::*;
use crate::ready::{assert_not_ready, assert_ready};
use crate::user_data::{NOT_PLAIN, SMALL, TRICKY};

const SAMPLE_CONFIG: &str = include_str!("../state/1/config.yaml");

/// `SO_NETNS_COOKIE`, by which the samples name a namespace.
const PRINT_COOKIE: &str =
    "import socket, struct; print(*struct.unpack('Q', socket.socket().getsockopt(socket.SOL_SOCKET, 71, 8)))";

fn cookie() -> String {
    run(command("python3").args(["-c", PRINT_COOKIE]), b"").exits(0).stdout.trim().to_owned()
}

/// Copies a sample of state, and puts into it what the kernel has given `ens5` here.
fn copy_sample(name: &str, to: &str) {
    let sample = read(&format!("{CHECKOUT}/tests/state/{name}"))
        .replace("\"NAMESPACE\"", &cookie())
        .replace("\"INDEX\"", &link("ens5")["ifindex"].to_string())
        .replace("\"PROGRAM\"", &program_id("ens5").unwrap_or_default().to_string())
        .replace("\"CARRIER\"", &carrier_changes("ens5").to_string());
    write(to, sample);
}

/// A serving node as that release left it. The binary under test has no part in making it.
fn enter_released_node() {
    enter();
    sh("ip link set ens5 mtu 3498; ethtool -L ens5 rx 4 tx 4; ethtool -K ens5 gro on
        echo 1 | tee /sys/class/net/ens5/queues/rx-*/rps_cpus");
    for sample in files_in("tests/state/1", "json") {
        let name = sample.file_name().unwrap().to_str().unwrap();
        let dir = if name == "once.json" { "/var/lib/prejoin" } else { "/run/prejoin" };
        copy_sample(&format!("1/{name}"), &format!("{dir}/{name}"));
    }
    write("/run/prejoin/verdict", "join\n");
    write("/run/prejoin/serving", "");
    write("/var/lib/cloud/data/instance-id", "i-1");
}

#[test]
fn state_of_format_version_1_opens_whole() {
    enter_released_node();
    let status = assert_ready();
    let link = &status["links"][0];
    assert_eq!(
        (&status["gate"]["result"], &link["xdp"]["proved"], &link["settings"][0]["repairs"], &status["findings"]),
        (&json!("passed"), &json!(true), &json!(1), &json!([]))
    );
    assert_eq!(prejoin("gate --after-kubelet --json").exits(0).json()["hooks"][0]["result"], "already-done");

    let carrier = carrier_changes("ens5");
    let _daemon = daemon::start();
    with_config("apply", SAMPLE_CONFIG).exits(0).says("Unchanged");
    assert_ready();
    assert_eq!((state("ens5"), carrier_changes("ens5")), (TUNED, carrier));

    prejoin("revert --allow-disruption").exits(0);
    assert_eq!(state("ens5"), BOOTED);
    assert!(sh("ethtool -k ens5").contains("generic-receive-offload: off"));
    assert_eq!(sh("cat /sys/class/net/ens5/queues/rx-*/rps_cpus | tr -d '0,\\n'"), "");
}

#[test]
fn originals_of_format_version_1_open_whole_after_a_killed_apply() {
    enter_released_node();
    copy_sample("1/originals.killed", "/run/prejoin/originals.json");
    assert_ready();
    prejoin("revert --allow-disruption").exits(0);
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn a_probe_that_the_released_gate_saw_refused_stands_as_refused() {
    enter_released_node();
    let mut gate: Value = serde_json::from_str(&read("/run/prejoin/gate.json")).unwrap();
    gate["result"] = json!("failed");
    gate["apply"]["result"] = json!("partial");
    gate["apply"]["xdp"] = json!([{
        "link": "ens5", "mode": "native", "proof": null,
        "attached": false, "sawTraffic": false, "asked": null, "replied": false, "queues": [],
    }]);
    write("/run/prejoin/gate.json", gate.to_string());
    fs::remove_file("/run/prejoin/proofs.json").unwrap();
    assert_eq!(prejoin("status --json").json()["gate"]["result"], "failed");
    assert_not_ready("XdpRefused");
}

/// Attaches and pins a program as release 0.1.0 did.
fn pin_released_program() {
    let dir = "/sys/fs/bpf/prejoin/programs/count@35fbf2790321";
    sh(&format!(
        "mount -t bpf bpf /sys/fs/bpf; mkdir -p {dir}/maps /sys/fs/bpf/prejoin/links /sys/fs/bpf/prejoin/maps
        ln -s {dir}/maps /sys/fs/bpf/prejoin/maps/count
        cd '{CHECKOUT}/tests/programs'; ./compile count.c /run/lab/released.o"
    ));
    let mut object = aya::Ebpf::load_file("/run/lab/released.o").unwrap();
    for name in ["packets", "backends"] {
        object.map(name).unwrap().pin(format!("{dir}/maps/{name}")).unwrap();
    }
    let program: &mut Xdp = object.program_mut("count").unwrap().try_into().unwrap();
    program.load().unwrap();
    program.pin(format!("{dir}/program")).unwrap();
    let id = program.attach("ens5", XdpMode::Driver).unwrap();
    let attach = FdLink::try_from(program.take_link(id).unwrap()).unwrap();
    attach.pin(format!("/sys/fs/bpf/prejoin/links/{}-{}", cookie(), link("ens5")["ifindex"])).unwrap();
}

#[test]
fn a_released_node_with_a_program_link_hooks_and_publishing_is_taken_over_whole() {
    enter();
    sh("ip link set ens5 mtu 3498; ethtool -L ens5 rx 4 tx 4");
    pin_released_program();
    for (from, to) in [("run", "/run/prejoin"), ("lib", "/var/lib/prejoin")] {
        for name in sh(&format!("cd '{CHECKOUT}/tests/state/1-program/{from}'; find . -type f")).lines() {
            copy_sample(&format!("1-program/{from}/{name}"), &format!("{to}/{name}"));
        }
    }
    write("/var/lib/cloud/data/instance-id", "i-1");
    let program = program_id("ens5");
    let published = read("/run/prejoin/publish.json");

    let daemon = daemon::start();
    let status = assert_ready();
    assert_eq!(status["findings"], json!([]));
    assert_eq!(status["links"][0]["hooks"], json!({"steer": true}));
    assert_eq!(status["links"][0]["settings"][3]["actual"], "count@35fbf2790321");
    assert_eq!(prejoin("gate --after-kubelet --json").exits(0).json()["hooks"][0]["result"], "already-done");
    assert_eq!((program_id("ens5"), read("/run/prejoin/publish.json")), (program, published));

    // The hook does not run again for the upgrade, but still does for a restart.
    assert!(!fs::exists("/run/lab/events").unwrap());
    sh("ip link set ens5 down; ip link set ens5 up");
    wait_until("the hook has run", || fs::read_to_string("/run/lab/events").is_ok_and(|events| events == "restart\n"));

    drop(daemon);
    prejoin("revert --allow-disruption").exits(0);
    assert_eq!((state("ens5"), program_id("ens5")), (BOOTED, None));
    assert!(!fs::exists("/sys/fs/bpf/prejoin").unwrap());
}

fn config_in(path: &str) -> Value {
    prejoin(&format!("config --json -c {path}")).exits(0).json()["config"].take()
}

/// The rules that `lint` names, in order.
fn lint(path: &str) -> String {
    let report = prejoin(&format!("lint --json --fragment {path}")).json();
    let rules = report["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap());
    rules.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_example_configs_are_read_as_before() {
    enter_empty();
    for (name, mut rule, findings) in [
        ("cilium-xdp", json!({"xdp": "native", "mtu": 3498}), "cni-mtu"),
        (
            "high-throughput",
            json!({"rings": {"rx": 4096}, "coalesce": {"adaptive-rx": true}, "rps": {"cpus": "local"}}),
            "",
        ),
        ("low-latency", json!({"coalesce": {"adaptive-rx": false, "rx-usecs": 0, "tx-usecs": 0}}), ""),
        ("node-config", json!({"xdp": "native"}), "prejoin-not-installed cni-mtu"),
        ("smallest", json!({"xdp": "native"}), "cni-mtu"),
        ("transit-gateway", json!({"mtu": 8500}), "cni-mtu"),
    ] {
        let path = format!("config/{name}.yaml");
        rule["match"] = json!({"driver": "ena"});
        assert_eq!((&config_in(&path)["interfaces"], &*lint(&path)), (&json!([rule]), findings), "{path}");
    }
}

#[test]
fn the_frozen_user_data_is_read_as_before() {
    enter_empty();
    for (form, config, findings) in
        [("https", SMALL, "cni-mtu"), ("s3-escaped", NOT_PLAIN, ""), ("baked", TRICKY, "prejoin-not-installed")]
    {
        let path = |tool| format!("tests/frozen-output/{tool}-{form}");
        write("/run/lab/config", config);
        // Only MIME reaches a node as it is.
        assert_eq!(config_in(&path("mime")), config_in("/run/lab/config"), "{form}");
        let of_eksctl = if form == "baked" { "" } else { findings };
        assert_eq!(
            ["mime", "karpenter", "eksctl", "terraform"].map(|tool| lint(&path(tool))),
            [findings, findings, of_eksctl, "nothing-to-check"]
        );
    }
}
