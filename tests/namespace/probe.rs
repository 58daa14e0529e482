use std::process::Stdio;

use aya::programs::XdpMode;
use nix::sys::signal::Signal;

use crate::lab::*;

#[test]
fn the_probe_sees_the_gateways_reply() {
    enter();
    let report = prejoin("probe ens5 --json").exits(0).json()["links"][0].take();
    assert_eq!(
        (
            &report["attached"],
            &report["sawTraffic"],
            &report["replied"]
        ),
        (&true.into(), &true.into(), &true.into())
    );
    assert_eq!(
        (&report["asked"], &report["queues"][0]["largestFrame"]),
        (&"192.0.2.1".into(), &42.into())
    );
    assert_eq!(program_id("ens5"), None);
}

/// The far end stands in for an ENA device, whose carrier comes back 0.8 s after an attach.
#[test]
fn the_probe_waits_for_the_carrier_before_it_asks_the_gateway() {
    enter();
    sh("ip -n vpc link set far down");
    let mut probe = Background::start(prejoin_command("probe ens5 --json").stdout(Stdio::piped()));
    wait_until("the probe is attached", || program_id("ens5").is_some());
    sh("sleep 0.8; ip -n vpc link set far up");
    let report: serde_json::Value =
        serde_json::from_reader(probe.0.stdout.take().unwrap()).unwrap();
    assert_eq!(report["links"][0]["replied"], true, "{report}");
}

#[test]
fn the_probe_draws_a_reply_over_ipv6_too() {
    enter();
    use_only_ipv6();
    prejoin("probe ens5")
        .exits(0)
        .says("with a reply from 2001:db8::1");
}

#[test]
fn attached_is_reported_apart_from_traffic() {
    enter();
    sh("ip -n vpc address flush far");
    prejoin("probe ens5")
        .exits(0)
        .says("attached in driver mode")
        .says("saw no traffic: 192.0.2.1 did not reply");
    sh("ip link set ens5 down");
    let report = prejoin("probe ens5 --json").exits(0).json()["links"][0].take();
    assert_eq!(
        (&report["attached"], &report["sawTraffic"]),
        (&true.into(), &false.into())
    );
}

#[test]
fn frags_passes_and_counts_whole_jumbo_frames_until_interrupted() {
    enter();
    sh("ip -n vpc link set far mtu 9001");
    prejoin("probe ens5").exits(1).says("the limit is 3506");

    let mut probe = Background::start(
        prejoin_command("probe ens5 --frags --duration 5m --json").stdout(Stdio::piped()),
    );
    wait_until("the probe is attached", || program_id("ens5").is_some());
    assert_eq!(link("ens5")["xdp"]["mode"], 1, "driver mode");
    sh("ip netns exec vpc ping -q -c 20 -i 0.01 -w 30 -s 8973 -M do 192.0.2.5");
    probe.signal(Signal::SIGINT);

    let report: serde_json::Value =
        serde_json::from_reader(probe.0.stdout.take().unwrap()).unwrap();
    let queue = &report["links"][0]["queues"][0];
    assert!(queue["packets"].as_u64().unwrap() >= 20, "{report}");
    assert_eq!(queue["largestFrame"], 9001 + 14);
}

#[test]
fn a_terminal_gets_live_counts_and_colour() {
    enter();
    let on_terminal = |arguments| {
        sh(&format!(
            "TERM=xterm script -qec '{BINARY} {arguments}' /dev/null"
        ))
    };
    let screen = on_terminal("probe ens5 --duration 100ms");
    assert!(
        screen.contains("Counting.") && screen.matches("RX queue 0").count() >= 2,
        "{screen}"
    );

    write("/run/lab/config", CONFIG);
    assert!(on_terminal("plan -c /run/lab/config").contains("\x1b[32m3498"));
    assert!(!prejoin("plan -c /run/lab/config").stdout.contains('\x1b'));
}

#[test]
fn a_killed_probe_leaves_nothing_attached() {
    enter();
    for signal in [Signal::SIGKILL, Signal::SIGHUP] {
        let probe =
            Background::start(prejoin_command("probe ens5 --duration 5m").stdout(Stdio::null()));
        wait_until("the probe is attached", || program_id("ens5").is_some());
        probe.signal(signal);
        wait_until("the probe is gone", || program_id("ens5").is_none());
    }
}

#[test]
fn asking_for_the_kernels_reason_leaves_nothing_attached_even_if_it_succeeds() {
    enter();
    under("strace -o /run/lab/trace -e trace=bpf", "probe ens5", "").exits(0);
    let trace = std::fs::read_to_string("/run/lab/trace").unwrap();
    let calls: Vec<_> = trace.lines().collect();
    let attach = calls
        .iter()
        .rposition(|call| call.contains("BPF_LINK_CREATE"))
        .unwrap()
        + 1;

    under(
        &format!("strace -o /dev/null -e inject=bpf:error=EINVAL:when={attach}"),
        "probe ens5",
        "",
    )
    .exits(1);
    assert_eq!(program_id("ens5"), None);
}

#[test]
fn another_program_in_driver_mode_is_named_as_proof_and_never_displaced() {
    enter();
    let _other = attach_other_program("ens5", XdpMode::Driver);
    let id = program_id("ens5").unwrap();
    let named = format!("program prejoin_native (id {id})");
    prejoin("probe ens5").exits(0).says(&named);
    prejoin("probe ens5 --duration 1s")
        .exits(0)
        .says("the driver's XDP counters");
    with_config("apply", CONFIG).exits(0).says(&named);
    assert_eq!((state("ens5"), program_id("ens5")), (TUNED, Some(id)));
}

#[test]
fn a_generic_program_is_no_proof_and_is_never_displaced() {
    enter();
    let _other = attach_other_program("ens5", XdpMode::Skb);
    let id = program_id("ens5");
    prejoin("probe ens5").exits(1).says("in generic mode");
    with_config("apply", CONFIG)
        .exits(1)
        .says("in generic mode")
        .says("nothing was changed");
    assert_eq!((state("ens5"), program_id("ens5")), (BOOTED, id));
}

#[test]
fn a_refusal_is_explained_and_never_falls_back_to_generic_mode() {
    enter_empty();
    add_pair("a0", "a1");
    sh("ip link add br0 type bridge; ip link set a1 mtu 1500; ethtool -L a0 rx 2");
    prejoin("probe br0")
        .exits(1)
        .says("does not support XDP in native mode");
    prejoin("probe a0")
        .exits(1)
        .says("it has 2 RX queues, and its peer a1 transmits on 8")
        .says("kernel: veth: XDP expects");
    prejoin("probe")
        .exits(1)
        .says("no interface here has hardware");
    prejoin("probe nothing")
        .exits(1)
        .says("there is no interface nothing");
}

#[test]
fn a_load_that_a_signal_interrupts_is_tried_again() {
    enter();
    // aya first asks the kernel what it can do, in calls of its own.
    let calls = under("strace -e trace=bpf", "apply -c -", CONFIG)
        .exits(0)
        .stderr;
    let load = 1 + calls
        .lines()
        .position(|line| line.contains("prog_name=\"prejoin_native\""))
        .unwrap();
    prejoin("revert").exits(0);
    sh("rm -f /run/prejoin/proofs.json");
    let strace = format!(
        "strace -e trace=bpf -e inject=bpf:error=EAGAIN:when={load}..{}",
        load + 3
    );
    let interrupted = under(&strace, "apply -c -", CONFIG);
    let log = interrupted.exits(0).says("attached in driver mode").stderr;
    assert_eq!(
        log.lines()
            .filter(|line| line.contains("prejoin_native") && line.contains("INJECTED"))
            .count(),
        4
    );
}
