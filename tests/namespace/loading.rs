//! What loads as it is, what is left to `pinned`, and `setup`.

use std::fs;

use serde_json::json;

use crate::daemon;
use crate::lab::*;
use crate::program::{bpftool, pins, reason};

pub const OBJECT: &str = "/run/lab/firewall.o";
pub const MAPS: &str = "/sys/fs/bpf/prejoin/maps/firewall";
const PIN: &str = "/sys/fs/bpf/own/firewall";

pub fn enter_with_firewall(flags: &str) {
    crate::gate::enter_node();
    sh("mount -t bpf bpf /sys/fs/bpf; ip netns exec vpc ethtool -K far gro on");
    compile(flags);
}

pub fn compile(flags: &str) {
    sh(&format!(
        "cd '{CHECKOUT}/tests/programs'; ./compile firewall.c {OBJECT} {flags}"
    ));
}

/// `more` are further keys of `program`.
pub fn config(more: &str) -> String {
    config_for(&format!("object: {OBJECT}, {more}"))
}

pub fn config_for(program: &str) -> String {
    format!("interfaces: [{{match: {{name: ens*}}, mtu: 3498, program: {{{program}}}}}]")
}

/// How many of five datagrams from the far end reach the network stack.
pub fn datagrams_that_pass() -> u64 {
    let before = crate::data_path::udp_received();
    sh(
        "ip netns exec vpc bash -c 'for _ in 1 2 3 4 5; do echo >/dev/udp/192.0.2.5/9000; done; ping -c 1 192.0.2.5'",
    );
    crate::data_path::udp_received() - before
}

#[test]
fn a_program_loads_from_any_usual_section_and_beside_programs_of_other_types() {
    enter_with_firewall("");
    for section in [
        "xdp",
        "xdp_fw",
        "xdp/firewall",
        "prog",
        "xdp.frags/firewall",
    ] {
        compile(&format!("'-DSECTION=\"{section}\"' -DOTHERS"));
        with_config("apply", config("name: firewall")).exits(0);
        assert_eq!(datagrams_that_pass(), 0, "{section}");
        with_config("apply", config("name: outside")).exits(0);
        assert_eq!(datagrams_that_pass(), 5, "{section}");
    }
    with_config("apply", config("name: egress"))
        .exits(1)
        .says("it has firewall, outside");
}

#[test]
fn what_aya_cannot_load_is_named_and_runs_once_the_operators_loader_has_pinned_it() {
    enter_with_firewall("");
    let load = format!(
        "setup: 'echo >>/run/lab/loads; mkdir -p /sys/fs/bpf/own; bpftool prog load {OBJECT} {PIN}'"
    );
    let pinned = config_for(&format!("pinned: {PIN}, {load}"));
    for (flag, feature) in [
        ("-DKFUNC", "kfunc"),
        ("-DGLOBAL_LOCK", "BTF for its global data"),
        ("-DKCONFIG", "__kconfig"),
    ] {
        compile(flag);
        let refused = with_config("apply", config(""))
            .exits(1)
            .says(feature)
            .says("`program.pinned`");
        assert!(
            !refused.stderr.contains("verifier rejects"),
            "{}",
            refused.stderr
        );
    }

    with_config("plan", &pinned)
        .exits(0)
        .says("what setup pins");
    assert!(!fs::exists("/run/lab/loads").unwrap());
    let with_checks = pinned.replace("mtu:", "prove: [tx], mtu:");
    with_config("apply", &with_checks).exits(0).says("works");
    with_config("apply", &with_checks)
        .exits(0)
        .says("Unchanged");
    let id = || bpftool(&format!("prog show pinned {PIN}"))["id"].as_u64();
    assert_eq!(
        (
            program_id("ens5"),
            datagrams_that_pass(),
            &*read("/run/lab/loads")
        ),
        (id(), 0, "\n")
    );

    let daemon = daemon::start();
    sh("ip link add ens6 numrxqueues 8 numtxqueues 8 type veth peer name far6 numtxqueues 1");
    wait_until("the late interface has it", || program_id("ens6") == id());
    drop(daemon);

    sh(&format!("rm {PIN}; bpftool prog load {OBJECT} {PIN}"));
    prejoin("status").exits(0).says("has changed since");
    with_config("apply", &pinned).exits(0);
    assert_eq!([program_id("ens5"), program_id("ens6")], [id(), id()]);
    prejoin("revert").exits(0);
    assert_eq!(
        (program_id("ens5"), pins()),
        (None, format!("/sys/fs/bpf/own\n{PIN}\n"))
    );
}

#[test]
fn a_pin_that_is_no_xdp_program_and_a_config_that_names_two_sources_are_refused() {
    enter_with_firewall("");
    sh("bpftool map create /sys/fs/bpf/map type array key 4 value 4 entries 1 name map");
    for (pin, cause) in [
        ("/sys/fs/bpf/map", "not an XDP program"),
        ("/sys/fs/bpf/none", "no program is pinned"),
        (OBJECT, "not a pin"),
    ] {
        with_config("apply", config_for(&format!("pinned: {pin}")))
            .exits(1)
            .says(cause)
            .says("nothing was changed");
    }
    for (program, cause) in [
        ("object: /a, pinned: /b", "either `object` or `pinned`"),
        ("setup: a", "either `object` or `pinned`"),
        ("object: 's3://bucket/a.o'", "no `sha256`"),
        ("object: 'http://host/a.o'", "an s3:// or https:// URL"),
    ] {
        with_config("config", config_for(program))
            .exits(2)
            .says(cause);
    }
}

#[test]
fn setup_fills_the_maps_before_the_attach_once_for_each_load_and_stays_private() {
    enter_with_firewall("");
    let allow_udp = "ip link show ens5 | grep -c xdp >>/run/lab/attached || true; \
                     bpftool map update pinned $PREJOIN_MAPS/allowed key 17 0 0 0 value 1 0 0 0 # hunter2";
    let set_up = config(&format!("setup: {}", json!(allow_udp)));
    with_config("gate", config("setup: 'echo hunter2; false'"))
        .exits(1)
        .says("the setup of program firewall failed");
    assert_eq!(
        (program_id("ens5"), reason()),
        (None, json!("ProgramMissing"))
    );
    let leaks = "grep -l hunter2 /run/lab/console $(find /run/prejoin /var/lib/prejoin -type f -perm -o+r) || true";
    assert_eq!(sh(leaks), "");

    with_config("apply", &set_up).exits(0);
    with_config("apply", &set_up).exits(0).says("Unchanged");
    assert_eq!(
        (
            datagrams_that_pass(),
            &*read("/run/lab/attached"),
            &*sh(leaks)
        ),
        (5, "0\n", "")
    );
}
