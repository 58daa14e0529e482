//! The operator's program, compiled by clang, and read back with `ip` and `bpftool`.

use std::fs;
use std::process::Stdio;

use aya::programs::XdpMode;
use nix::sys::signal::Signal;
use serde_json::json;

use crate::daemon;
use crate::lab::*;

const OBJECT: &str = "/run/lab/count.o";
const WITH_PROGRAM: &str = "interfaces: [{match: {name: ens*}, mtu: 3498, queues: {rx: half, tx: half}, program: {object: /run/lab/count.o}}]";
const MAPS: &str = "/sys/fs/bpf/prejoin/maps/count";
const DROP_ALL: &str = "-DVERDICT=XDP_DROP";

fn enter_with_object() {
    enter();
    sh("mount -t bpf bpf /sys/fs/bpf");
    compile("");
}

fn compile(flags: &str) {
    sh(&format!(
        "cd '{CHECKOUT}/tests/programs'; ./compile count.c {OBJECT} {flags}"
    ));
}

pub fn bpftool(arguments: &str) -> serde_json::Value {
    serde_json::from_str(&sh(&format!("bpftool -j {arguments}"))).unwrap()
}

/// By how much the pinned count grows while the gateway answers ten pings.
fn counted_for_ten_pings() -> u64 {
    let counted = || {
        bpftool(&format!("map dump pinned {MAPS}/packets"))[0]["formatted"]["value"]
            .as_u64()
            .unwrap()
    };
    let before = counted();
    sh("ping -q -c 10 -i 0.01 -w 30 192.0.2.1");
    counted() - before
}

pub fn pins() -> String {
    sh("find /sys/fs/bpf -mindepth 1 ! -name '*.debug'")
}

pub fn reason() -> serde_json::Value {
    prejoin("status --json").json()["reason"].take()
}

#[test]
fn a_program_outlives_apply_counts_in_its_pinned_map_and_goes_with_revert() {
    enter_with_object();
    with_config("plan", WITH_PROGRAM)
        .exits(0)
        .says("program    absent  ->  count@")
        .says("proved by the program's attach");
    assert_eq!((pins(), program_id("ens5")), (String::new(), None));

    let applied = under("strace -e trace=bpf", "apply --json -c -", WITH_PROGRAM).exits(0);
    assert!(
        applied.json()["xdp"][0]["proof"] == "program"
            && !applied.stderr.contains("prejoin_native")
    );
    let id = program_id("ens5");
    assert_eq!(
        (
            &link("ens5")["xdp"]["mode"],
            &link("ens5")["xdp"]["prog"]["name"]
        ),
        (&json!(1), &json!("count"))
    );
    assert!((10..14).contains(&counted_for_ten_pings()));

    with_config("apply", WITH_PROGRAM)
        .exits(0)
        .says("Unchanged");
    fs::remove_file(OBJECT).unwrap();
    under(
        "setpriv --reuid=65534 --regid=65534 --clear-groups",
        "status",
        "",
    )
    .exits(0)
    .says("count@");
    assert_eq!(program_id("ens5"), id);

    prejoin("revert").exits(0);
    assert_eq!(
        (state("ens5"), program_id("ens5"), pins()),
        (BOOTED, None, String::new())
    );
}

#[test]
fn a_changed_object_is_swapped_in_on_a_serving_node_and_keeps_the_maps_that_are_unchanged() {
    enter_with_object();
    with_config("apply", WITH_PROGRAM).exits(0);
    let map_id = |name| bpftool(&format!("map show pinned {MAPS}/{name}"))["id"].take();
    let link_id = || bpftool("link show pinned /sys/fs/bpf/prejoin/links/*")["id"].take();
    let (before, backends, old) = (
        (map_id("packets"), link_id()),
        map_id("backends"),
        program_id("ens5"),
    );

    write("/run/prejoin/serving", "");
    compile("-DSTEP=100 -DBACKENDS=8");
    prejoin("status")
        .exits(0)
        .says("has changed since program count was loaded");
    assert_eq!(
        with_config("apply --json", WITH_PROGRAM).exits(0).json()["changes"][0]["restartsQueues"],
        false
    );
    assert_eq!((map_id("packets"), link_id()), before);
    assert!(
        map_id("backends") != backends
            && program_id("ens5") != old
            && counted_for_ten_pings() >= 1000
    );
    assert_eq!(
        fs::read_dir("/sys/fs/bpf/prejoin/programs")
            .unwrap()
            .count(),
        1
    );
    prejoin("revert")
        .exits(3)
        .says("detaching the program of ens5");
}

#[test]
fn a_program_that_cuts_the_node_off_is_undone_and_the_old_one_is_back() {
    enter_with_object();
    compile(DROP_ALL);
    with_config("apply", WITH_PROGRAM)
        .exits(1)
        .says("192.0.2.1 stopped answering")
        .says("Rolled back");
    assert_eq!(
        (state("ens5"), program_id("ens5"), pins()),
        (BOOTED, None, String::new())
    );

    compile("");
    with_config("apply", WITH_PROGRAM).exits(0);
    let good = program_id("ens5");
    compile(DROP_ALL);
    let by_hand = format!(
        "ip neighbour replace 192.0.2.1 dev ens5 lladdr {}",
        sh("ip netns exec vpc cat /sys/class/net/far/address")
    );
    for network in [&by_hand, "ip neighbour delete 192.0.2.1 dev ens5"] {
        sh(network);
        with_config("apply", WITH_PROGRAM)
            .exits(1)
            .says("stopped answering");
        assert!(program_id("ens5") == good && counted_for_ten_pings() >= 10 && reason().is_null());
    }
    use_only_ipv6();
    with_config("apply", WITH_PROGRAM)
        .exits(1)
        .says("2001:db8::1 stopped answering");
    assert_eq!(program_id("ens5"), good);
}

#[test]
fn on_a_dual_stack_interface_both_gateways_must_still_answer() {
    enter_with_object();
    use_only_ipv6();
    sh("ip address add 192.0.2.5/24 dev ens5; ip route add default via 192.0.2.1");
    compile("-DWITHOUT_IPV6");
    with_config("apply", WITH_PROGRAM)
        .exits(1)
        .says("2001:db8::1 stopped answering");
    sh("ip link set ens5 down");
    with_config("apply", WITH_PROGRAM)
        .exits(0)
        .says("no gateway answers on ens5");
}

#[test]
fn an_apply_that_is_undone_leaves_the_program_in_good_standing() {
    enter_with_object();
    compile(&format!("-DONLY_INTERFACE={}", link("ens5")["ifindex"]));
    with_config("apply", WITH_PROGRAM.replace("ens*", "ens5")).exits(0);
    sh("ip link add ens6 up type veth peer name far6 netns vpc; ip address add 198.51.100.6/24 dev ens6
        ip -n vpc link set far6 up; ip -n vpc address add 198.51.100.1/24 dev far6
        ip route add default via 198.51.100.1 metric 600");
    with_config("apply", WITH_PROGRAM)
        .exits(1)
        .says("198.51.100.1 stopped answering");
    assert!(reason().is_null());
}

#[test]
fn a_program_that_the_gate_has_undone_is_not_attached_by_the_daemon() {
    enter_with_object();
    compile(DROP_ALL);
    with_config("gate", WITH_PROGRAM).exits(1);
    let _daemon = daemon::start();
    daemon::wait_until_caught_up("ens6");
    assert_eq!(
        (program_id("ens5"), program_id("ens6"), reason()),
        (None, None, json!("ProgramMissing"))
    );
    prejoin("status")
        .exits(1)
        .says("program count cut ens5 off from its gateway");
}

#[test]
fn a_kill_while_the_gateway_is_asked_leaves_no_node_cut_off() {
    enter_with_object();
    with_config("apply", WITH_PROGRAM).exits(0);
    let good = program_id("ens5");
    write("/run/prejoin/serving", "");
    compile(DROP_ALL);
    write("/run/lab/config", WITH_PROGRAM);
    let swapping = || {
        let apply =
            Background::start(prejoin_command("apply -c /run/lab/config").stdout(Stdio::null()));
        wait_until("the new program is attached", || program_id("ens5") != good);
        apply
    };
    swapping().signal(Signal::SIGKILL);
    wait_until("the old one is back", || {
        program_id("ens5").unwrap() == good.unwrap()
    });

    // The process that would put it back is killed first, and that leaves the daemon.
    let apply = swapping();
    sh(&format!(
        "kill -KILL $(cat /proc/{0}/task/{0}/children) {0}",
        apply.0.id()
    ));
    let _daemon = daemon::start();
    wait_until("the old one is back", || {
        program_id("ens5").unwrap() == good.unwrap()
    });
    assert!(counted_for_ten_pings() >= 10);
}

#[test]
fn the_daemon_needs_only_cap_net_admin_to_attach_it_to_late_interfaces_and_again_after_its_loss() {
    enter_with_object();
    with_config("apply", WITH_PROGRAM).exits(0);
    let id = program_id("ens5");
    sh("bpftool link detach pinned /sys/fs/bpf/prejoin/links/*");
    assert_eq!(
        (program_id("ens5"), reason()),
        (None, json!("ProgramMissing"))
    );

    let limited = [
        "--bounding-set=-all,+net_admin",
        "--inh-caps=-all",
        BINARY,
        "daemon",
        "--interval",
        "1h",
    ];
    let daemon = daemon::start_as(command("setpriv").args(limited));
    daemon::wait_for_metric(r#"prejoin_repairs_total{link="ens5",setting="program"} 1"#);
    sh(
        "ip link add ens6 mtu 9001 numrxqueues 8 numtxqueues 8 type veth peer name far6 numtxqueues 1",
    );
    wait_until("the late interface has it", || program_id("ens6") == id);
    sh("ip link delete ens6");
    wait_until("its pin is gone", || {
        fs::read_dir("/sys/fs/bpf/prejoin/links").unwrap().count() == 1
    });
    drop(daemon);
    assert_eq!((program_id("ens5"), reason()), (id, json!(null)));
}

#[test]
fn checks_are_made_through_the_programs_own_attach() {
    enter_with_object();
    sh("ip netns exec vpc ethtool -K far gro on");
    let proving = WITH_PROGRAM.replace("mtu:", "prove: [tx, af-xdp], mtu:");
    let applied = under("strace -e trace=bpf", "apply -c -", &proving)
        .exits(0)
        .says("af-xdp  works");
    assert_eq!(
        applied
            .stderr
            .lines()
            .filter(|call| call.contains("BPF_LINK_CREATE") && call.contains("BPF_XDP"))
            .count(),
        1
    );
    assert!(counted_for_ten_pings() >= 10);
    with_config("plan", &proving).exits(0).says("Nothing to do");
}

#[test]
fn another_loaders_program_is_never_displaced() {
    enter_with_object();
    let _other = attach_other_program("ens5", XdpMode::Driver);
    let id = program_id("ens5");
    with_config("apply", WITH_PROGRAM)
        .exits(1)
        .says("which prejoin did not attach")
        .says("nothing was changed");
    prejoin(&format!("probe ens5 --object {OBJECT}"))
        .exits(1)
        .says("no room to try count");
    assert_eq!(
        (state("ens5"), program_id("ens5"), pins()),
        (BOOTED, id, String::new())
    );
}

#[test]
fn a_bad_object_is_named_before_any_change() {
    enter_with_object();
    let refused = |config: &str, cause: &str| {
        with_config("apply", config)
            .exits(1)
            .says(cause)
            .says("nothing was changed");
        assert_eq!(
            (state("ens5"), program_id("ens5"), pins()),
            (BOOTED, None, String::new())
        );
    };
    let with = |more: &str| WITH_PROGRAM.replace("count.o", &format!("count.o, {more}"));
    sh(
        "mkfifo /run/lab/pipe; truncate -s 17M /run/lab/large; head -c 900 /run/lab/count.o >/run/lab/cut",
    );
    for (path, cause) in [
        ("/run/lab/none.o", "cannot read /run/lab/none.o"),
        ("/run/lab/pipe", "not a regular file"),
        ("/run/lab/large", "larger than 16 MiB"),
        ("/bin/true", "not a little-endian BPF object"),
        ("/run/lab/cut", "cannot be read as a BPF object"),
    ] {
        refused(&WITH_PROGRAM.replace(OBJECT, path), cause);
        prejoin(&format!("probe ens5 --object {path}"))
            .exits(1)
            .says(cause);
    }
    let checksum = sh(&format!("sha256sum {OBJECT} | cut -c 1-64"))
        .trim()
        .to_owned();
    refused(&with(&format!("sha256: {}", "a".repeat(64))), &checksum);
    with_config(
        "plan",
        with(&format!("sha256: {}", checksum.to_uppercase())),
    )
    .exits(0);
    refused(&with("name: lb"), "no XDP program named lb; it has count");
    refused(
        &WITH_PROGRAM.replace("mtu:", "xdp: frags, mtu:"),
        "not built for frags",
    );
    refused(
        &WITH_PROGRAM.replace(
            "}]",
            "}, {match: {name: later}, required: true, program: {object: /none}}]",
        ),
        "/none",
    );
    with_config("config", WITH_PROGRAM.replace(OBJECT, "count.o"))
        .exits(2)
        .says("a path from the root");
    compile("-DUNCHECKED");
    refused(WITH_PROGRAM, "invalid mem access 'map_value_or_null'");
    compile("-DTAIL_CALLS");
    refused(WITH_PROGRAM, "fills a map with `.values`");
    compile("-DSECOND");
    refused(WITH_PROGRAM, "several XDP programs: count, second");
    sh("umount /sys/fs/bpf");
    refused(&with("name: second"), "mount -t bpf");
}

#[test]
fn an_object_is_tried_and_taken_off_again() {
    enter_with_object();
    let trial = format!("probe ens5 --object {OBJECT}");
    prejoin(&trial)
        .exits(0)
        .says("192.0.2.1 still answers")
        .says("does not need frags");
    prejoin(&format!(
        "probe ens5 --object {CHECKOUT}/src/bpf/probe.o --program prejoin_frags"
    ))
    .exits(0);

    sh("ip -n vpc link set far mtu 9001");
    prejoin(&trial)
        .exits(1)
        .says("needs frags at this MTU, and is not built for them")
        .says("the limit is 3506");
    compile("'-DSECTION=\"xdp.frags\"'");
    let object = prejoin(&format!("{trial} --json")).exits(0).json()["links"][0]["object"].take();
    assert_eq!(
        (&object["needsFrags"], &object["hasFrags"]),
        (&json!(true), &json!(true))
    );
    with_config(
        "plan",
        "interfaces: [{match: {name: ens5}, program: {object: /run/lab/count.o}}]",
    )
    .exits(0)
    .says("frags, proved");

    compile(&format!("'-DSECTION=\"xdp.frags\"' {DROP_ALL}"));
    prejoin(&format!("{trial} --duration 1h"))
        .exits(1)
        .says("cut ens5 off from 192.0.2.1");
    compile("-DUNCHECKED");
    prejoin(&trial)
        .exits(1)
        .says("verifier rejects program count")
        .says("  | R0 invalid mem access");
    assert_eq!((program_id("ens5"), pins()), (None, String::new()));
}
