//! What release 0.1.0 wrote or was given still means the same: its state, its example configs and its user data.

use std::fs;

use aya::programs::links::FdLink;
use aya::programs::{Xdp, XdpMode};
use serde_json::{Value, json};

use crate::daemon;
use crate::lab::*;
use crate::ready::assert_ready;
use crate::user_data::{NOT_PLAIN, SMALL, TRICKY};

/// `SO_NETNS_COOKIE`, by which the samples name a namespace.
const PRINT_COOKIE: &str = "import socket, struct; print(*struct.unpack('Q', socket.socket().getsockopt(socket.SOL_SOCKET, 71, 8)))";

fn cookie() -> String {
    run(command("python3").args(["-c", PRINT_COOKIE]), b"")
        .exits(0)
        .stdout
        .trim()
        .to_owned()
}

/// Copies a sample of state, and puts into it what the kernel has given `ens5` here.
fn copy_sample(name: &str, to: &str) {
    let sample = read(&format!("{CHECKOUT}/tests/state/{name}"))
        .replace("\"NAMESPACE\"", &cookie())
        .replace("\"INDEX\"", &link("ens5")["ifindex"].to_string())
        .replace(
            "\"PROGRAM\"",
            &program_id("ens5").unwrap_or_default().to_string(),
        )
        .replace("\"CARRIER\"", &carrier_changes("ens5").to_string());
    write(to, sample);
}

#[test]
fn the_config_and_the_record_of_once_hooks_of_format_version_1_open_whole() {
    crate::gate::enter_node();
    copy_sample("1/once.json", "/var/lib/prejoin/once.json");
    copy_sample("1/config.yaml", "/etc/prejoin/config.yaml");
    write("/var/lib/cloud/data/instance-id", "i-1");
    prejoin("gate").exits(0);
    assert_eq!(state("ens5"), TUNED);
    assert_eq!(
        prejoin("gate --after-kubelet --json").exits(0).json()["hooks"][0]["result"],
        "already-done"
    );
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
        object
            .map(name)
            .unwrap()
            .pin(format!("{dir}/maps/{name}"))
            .unwrap();
    }
    let program: &mut Xdp = object.program_mut("count").unwrap().try_into().unwrap();
    program.load().unwrap();
    program.pin(format!("{dir}/program")).unwrap();
    let id = program.attach("ens5", XdpMode::Driver).unwrap();
    let attach = FdLink::try_from(program.take_link(id).unwrap()).unwrap();
    attach
        .pin(format!(
            "/sys/fs/bpf/prejoin/links/{}-{}",
            cookie(),
            link("ens5")["ifindex"]
        ))
        .unwrap();
}

#[test]
fn a_released_node_with_a_program_link_hooks_and_publishing_is_taken_over_whole() {
    enter();
    sh("ip link set ens5 mtu 3498; ethtool -L ens5 rx 4 tx 4");
    pin_released_program();
    for (from, to) in [("run", "/run/prejoin"), ("lib", "/var/lib/prejoin")] {
        for name in sh(&format!(
            "cd '{CHECKOUT}/tests/state/1-program/{from}'; find . -type f"
        ))
        .lines()
        {
            copy_sample(&format!("1-program/{from}/{name}"), &format!("{to}/{name}"));
        }
    }
    write("/var/lib/cloud/data/instance-id", "i-1");
    let program = program_id("ens5");
    let publication = || {
        let record: serde_json::Value =
            serde_json::from_str(&read("/run/prejoin/publish.json")).unwrap();
        record["publication"].clone()
    };
    // This release adds one label.
    let mut published = publication();
    published["program"] = json!("35fbf2790321");

    let daemon = daemon::start();
    let status = assert_ready();
    assert_eq!(status["findings"], json!([]));
    assert_eq!(status["links"][0]["hooks"], json!({"steer": true}));
    assert_eq!(
        status["links"][0]["settings"][3]["actual"],
        "count@35fbf2790321"
    );
    assert_eq!(
        prejoin("gate --after-kubelet --json").exits(0).json()["hooks"][0]["result"],
        "already-done"
    );
    assert_eq!((program_id("ens5"), publication()), (program, published));

    // The hook does not run again for the upgrade, but still does for a restart.
    assert!(!fs::exists("/run/lab/events").unwrap());
    sh("ip link set ens5 down; ip link set ens5 up");
    wait_until("the hook has run", || {
        fs::read_to_string("/run/lab/events").is_ok_and(|events| events == "restart\n")
    });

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
    let rules = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["rule"].as_str().unwrap());
    // A later note, which only says that no type was checked.
    let released = rules.filter(|rule| *rule != "instance-type-unknown");
    released.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_example_configs_are_read_as_before() {
    enter_empty();
    for (name, mut rule, findings) in [
        (
            "cilium-xdp",
            json!({"xdp": "native", "mtu": 3498}),
            "cni-mtu",
        ),
        (
            "high-throughput",
            json!({"rings": {"rx": 4096}, "coalesce": {"adaptive-rx": true}, "rps": {"cpus": "local"}}),
            "",
        ),
        (
            "low-latency",
            json!({"coalesce": {"adaptive-rx": false, "rx-usecs": 0, "tx-usecs": 0}}),
            "",
        ),
        (
            "node-config",
            json!({"xdp": "native"}),
            "prejoin-not-installed cni-mtu",
        ),
        ("smallest", json!({"xdp": "native"}), "cni-mtu"),
        ("transit-gateway", json!({"mtu": 8500}), "cni-mtu"),
    ] {
        let path = format!("config/{name}.yaml");
        rule["match"] = json!({"driver": "ena"});
        assert_eq!(
            (&config_in(&path)["interfaces"], &*lint(&path)),
            (&json!([rule]), findings),
            "{path}"
        );
    }
}

#[test]
fn the_frozen_user_data_is_read_as_before() {
    enter_empty();
    for (form, config, findings) in [
        ("https", SMALL, "cni-mtu"),
        ("s3-escaped", NOT_PLAIN, ""),
        ("baked", TRICKY, "prejoin-not-installed"),
    ] {
        let path = |tool| format!("tests/frozen-output/{tool}-{form}");
        write("/run/lab/config", config);
        // Only MIME reaches a node as it is.
        assert_eq!(
            config_in(&path("mime")),
            config_in("/run/lab/config"),
            "{form}"
        );
        let of_eksctl = if form == "baked" { "" } else { findings };
        assert_eq!(
            ["mime", "karpenter", "eksctl", "terraform"].map(|tool| lint(&path(tool))),
            [findings, findings, of_eksctl, "nothing-to-check"]
        );
    }
}
