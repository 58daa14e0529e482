//! `prove`, rates and actions on a port, judged by the driver's counters and from the far end of the wire.

use std::process::Stdio;

use aya::programs::XdpMode;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::lab::*;

/// Without it, the far end loses the frames that XDP transmits.
const FAR_END_TAKES_FRAMES: &str = "ip netns exec vpc ethtool -K far gro on";
const PROVING: &str =
    "interfaces: [{match: {name: ens5}, mtu: 3498, prove: [tx, redirect, drop, af-xdp]}]";

/// Sends UDP from the far end, and prints how many came back unchanged.
const SEND: &str = "ip netns exec vpc python3 -c '
import socket, sys
host, port, size, total = sys.argv[1], *map(int, sys.argv[2:])
sender = socket.socket(socket.AF_INET6 if \":\" in host else socket.AF_INET, socket.SOCK_DGRAM)
for number in range(total):
    sender.sendto(bytes([number]) * size, (host, port))
sender.settimeout(0.5)
back = 0
try:
    while sender.recvfrom(9000)[0] == bytes([back]) * size:
        back += 1
except TimeoutError:
    print(back)
'";

fn checks(run: &Run) -> Value {
    run.json()["links"][0]["checks"].take()
}

fn results([pass, drop, tx, redirect, af_xdp, zero_copy]: [&str; 6]) -> Value {
    json!({"pass": pass, "drop": drop, "tx": tx, "redirect": redirect, "afXdp": af_xdp, "zeroCopy": zero_copy})
}

/// The sum over the queues.
fn counter(name: &str) -> u64 {
    let of_line = |line: &str| {
        line.split_once(&format!("_{name}: "))
            .map(|(_, value)| value.parse::<u64>().unwrap())
    };
    sh("ethtool -S ens5")
        .lines()
        .filter(|line| line.contains("rx_queue_"))
        .filter_map(of_line)
        .sum()
}

pub fn udp_received() -> u64 {
    sh("awk '/^Udp: [0-9]/ {print $3}' /proc/net/snmp")
        .trim()
        .parse()
        .unwrap()
}

/// Gives the report of a probe that stayed attached while `meanwhile` ran.
fn probe_during(flags: &str, meanwhile: impl FnOnce()) -> Value {
    let mut command = prejoin_command(&format!("probe ens5 --json -v --duration 5m{flags}"));
    let log = std::fs::File::create("/run/lab/probe.log").unwrap();
    let mut probe = Background::start(command.stdout(Stdio::piped()).stderr(log));
    wait_until("it counts", || {
        read("/run/lab/probe.log").contains("counting traffic")
    });
    meanwhile();
    probe.signal(Signal::SIGINT);
    serde_json::from_reader(probe.0.stdout.take().unwrap()).unwrap()
}

#[track_caller]
fn each_check_works_and_the_driver_agrees(flags: &str) {
    sh(FAR_END_TAKES_FRAMES);
    let counters = || ["xdp_drops", "xdp_tx", "xdp_redirect"].map(counter);
    let before = counters();
    let probed = prejoin(&format!("probe ens5 --prove all --json{flags}")).exits(0);
    assert_eq!(
        checks(&probed),
        results(["works", "works", "works", "works", "works", "unsupported"])
    );
    let after = counters();
    let [drops, sent, redirected] = [0, 1, 2].map(|kind| after[kind] - before[kind]);
    assert!(
        drops >= 1 && sent == 16 && redirected > 16 && drops + sent + redirected < 45,
        "{before:?} {after:?}"
    );
    assert_eq!(program_id("ens5"), None);
}

#[test]
fn each_check_works_on_ipv4_and_ipv6_with_and_without_frags() {
    enter();
    each_check_works_and_the_driver_agrees("");
    each_check_works_and_the_driver_agrees(" --frags");
    use_only_ipv6();
    each_check_works_and_the_driver_agrees("");
    each_check_works_and_the_driver_agrees(" --frags");
    prejoin("probe ens5 --prove zero-copy")
        .exits(1)
        .says("zero-copy is not supported on ens5")
        .says("copy mode");
}

#[test]
fn only_what_is_asked_for_is_checked() {
    enter();
    assert_eq!(checks(&prejoin("probe ens5 --json").exits(0)), Value::Null);
    let probed = prejoin("probe ens5 --prove drop --json").exits(0);
    assert_eq!(
        checks(&probed),
        results([
            "works",
            "works",
            "not-tried",
            "not-tried",
            "not-tried",
            "not-tried"
        ])
    );
    assert_eq!(["xdp_tx", "xdp_redirect"].map(counter), [0, 0]);
    prejoin("probe ens5 --prove fast")
        .exits(2)
        .says("zero-copy");
    with_config("config", PROVING.replace("af-xdp", "afxdp"))
        .exits(2)
        .says("af-xdp or zero-copy");
}

#[test]
fn frames_that_are_lost_fail_their_checks_although_the_probe_attaches() {
    enter();
    let probed = prejoin("probe ens5 --prove all --json").exits(1);
    assert_eq!(
        checks(&probed),
        results(["works", "works", "failed", "failed", "works", "unsupported"])
    );
    assert_eq!(probed.json()["links"][0]["attached"], true);
    prejoin("probe ens5 --prove tx")
        .exits(1)
        .says("tx    failed  requests sent with XDP_TX drew no")
        .says("gro on");
}

#[test]
fn a_reply_that_misses_the_socket_or_gets_past_the_probe_fails_its_check() {
    enter();
    // A gateway whose replies are too large for a socket's frame.
    sh("ip link set ens5 mtu 9001; ip -n vpc link set far mtu 9001 arp off");
    let gateway = "import socket
s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); s.bind(('far', 0x806)); mac = s.getsockname()[4]
while True:
    f = s.recv(99); s.send(f[6:12] + mac + f[12:21] + b'\\2' + mac + f[38:42] + f[22:32] + bytes(5000))";
    let padding =
        Background::start(command("ip").args(["netns", "exec", "vpc", "python3", "-c", gateway]));
    wait_until("the gateway answers", || {
        prejoin("probe ens5 --frags")
            .stdout
            .contains("with a reply")
    });
    prejoin("probe ens5 --frags --prove af-xdp")
        .exits(1)
        .says("the af-xdp check failed on ens5");
    drop(padding);

    // A copy of each frame reaches the stack by another way than the driver's.
    enter_empty();
    add_pair("a0", "a1");
    sh("ip link set a1 mtu 1500; ip address add 192.0.2.5/24 dev a0; ip address add 192.0.2.1/24 dev a1
        ip route add default via 192.0.2.1 dev a0 onlink 2>/dev/null || ip neighbour add 192.0.2.1 lladdr 02:00:00:00:00:01 dev a0
        for name in all a1; do echo 1 >/proc/sys/net/ipv4/conf/$name/accept_local; echo 0 >/proc/sys/net/ipv4/conf/$name/rp_filter; done");
    prejoin("probe a0 --prove drop").exits(0);
    sh(
        "tc qdisc add dev a1 clsact; tc filter add dev a1 egress u32 match u8 0 0 action mirred ingress mirror dev a0",
    );
    prejoin("probe a0 --prove drop")
        .exits(1)
        .says("a dropped reply still reached the network stack");
}

#[test]
fn on_a_silent_network_nothing_is_tried_and_nothing_works() {
    enter();
    sh("ip -n vpc address flush far");
    let probed = prejoin("probe ens5 --prove all --json")
        .exits(1)
        .says("192.0.2.1 did not reply");
    assert_eq!(checks(&probed), results(["not-tried"; 6]));

    let hasty = format!("timeout: 3s\n{PROVING}");
    with_config("apply", &hasty)
        .exits(1)
        .says("error: XDP's data path on ens5 was not checked")
        .says("Rolled back");
    write("/etc/eks/kubelet/environment", "");
    with_config("gate", &hasty).exits(1);
    prejoin("status")
        .exits(1)
        .says("CheckFailed: the drop check has not been made on ens5");

    let log = std::fs::File::create("/run/lab/apply.log").unwrap();
    write("/run/lab/config.yaml", PROVING);
    let mut apply = Background::start(
        prejoin_command("apply -c /run/lab/config.yaml")
            .stdout(Stdio::null())
            .stderr(log),
    );
    wait_until("it tries again", || {
        read("/run/lab/apply.log").contains("again")
    });
    sh(&format!(
        "{FAR_END_TAKES_FRAMES}; ip -n vpc address add 192.0.2.1/24 dev far"
    ));
    assert!(apply.0.wait().unwrap().success());
    prejoin("status").exits(0);
}

#[test]
fn a_failed_check_stands_through_a_retry_that_could_not_be_tried() {
    enter();
    write("/etc/eks/kubelet/environment", "");
    with_config("gate", PROVING).exits(1);
    sh("ip -n vpc address flush far");
    for config in [PROVING.to_owned(), PROVING.replace("3498", "3000")] {
        with_config("gate", format!("timeout: 3s\n{config}")).exits(1);
        prejoin("status")
            .exits(1)
            .says("CheckFailed: the tx check on ens5 has the result failed");
    }
}

#[test]
fn a_check_that_worked_outlasts_an_undone_apply_and_a_lower_mtu_but_no_other_change() {
    enter();
    sh(FAR_END_TAKES_FRAMES);
    let config = "timeout: 4s\ninterfaces: [{match: {name: ens5}, prove: [tx]}]";
    with_config("apply", config).exits(0);
    sh("ip -n vpc address flush far");
    with_config("apply", config.replace("prove", "queues: {rx: 2}, prove"))
        .exits(1)
        .says("Rolled back");
    sh("ip link set ens5 mtu 1500");
    prejoin("status").exits(0);
    sh("ethtool -L ens5 tx 3");
    prejoin("status")
        .exits(1)
        .says("the tx check has not been made on ens5 as it is now");
}

#[test]
fn a_check_is_required_beside_anothers_program_and_on_an_interface_that_is_down_but_not_on_a_late_one()
 {
    enter();
    sh(FAR_END_TAKES_FRAMES);
    let config = |name: &str| {
        format!("timeout: 3s\ninterfaces: [{{match: {{name: {name}}}, mtu: 3498, prove: [tx]}}]")
    };
    sh("ip link set ens5 mtu 3498; ip link add ens6 type veth peer name far6");
    let other = attach_other_program("ens5", XdpMode::Driver);
    with_config("apply", config("ens5"))
        .exits(1)
        .says("was not checked: XDP program");
    drop(other);

    with_config("apply", config("ens6"))
        .exits(1)
        .says("the interface is down");
    with_config("apply", config("ens*"))
        .exits(0)
        .says("warning: XDP's data path on ens6");
    sh("ip link set ens6 up");
    prejoin("status").exits(0);
    with_config(
        "apply",
        config("ens*").replace("[{", "[{match: {name: ens5}}, {"),
    )
    .exits(0);

    // The same device, back with a new index and nothing on record.
    with_config("apply", config("ens*")).exits(0);
    sh(
        "ip link delete ens5; ip link add ens5 address 02:00:00:00:00:05 mtu 3498 up type veth peer name far netns vpc",
    );
    prejoin("status").exits(1).says("CheckFailed");
}

#[test]
fn a_check_counts_only_the_replies_to_its_own_requests() {
    // Sends this frame 50 times a second.
    let repeat = |namespace: &str, link: &str, frame: &str| {
        let script = format!(
            "import socket, time
s = socket.socket(socket.AF_PACKET, socket.SOCK_RAW); s.bind(('{link}', 0))
while True: s.send(bytes.fromhex('{frame}')); time.sleep(0.02)"
        );
        let line = format!("exec {namespace} python3 -c \"$0\"");
        Background::start(command("sh").args(["-c", &line, &script]))
    };
    let transmits = || {
        let checks = checks(&prejoin("probe ens5 --prove tx,redirect --json"));
        json!([checks["tx"], checks["redirect"]])
    };
    let broken_then_mended = || {
        sh("ip netns exec vpc ethtool -K far gro off");
        let broken = transmits();
        sh(FAR_END_TAKES_FRAMES);
        [broken, transmits()]
    };
    let works = json!(["works", "works"]);
    let failed = json!(["failed", "failed"]);
    enter();

    let request = "ffffffffffff 020000000005 0806 0001080006040001 020000000005 c0000205 000000000000 c0000201";
    let asker = repeat("", "ens5", request);
    assert_eq!(broken_then_mended(), [failed.clone(), works.clone()]);
    drop(asker);

    let unasked = "020000000005 020000000001 0806 0001080006040002 020000000001 c0000201 020000000005 c0000205";
    let gateway = repeat("ip netns exec vpc", "far", unasked);
    sh("ip netns exec vpc ethtool -K far gro off");
    assert!(!transmits().to_string().contains("works"));
    drop(gateway);

    use_only_ipv6();
    let solicit = "import socket, time
s = socket.socket(socket.AF_INET6, socket.SOCK_RAW, 58); s.setsockopt(41, socket.IPV6_UNICAST_HOPS, 255)
while True: s.sendto(bytes([135]) + bytes(7) + socket.inet_pton(10, '2001:db8::1'), ('2001:db8::1', 0)); time.sleep(0.02)";
    let _asker = Background::start(command("python3").args(["-c", solicit]));
    assert_eq!(broken_then_mended(), [failed, works]);
}

#[test]
fn checks_share_one_attach_and_a_second_apply_repeats_nothing() {
    enter();
    sh(FAR_END_TAKES_FRAMES);
    with_config("plan", PROVING)
        .exits(0)
        .says("checks: drop, tx, redirect, af-xdp");
    let calls = under("strace -e trace=bpf", "apply -c -", PROVING)
        .exits(0)
        .says("redirect  works")
        .stderr;
    assert_eq!(
        calls
            .lines()
            .filter(|call| call.contains("BPF_LINK_CREATE") && call.contains("BPF_XDP"))
            .count(),
        1
    );
    let again = under("strace -e trace=bpf", "apply -c -", PROVING)
        .exits(0)
        .says("Unchanged")
        .says("tx        works");
    assert!(!again.stderr.contains("BPF_PROG_LOAD"), "{}", again.stderr);
    assert_eq!(
        prejoin("status --json").exits(0).json()["links"][0]["xdp"]["checks"]["afXdp"],
        "works"
    );
}

#[test]
fn a_failed_check_undoes_an_apply_and_keeps_a_node_that_joins_from_being_ready() {
    enter();
    with_config("apply", PROVING)
        .exits(1)
        .says("the redirect check failed on ens5")
        .says("Rolled back");
    assert_eq!(state("ens5"), BOOTED);

    with_config("gate", PROVING).exits(1);
    let status = prejoin("status --json").exits(1).json();
    assert_eq!(
        (&status["reason"], &status["links"][0]["inSync"]),
        (&json!("CheckFailed"), &json!(false))
    );
    with_config("gate", PROVING.replace("mtu: 3498", "xdp: native")).exits(1);
    sh("ip link set ens5 mtu 3000");
    assert_eq!(
        prejoin("status --json").exits(1).json()["reason"],
        "CheckFailed"
    );
    sh(FAR_END_TAKES_FRAMES);
    with_config("apply", PROVING).exits(0);
    assert_eq!(prejoin("status --json").exits(0).json()["ready"], true);
}

#[test]
fn no_other_packet_is_touched_while_the_checks_run() {
    enter();
    sh(&format!(
        "{FAR_END_TAKES_FRAMES}; ip netns exec vpc ping -c 1 192.0.2.5"
    ));
    let mut ping = command("ip");
    let mut ping = Background::start(
        ping.args("netns exec vpc ping -q -c 600 -i 0.002 192.0.2.5".split(' '))
            .stdout(Stdio::piped()),
    );
    prejoin("probe ens5 --prove all").exits(0);
    let summary = std::io::read_to_string(ping.0.stdout.take().unwrap()).unwrap();
    assert!(summary.contains("600 received"), "{summary}");
}

#[test]
fn rates_are_the_counts_over_the_seconds() {
    enter();
    let report = probe_during("", || _ = sh(&format!("{SEND} 192.0.2.5 9000 958 100")));
    let (queue, seconds) = (
        &report["links"][0]["queues"][0],
        report["seconds"].as_f64().unwrap(),
    );
    let [packets, bits] =
        ["packetsPerSecond", "bitsPerSecond"].map(|name| queue[name].as_f64().unwrap() * seconds);
    assert!(
        (99.0..105.0).contains(&packets) && (799_000.0..803_000.0).contains(&bits),
        "{report}"
    );
}

#[test]
fn an_action_drops_or_reflects_its_port_and_no_other() {
    enter();
    // A wire carries whole checksums, where a veth leaves them unfinished.
    sh(&format!("{FAR_END_TAKES_FRAMES} tx off"));
    let send = |to: &str| sh(&format!("{SEND} {to} 20"));
    let report = probe_during(" --action drop --udp-port 9000", || {
        assert_eq!(
            (send("192.0.2.5 9000 100"), udp_received()),
            ("0\n".to_owned(), 0)
        );
        assert_eq!(
            (send("192.0.2.5 9001 100"), udp_received()),
            ("0\n".to_owned(), 20)
        );
    });
    assert_eq!(
        (
            &report["links"][0]["queues"][0]["matched"],
            counter("xdp_drops")
        ),
        (&json!(20), 20)
    );

    probe_during(" --action tx --udp-port 9000", || {
        assert_eq!(
            [send("192.0.2.5 9000 100"), send("192.0.2.5 9001 100")],
            ["20\n", "0\n"]
        );
    });
    use_only_ipv6();
    sh("ip -n vpc link set far mtu 9001");
    probe_during(" --frags --action tx --udp-port 9000", || {
        assert_eq!(send("2001:db8::5 9000 5000"), "20\n")
    });
    assert_eq!(counter("xdp_tx"), 40);
    prejoin("probe ens5 --action drop --duration 1s")
        .exits(2)
        .says("--udp-port");
}

#[test]
fn beside_another_program_the_drivers_counters_are_shown_and_nothing_is_checked() {
    enter();
    let _other = attach_other_program("ens5", XdpMode::Driver);
    let id = program_id("ens5");
    let report = probe_during("", || _ = sh(&format!("{SEND} 192.0.2.5 9000 10 50")));
    assert!(
        (50..54).contains(
            &report["links"][0]["driverCounters"]["rx_queue_0_xdp_packets"]
                .as_u64()
                .unwrap()
        ),
        "{report}"
    );
    assert_eq!(
        checks(&prejoin("probe ens5 --prove tx --json").exits(1))["tx"],
        "not-tried"
    );
    prejoin("probe ens5 --duration 1s --action drop --udp-port 9")
        .exits(1)
        .says("cannot act on a port");
    assert_eq!(program_id("ens5"), id);
}
