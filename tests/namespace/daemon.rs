use std::collections::BTreeSet;
use std::fs::{self, File};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::lab::*;

const LOG: &str = "/run/lab/daemon.log";
pub const METRICS: &str = "/run/prejoin/metrics/prejoin.prom";
pub const EVERY_CARD: &str =
    "interfaces: [{match: {name: ens*}, mtu: 3498, queues: {rx: half, tx: half}}]";

/// With a periodic check so slow that only an event can explain a repair.
pub fn start() -> Background {
    start_as(&mut prejoin_command("daemon --interval 1h"))
}

pub fn start_as(command: &mut std::process::Command) -> Background {
    let daemon = Background::start(command.stderr(File::create(LOG).unwrap()));
    wait_for_log("watching the interfaces");
    daemon
}

/// As under systemd, with `/run/lab/notify` for its socket.
pub fn start_with_watchdog() -> Background {
    let script = format!(
        "NOTIFY_SOCKET=/run/lab/notify WATCHDOG_USEC=100000 WATCHDOG_PID=$$ exec '{BINARY}' daemon"
    );
    start_as(command("sh").args(["-c", &script]))
}

fn start_with(config: &str) -> Background {
    enter();
    with_config("apply", config).exits(0);
    start()
}

#[track_caller]
pub fn wait_for_log(words: &str) {
    wait_until(words, || read(LOG).contains(words));
}

#[track_caller]
pub fn wait_for_metric(sample: &str) {
    wait_until(sample, || read(METRICS).lines().any(|line| line == sample));
}

/// And until the daemon has read that back, since a change before then would make its repair a failure.
#[track_caller]
fn wait_until_tuned(name: &str) {
    wait_until(name, || state(name) == TUNED);
    sh("flock /run/prejoin/lock true");
}

/// Events are handled in order, so once a later link is tuned, the daemon has seen all that came before.
pub fn wait_until_caught_up(marker: &str) {
    add_pair(marker, &format!("far-{marker}"));
    wait_until_tuned(marker);
}

fn mtu_status() -> Value {
    prejoin("status --json").json()["links"][0]["settings"][0].take()
}

#[test]
fn drift_by_netlink_or_ioctl_is_repaired_once_each() {
    let _daemon = start_with(EVERY_CARD);
    // ifconfig uses the ioctl.
    for drift in [
        "ip link set ens5 mtu 9001",
        "ifconfig ens5 mtu 1400",
        "ethtool -L ens5 rx 8",
    ] {
        sh(drift);
        wait_until_tuned("ens5");
    }
    set_tx_queues_by_ioctl("ens5", 1);
    wait_until_tuned("ens5");
    wait_until_caught_up("ens6");
    assert_eq!(
        read(LOG).matches(" on ens5 from ").count(),
        4,
        "{}",
        read(LOG)
    );
    wait_for_metric(r#"prejoin_repairs_total{link="ens5",setting="mtu"} 2"#);
    wait_for_metric(r#"prejoin_link_in_sync{link="ens5"} 1"#);
}

/// `ETHTOOL_SCHANNELS`, as programs from before ethtool's netlink interface use it.
fn set_tx_queues_by_ioctl(name: &str, queues: u32) {
    let script = format!(
        "import array, fcntl, socket, struct
channels = array.array('I', [0x3d, 0, 0, 0, 0, 4, {queues}, 0, 0])
fcntl.ioctl(socket.socket(), 0x8946, struct.pack('16sP16x', b'{name}', channels.buffer_info()[0]))"
    );
    run(command("python3").args(["-c", &script]), b"").exits(0);
}

#[test]
fn a_new_link_is_tuned_through_renames_but_not_raised_and_pod_links_are_left_alone() {
    let _daemon = start_with(EVERY_CARD);
    write("/run/prejoin/serving", "");
    add_pair("eth0", "pod0");
    sh("ip link set eth0 down; ip link set eth0 name ens6");
    wait_until_tuned("ens6");
    assert_eq!(
        (link("ens6")["operstate"].as_str(), state("pod0")),
        (Some("DOWN"), BOOTED)
    );

    sh("ip link set ens6 name ens7; ip link set ens7 mtu 1400");
    wait_until_tuned("ens7");
    sh("ip link set ens7 name other; ip link set other mtu 1400");
    wait_until_caught_up("ens8");
    assert_eq!(state("other").0, 1400);
    prejoin("revert --allow-disruption").exits(0);
    assert_eq!(state("other"), BOOTED);
}

#[test]
fn on_a_serving_node_the_cni_is_named_and_not_fought() {
    let _daemon = start_with(EVERY_CARD);
    write("/run/prejoin/serving", "");
    sh("ip link set ens5 mtu 9001; ethtool -L ens5 rx 8");
    wait_for_log("mtu on ens5 is 9001, not 3498; most likely the CNI");
    wait_until_caught_up("ens6");
    assert_eq!(state("ens5"), (9001, 8, 4));
    sh("ip link set ens6 mtu 9001");
    wait_for_log("mtu on ens6 is 9001, not 3498; most likely the CNI");
    prejoin("status")
        .exits(1)
        .says("most likely the CNI")
        .says("--allow-disruption");
    wait_for_metric(r#"prejoin_link_in_sync{link="ens5"} 0"#);
}

#[test]
fn a_link_that_arrives_between_two_daemons_is_still_new() {
    drop(start_with(EVERY_CARD));
    write("/run/prejoin/serving", "");
    add_pair("ens6", "far6");
    sh("ip link set ens5 mtu 9001");
    let _daemon = start();
    assert_eq!((state("ens5").0, state("ens6")), (9001, TUNED));
}

#[test]
fn a_rival_writer_wins_after_three_repairs_even_across_a_kill_9() {
    let mut daemon = start_with(EVERY_CARD);
    for repairs in 1..=3 {
        sh("ip link set ens5 mtu 9001");
        wait_until_tuned("ens5");
        wait_until("the repair is on record", || {
            mtu_status()["repairs"] == repairs
        });
    }
    daemon.signal(Signal::SIGKILL);
    daemon.0.wait().unwrap();
    assert_eq!(
        (
            state("ens5"),
            &prejoin("status --json").exits(0).json()["daemonRunning"]
        ),
        (TUNED, &false.into())
    );

    sh("ip link set ens5 mtu 9001; ethtool -L ens5 rx 8");
    let _daemon = start();
    assert_eq!(
        (state("ens5"), &mtu_status()["contested"]),
        ((9001, 4, 4), &true.into())
    );
    wait_for_metric(r#"prejoin_setting_contested{link="ens5",setting="mtu"} 1"#);
}

#[test]
fn the_daemon_follows_apply_and_revert_and_nothing_else() {
    enter();
    write("/etc/prejoin/config.yaml", EVERY_CARD);
    let _daemon = start();
    assert_eq!(state("ens5"), BOOTED);
    prejoin("daemon").exits(1).says("another prejoin daemon");

    with_config("apply", EVERY_CARD.replace("3498", "2000")).exits(0);
    prejoin("apply").exits(0);
    wait_until_caught_up("ens6");
    assert!(
        !read(LOG).contains(" on ens5 from "),
        "it fought an apply:\n{}",
        read(LOG)
    );

    prejoin("revert").exits(0);
    wait_for_log("only watching");
    wait_for_metric("prejoin_config_active 0");
    assert_eq!([state("ens5"), state("ens6")], [BOOTED; 2]);
}

#[test]
fn a_link_that_vanishes_in_mid_apply_is_no_failure() {
    enter();
    with_config("apply", EVERY_CARD).exits(0);
    // Stops the daemon once it has planned for the link, as it saves the originals ahead of its first write.
    let pause = "-D -o /run/lab/trace -P /run/prejoin/originals.json -e trace=/^rename -e inject=/^rename:signal=STOP:when=1";
    let daemon = start_as(
        command("strace")
            .args(pause.split(' '))
            .args([BINARY, "daemon"]),
    );
    add_pair("ens6", "far6");
    wait_until("it has stopped", || {
        read("/run/lab/trace").contains("stopped by SIGSTOP")
    });
    sh("ip link delete ens6");
    daemon.signal(Signal::SIGCONT);

    wait_until_caught_up("ens7");
    assert!(
        !read(LOG).contains("error") && !read(LOG).contains("warning"),
        "{}",
        read(LOG)
    );
    assert!(!read("/run/prejoin/originals.json").contains("ens6"));
}

#[test]
fn events_that_are_lost_in_a_storm_are_made_up_for() {
    let daemon = start_with(EVERY_CARD);
    add_pair("pod0", "pod1");
    daemon.signal(Signal::SIGSTOP);
    sh("for i in $(seq 3000); do echo link set pod0 mtu $((2000 + i)); done | ip -batch -");
    sh("ip link set ens5 mtu 9001");
    add_pair("ens6", "far6");
    daemon.signal(Signal::SIGCONT);
    wait_for_log("events were lost");
    wait_until_tuned("ens5");
    wait_until_tuned("ens6");
    assert_eq!(state("pod0"), (5000, 8, 8));
}

#[test]
fn damaged_state_files_stop_neither_the_daemon_nor_its_repairs() {
    enter();
    with_config("apply", EVERY_CARD).exits(0);
    for file in ["daemon", "originals", "proofs", "gate"] {
        write(&format!("/run/prejoin/{file}.json"), "{\"vers");
    }
    let daemon = start();
    write("/run/prejoin/active.json", "\0");
    sh("ip link set ens5 mtu 9001");
    wait_until_tuned("ens5");
    wait_for_log("active.json is damaged");
    prejoin("status").exits(1).says("active.json is damaged");

    drop(daemon);
    let _daemon = start();
    with_config("apply", EVERY_CARD)
        .exits(1)
        .says("originals.json is damaged")
        .says("proofs.json is damaged");
    sh("cd /run/prejoin; rm originals.json proofs.json");
    with_config("apply", EVERY_CARD).exits(0);
    wait_until_caught_up("ens6");
}

#[test]
fn systemd_is_told_of_readiness_and_life_and_a_stop_touches_nothing() {
    enter();
    with_config("apply", EVERY_CARD).exits(0);
    let socket = std::os::unix::net::UnixDatagram::bind("/run/lab/notify").unwrap();
    socket
        .set_read_timeout(Some(std::time::Duration::from_secs(60)))
        .unwrap();
    let carrier = carrier_changes("ens5");
    let mut daemon = start_with_watchdog();

    let messages = [(); 3].map(|()| {
        let mut message = [0; 64];
        let length = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..length])
            .trim()
            .to_owned()
    });
    assert_eq!(messages, ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
    drop(socket);
    daemon.signal(Signal::SIGTERM);
    assert!(daemon.0.wait().unwrap().success());
    assert_eq!((state("ens5"), carrier_changes("ens5")), (TUNED, carrier));
}

#[test]
fn status_needs_neither_root_nor_the_daemon() {
    crate::gate::enter_node();
    assert_eq!(
        prejoin("status --json")
            .exits(0)
            .says("no active config")
            .json()["inSync"],
        true
    );
    with_config("status", CONFIG)
        .exits(1)
        .says("mtu on ens5 is 9001, not 3498");

    with_config(
        "gate",
        format!("hooks: [{{name: greet, run: 'true'}}]\n{CONFIG}"),
    )
    .exits(0);
    let _other = attach_other_program("ens5", aya::programs::XdpMode::Driver);
    let status = |arguments| {
        under(
            "setpriv --reuid=65534 --regid=65534 --clear-groups",
            arguments,
            "",
        )
    };
    status("status")
        .exits(0)
        .says("passed in")
        .says("greet")
        .says("is attached in driver mode; native proved at 20")
        .says("In sync.");

    sh("ip link set ens5 mtu 1400");
    let report = status("status --json").exits(1).json();
    let mtu = &report["links"][0]["settings"][0];
    assert_eq!(
        (&report["inSync"], &mtu["wanted"], &mtu["actual"]),
        (&false.into(), &3498.into(), &1400.into())
    );
}

/// Only an ENA interface has the others, and so `metrics.rs` tests those.
#[test]
fn every_metric_in_the_manual_is_written_with_the_gates_result() {
    crate::gate::enter_node();
    let hooks = "hooks: [{name: bad, run: 'false'}, {name: each, when: eachLink, run: 'true'}]";
    with_config("gate", format!("{hooks}\n{EVERY_CARD}")).exits(1);
    let _daemon = start();
    wait_for_metric("prejoin_gate_success 0");
    wait_for_metric(r#"prejoin_hook_success{hook="bad"} 0"#);
    assert_eq!(fs::read_dir("/run/prejoin/metrics").unwrap().count(), 1);

    let words = include_str!("../../docs/daemon.md")
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let documented: BTreeSet<_> = words
        .filter(|word| word.starts_with("prejoin_") && !word.starts_with("prejoin_ena_"))
        .collect();
    let metrics = read(METRICS);
    let samples = metrics.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(
        samples
            .filter_map(|sample| sample.split(['{', ' ']).next())
            .collect::<BTreeSet<_>>(),
        documented
    );
}
