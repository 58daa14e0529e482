//! Hooks with `when: eachLink`. With no systemd here, the daemon starts them as its own children.

use serde_json::json;

use crate::daemon;
use crate::gate::enter_node;
use crate::lab::*;

const EVENTS: &str = "/run/lab/events";

fn config(script: &str) -> String {
    let note = r#"echo "$PREJOIN_INTERFACE $PREJOIN_EVENT $(cat /sys/class/net/$PREJOIN_INTERFACE/mtu)" >>/run/lab/events"#;
    let hook = json!({"name": "steer", "when": "eachLink", "run": format!("{note}\n{script}")});
    format!("{}\nhooks: [{hook}]", daemon::EVERY_CARD)
}

fn events() -> Vec<String> {
    std::fs::read_to_string(EVENTS)
        .unwrap_or_default()
        .lines()
        .map(str::to_owned)
        .collect()
}

/// A later interface's hook has run, so the daemon has weighed all that came before.
#[track_caller]
fn assert_events_are(expected: &[&str], marker: &str) {
    add_pair(marker, &format!("far-{marker}"));
    let last = format!("{marker} new 3498");
    wait_until(&last, || events().contains(&last));
    daemon::wait_for_metric(&format!(
        r#"prejoin_link_hook_success{{link="{marker}",hook="steer"}} 1"#
    ));
    assert_eq!(events(), [expected, &[&last]].concat());
    write(EVENTS, "");
}

#[test]
fn a_hook_runs_once_an_interface_is_tuned_and_up_at_boot_on_a_late_one_and_after_anothers_restart()
{
    enter_node();
    let gate = with_config("gate --json", config("")).exits(0).json();
    assert_eq!(
        (&gate["hooks"][0]["when"], &gate["hooks"][0]["link"]),
        (&json!("eachLink"), &json!("ens5"))
    );
    let _daemon = daemon::start();
    sh(
        "ip link add ens7 numrxqueues 8 numtxqueues 8 type veth peer name far7; ip link set far7 up",
    );
    assert_events_are(&["ens5 boot 3498"], "ens6");

    sh("ip link set ens7 up");
    wait_until("ens7's hook has run", || events() == ["ens7 new 3498"]);
    // The daemon's repair restarts the queues once more.
    sh("ethtool -L ens5 rx 2");
    wait_until("ens5's hook has run", || events().len() == 2);
    assert_events_are(&["ens7 new 3498", "ens5 restart 3498"], "ens8");
}

#[test]
fn no_hook_runs_for_a_restart_that_it_caused_or_for_the_repair_of_that() {
    enter_node();
    let restarting = config(r#"ethtool -L "$PREJOIN_INTERFACE" rx 1"#);
    with_config("gate", &restarting).exits(0);
    assert_eq!(state("ens5"), TUNED);
    let _daemon = daemon::start();
    assert_events_are(&["ens5 boot 3498"], "ens6");
    wait_until("the hook's change is repaired", || state("ens6") == TUNED);

    assert_events_are(&[], "ens7");
}

#[test]
fn prejoins_own_restarts_run_the_hook_again_even_while_it_is_running_and_until_then_the_node_is_not_ready()
 {
    enter_node();
    let slow = config("while [ -e /run/lab/slow ]; do sleep 0.1; done");
    with_config("gate", &slow).exits(0);
    with_config("apply", slow.replace("rx: half", "rx: 3")).exits(0);
    prejoin("status")
        .exits(1)
        .says("HookFailed: hook steer has yet to run on ens5");

    write("/run/lab/slow", "");
    let _daemon = daemon::start();
    wait_until("the hook is running", || events().len() == 2);
    with_config("apply", slow.replace("rx: half", "rx: 2")).exits(0);
    sh("rm /run/lab/slow");
    daemon::wait_for_metric("prejoin_ready 1");
    assert_events_are(
        &["ens5 boot 3498", "ens5 restart 3498", "ens5 restart 3498"],
        "ens6",
    );
}

#[test]
fn a_restart_after_the_hook_has_ended_is_not_its_own_while_its_result_waits_for_the_lock() {
    enter_node();
    let bounce = "ip link set ens5 down; ip link set ens5 up";
    let slow = config("while [ -e /run/lab/slow ]; do sleep 0.1; done");
    with_config("gate", slow).exits(0);
    sh(bounce);

    write("/run/lab/slow", "");
    let index = link("ens5")["ifindex"].to_string();
    let mut hooks = command("strace")
        .args(["-o", "/run/lab/trace", "-e", "trace=flock"])
        .args([BINARY, "link-hooks", &index])
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the hook is running", || events().len() == 2);
    let lock = std::fs::File::open("/run/prejoin/lock").unwrap();
    lock.lock().unwrap();
    sh("rm /run/lab/slow");
    wait_until("its result waits for the lock", || {
        read("/run/lab/trace").contains("EAGAIN")
    });
    sh(bounce);
    lock.unlock().unwrap();
    assert!(hooks.wait().unwrap().success());

    prejoin("status")
        .exits(1)
        .says("hook steer has yet to run on ens5");
}

#[test]
fn a_hook_runs_again_after_a_later_one_has_restarted_the_queues() {
    enter_node();
    let bounce = ", {name: bounce, when: eachLink, run: 'echo bounce >>/run/lab/events; ip link set ens5 down; ip link set ens5 up'}]";
    with_config("gate", config("").trim_end_matches(']').to_owned() + bounce).exits(0);
    assert_eq!(events(), ["ens5 boot 3498", "bounce", "ens5 restart 3498"]);
    prejoin("status").exits(0);
}

#[test]
fn work_on_one_interface_excuses_no_restart_of_another() {
    enter_node();
    add_pair("ens6", "far6");
    with_config(
        "gate",
        config(
            r#"[ "$PREJOIN_INTERFACE" = ens5 ] || { ip link set ens5 down; ip link set ens5 up; }"#,
        ),
    )
    .exits(0);
    prejoin("status")
        .exits(1)
        .says("hook steer has yet to run on ens5");
}

#[test]
fn the_gate_reads_and_writes_no_more_for_each_interface_as_their_number_grows() {
    enter_node();
    let mut added = 0;
    let mut cost_with = |interfaces: u32| {
        for number in added..interfaces {
            add_pair(&format!("ens1{number}"), &format!("far1{number}"));
        }
        added = interfaces;
        with_config("apply", daemon::EVERY_CARD).exits(0);
        under("strace -o /run/lab/trace", "gate -c -", &config("")).exits(0);
        let trace = read("/run/lab/trace");
        ["sendto(", "rename"]
            .map(|call| trace.lines().filter(|line| line.starts_with(call)).count())
    };
    let [few_requests, few_writes] = cost_with(3);
    let [requests, writes] = cost_with(15);
    assert!(
        few_requests > 0 && requests <= 4 * few_requests,
        "{few_requests} {requests}"
    );
    assert!(writes <= few_writes, "{few_writes} {writes}");
}

#[test]
fn the_node_is_spared_the_moment_in_which_a_late_interfaces_hook_runs() {
    enter_node();
    with_config(
        "gate",
        config(r#"[ "$PREJOIN_INTERFACE" != ens6 ] || cat /run/lab/fifo"#),
    )
    .exits(0);
    let _daemon = daemon::start();
    sh("mkfifo /run/lab/fifo");
    add_pair("ens6", "far6");
    daemon::wait_for_metric("prejoin_ready 0");
    assert!(read("/run/prejoin/publish.json").contains(r#""ready":true"#));
    sh(": >/run/lab/fifo");
    daemon::wait_for_metric("prejoin_ready 1");
}

#[test]
fn a_slow_hook_holds_up_no_other_interface() {
    enter_node();
    with_config(
        "gate",
        config(r#"[ "$PREJOIN_INTERFACE" != ens6 ] || cat /run/lab/fifo"#),
    )
    .exits(0);
    let _daemon = daemon::start();
    sh("mkfifo /run/lab/fifo");
    add_pair("ens6", "far6");
    wait_until("the slow hook runs", || events().len() == 2);
    assert_events_are(&["ens5 boot 3498", "ens6 new 3498"], "ens7");
    sh(": >/run/lab/fifo");
    daemon::wait_for_metric(r#"prejoin_link_hook_success{link="ens6",hook="steer"} 1"#);
}

#[test]
fn a_required_hook_that_fails_keeps_the_node_from_being_ready_until_it_has_succeeded() {
    enter_node();
    with_config("gate", config("test -e /run/lab/fixed"))
        .exits(1)
        .says("on ens5, hook steer failed");
    let status = prejoin("status --json").exits(1).json();
    assert_eq!(
        (&status["reason"], &status["links"][0]["hooks"]),
        (&json!("HookFailed"), &json!({"steer": false}))
    );

    let _daemon = daemon::start_as(&mut prejoin_command("daemon --interval 500ms"));
    daemon::wait_for_metric("prejoin_ready 0");
    write("/run/lab/fixed", "");
    daemon::wait_for_metric("prejoin_ready 1");
    assert_eq!(events().last().unwrap(), "ens5 boot 3498");
}

#[test]
fn a_hook_that_is_killed_leaves_its_interface_down_or_cannot_be_started_has_failed() {
    enter_node();
    let reason = || prejoin("status --json").json()["reason"].take();
    with_config("gate", config("kill -KILL $PPID"));
    assert_eq!(reason(), "HookFailed");
    with_config("gate", config("ip link set ens5 down; false")).exits(1);
    assert_eq!(reason(), "HookFailed");
    sh("ip link set ens5 up");
    with_config("gate", config("")).exits(0);

    stand_in_for("systemctl", "exit 5");
    sh("mkdir -p /run/systemd/system");
    let _daemon = daemon::start();
    add_pair("ens6", "far6");
    daemon::wait_for_log("cannot run the eachLink hooks for ens6");
    assert_eq!(reason(), "HookFailed");
}

#[test]
fn under_block_a_failure_holds_the_join_and_an_optional_hook_is_only_reported() {
    enter_node();
    let hooks = |required| {
        let early = "{name: early, run: touch /run/lab/early}";
        format!(
            "onFailure: block\n{CONFIG}\nhooks: [{early}, {{name: a, when: eachLink, run: 'false', required: {required}}}]"
        )
    };
    with_config("gate", hooks(true)).exits(1);
    assert!(
        read("/run/prejoin/verdict").starts_with("block")
            && !std::path::Path::new("/run/lab/early").exists()
    );
    with_config("gate", hooks(false)).exits(0);
    prejoin("status")
        .exits(0)
        .says("warning: hook a has failed on ens5");
}

#[test]
fn a_hook_that_apply_brings_needs_consent_on_a_serving_node_and_is_then_run_by_the_daemon() {
    enter_node();
    with_config("apply", daemon::EVERY_CARD).exits(0);
    write("/run/prejoin/serving", "");
    let _daemon = daemon::start();
    let secret = config("# token=hunter2");
    with_config("apply", &secret)
        .exits(3)
        .says("the eachLink hook steer");
    with_config("apply --allow-disruption", &secret).exits(0);
    wait_until("it has run", || events() == ["ens5 new 3498"]);
    with_config("apply", &secret).exits(0);
    assert_eq!(
        sh("find /run/prejoin -type f -perm -o+r -exec grep -l hunter2 {} + || true"),
        ""
    );
    with_config(
        "config",
        secret.replace(r#""name""#, r#""once":true,"name""#),
    )
    .exits(2)
    .says("remove `once`");
}

#[test]
fn a_pods_link_runs_no_hook() {
    enter_node();
    with_config("gate", config("").replace("ens*", "en*")).exits(0);
    let _daemon = daemon::start();
    sh(
        "ip link add eni1a2b numrxqueues 8 numtxqueues 8 up type veth peer name eth0 netns vpc
        ip link add lxc3c up type veth peer name eth1 netns vpc",
    );
    assert_events_are(&["ens5 boot 3498"], "ens6");
}
