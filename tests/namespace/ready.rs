//! One answer to "is this node ready". A daemon runs beside each test, so that its metric is checked too.

use std::fs;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::daemon::{self, METRICS, wait_for_metric};
use crate::gate::enter_node;
use crate::lab::*;

/// A peer with this MTU makes veth refuse native XDP.
const REFUSE_XDP: &str = "ip -n vpc link set far mtu 9001";

fn enter_with_daemon() -> Background {
    enter_node();
    daemon::start()
}

/// Checks the JSON, the text, the exit code and, where a daemon has run, the metric. Gives the JSON.
#[track_caller]
fn assert_reason(reason: Option<&str>) -> Value {
    let status = prejoin("status --json").json();
    assert_eq!(
        (&status["ready"], &status["reason"]),
        (&json!(reason.is_none()), &json!(reason)),
        "{status}"
    );
    let line = reason.map_or("Ready:  yes".to_owned(), |reason| {
        format!("Ready:  no, {reason}: ")
    });
    let fails = reason.is_some_and(|reason| reason != "NoConfig") || status["held"] == true;
    let text = prejoin("status").exits(fails.into()).stdout;
    assert!(
        text.lines().any(|printed| printed.starts_with(&line)),
        "{text}"
    );
    if fs::exists(METRICS).unwrap() {
        wait_for_metric(&format!("prejoin_ready {}", u8::from(reason.is_none())));
    }
    status
}

#[track_caller]
pub fn assert_ready() -> Value {
    assert_reason(None)
}

#[track_caller]
pub fn assert_not_ready(reason: &str) -> Value {
    let status = assert_reason(Some(reason));
    assert!(
        status["message"]
            .as_str()
            .is_some_and(|message| !message.is_empty()),
        "{status}"
    );
    status
}

#[test]
fn a_node_is_ready_from_apply_until_revert() {
    let _daemon = enter_with_daemon();
    assert_not_ready("NoConfig");
    with_config("apply", CONFIG).exits(0);
    assert_eq!(assert_ready()["held"], false);
    prejoin("revert").exits(0);
    assert_not_ready("NoConfig");
}

#[test]
fn a_failed_gate_gives_its_reason_until_an_apply_succeeds_and_then_stays_as_history() {
    let _daemon = enter_with_daemon();
    let too_many_queues = "interfaces: [{match: {name: ens5}, queues: {rx: 9}}]";
    for (policy, config, reason, result) in [
        ("join", "mut: 1", "InvalidConfig", "invalid-config"),
        ("join", too_many_queues, "SettingRefused", "failed"),
        (
            "join",
            "interfaces: [{match: {name: ens9}, mtu: 1500}]",
            "NoInterface",
            "failed",
        ),
        ("join", CONFIG, "XdpRefused", "failed"),
        ("block", too_many_queues, "GateFailed", "failed"),
        ("block", CONFIG, "XdpRefused", "failed"),
    ] {
        sh(REFUSE_XDP);
        with_config("gate", format!("onFailure: {policy}\n{config}"));
        assert_eq!(assert_not_ready(reason)["held"], policy == "block");

        sh("ip -n vpc link set far mtu 1500");
        with_config("apply", CONFIG).exits(0);
        assert_eq!(assert_ready()["gate"]["result"], result);
        prejoin("revert").exits(0);
    }
}

#[test]
fn a_gate_that_is_killed_before_it_tunes_has_failed() {
    enter();
    write("/etc/prejoin/config.yaml", CONFIG);
    let gate = Background::start(&mut prejoin_command("gate"));
    wait_until("the gate has begun", || {
        prejoin("status --json").json()["gate"]["result"] == "unfinished"
    });
    assert_not_ready("GateRunning");
    drop(gate);
    assert_not_ready("GateFailed");
}

#[test]
fn an_interface_whose_xdp_was_refused_is_not_in_sync_and_only_a_required_one_counts() {
    let _daemon = enter_with_daemon();
    sh(REFUSE_XDP);
    with_config("gate", CONFIG).exits(1);
    assert_eq!(
        (
            state("ens5"),
            &assert_not_ready("XdpRefused")["links"][0]["inSync"]
        ),
        (TUNED, &json!(false))
    );
    assert!(!prejoin("status").stdout.contains("In sync."));
    wait_for_metric(r#"prejoin_link_in_sync{link="ens5"} 0"#);

    with_config(
        "apply",
        "interfaces: [{match: {name: ens5}, xdp: native, required: false}]",
    )
    .exits(0);
    assert_eq!(assert_ready()["links"][0]["inSync"], false);
    wait_for_metric(r#"prejoin_link_in_sync{link="ens5"} 0"#);

    sh("ip -n vpc link set far mtu 1500");
    with_config("apply", CONFIG).exits(0);
    wait_for_metric(r#"prejoin_link_in_sync{link="ens5"} 1"#);
}

#[test]
fn readiness_follows_the_interfaces_of_required_rules() {
    enter();
    add_pair("ens6", "far6");
    let rules =
        "{match: {name: ens6}, mtu: 3498}, {match: {name: ens5}, mtu: 3498, required: false}";
    with_config("apply", format!("repair: none\ninterfaces: [{rules}]")).exits(0);
    let _daemon = daemon::start();
    sh("ip link set ens6 mtu 1400");
    assert_not_ready("SettingDrifted");
    sh("ip link set ens6 mtu 3498");
    assert_ready();

    sh("ip link set ens5 mtu 1400");
    assert_eq!(prejoin("status --json").exits(1).json()["ready"], true);
    sh("ip link delete ens6");
    assert_not_ready("NoInterface");
}

#[test]
fn a_node_whose_active_config_is_damaged_is_not_ready() {
    let _daemon = enter_with_daemon();
    with_config("apply", CONFIG).exits(0);
    assert_ready();
    sh("echo '{\"vers' > /run/lab/damaged; mv /run/lab/damaged /run/prejoin/active.json");
    assert_not_ready("StateUnreadable");
}

#[test]
fn an_apply_that_was_rolled_back_leaves_a_ready_node_ready() {
    let _daemon = enter_with_daemon();
    sh(REFUSE_XDP);
    with_config("apply", "interfaces: [{match: {name: ens5}, xdp: frags}]").exits(0);
    with_config("apply", CONFIG).exits(1).says("Rolled back");
    assert_eq!(assert_ready()["links"][0]["inSync"], true);
}

#[test]
fn a_late_interface_is_ready_without_a_probe() {
    let _daemon = enter_with_daemon();
    with_config(
        "apply",
        "interfaces: [{match: {name: ens*}, xdp: native, mtu: 3498}]",
    )
    .exits(0);
    sh("ip link add ens6 up mtu 9001 type veth peer name far6 netns vpc");
    wait_for_metric(r#"prejoin_link_in_sync{link="ens6"} 1"#);
    let late = assert_ready()["links"][1].take();
    assert_eq!(
        (&late["name"], &late["xdp"]["proved"]),
        (&json!("ens6"), &json!(false))
    );
    assert_eq!(link("ens6")["mtu"], 3498);
}

#[test]
fn a_hook_gets_the_same_answer_from_its_variable_its_report_and_status() {
    enter_node();
    let record = format!(
        "cd /run/lab; printenv PREJOIN_READY > told; cp $PREJOIN_REPORT report; '{BINARY}' status --json > status"
    );
    let sees = |policy: &str, earlier: Value, reason: Option<&str>| {
        let hooks = json!([earlier, {"name": "record", "run": format!("{record} || true")}]);
        with_config(
            "gate",
            format!("onFailure: {policy}\nhooks: {hooks}\n{CONFIG}"),
        );
        assert_eq!(read("/run/lab/told").trim(), reason.is_none().to_string());
        for file in ["/run/lab/report", "/run/lab/status"] {
            let seen: Value = serde_json::from_str(&read(file)).unwrap();
            assert_eq!(
                (&seen["ready"], &seen["reason"]),
                (&json!(reason.is_none()), &json!(reason)),
                "{file}"
            );
            assert!(reason.is_none() || seen["message"].is_string(), "{file}");
        }
        sh("cd /run/lab; rm told report status");
    };
    sees("block", json!({"name": "earlier", "run": "true"}), None);
    sees(
        "join",
        json!({"name": "earlier", "run": "false", "required": false}),
        None,
    );
    sees(
        "join",
        json!({"name": "earlier", "run": "false"}),
        Some("HookFailed"),
    );
    sh(REFUSE_XDP);
    sees(
        "join",
        json!({"name": "earlier", "run": "true"}),
        Some("XdpRefused"),
    );
}

#[test]
fn a_hook_that_failed_or_was_cut_off_counts_while_the_config_in_force_requires_it() {
    let _daemon = enter_with_daemon();
    for script in ["exit 1", "kill -9 $PPID"] {
        let config = format!("hooks: [{{name: licence, run: '{script}'}}]\n{CONFIG}");
        assert_ne!(with_config("gate", &config).code, Some(0));
        assert_not_ready("HookFailed");
        with_config("apply", &config).exits(0);
        assert_not_ready("HookFailed");
        with_config("apply", CONFIG).exits(0);
        assert_ready();
    }
}

#[test]
fn a_failed_after_kubelet_hook_leaves_the_node_ready() {
    let _daemon = enter_with_daemon();
    with_config(
        "gate",
        format!("hooks: [{{name: late, when: afterKubelet, run: exit 1}}]\n{CONFIG}"),
    )
    .exits(0);
    prejoin("gate --after-kubelet").exits(1);
    assert_ready();
}

#[test]
fn after_release_status_does_not_say_that_the_join_is_held() {
    enter_node();
    with_config(
        "gate",
        "{onFailure: block, hooks: [{name: licence, run: exit 1}]}",
    )
    .exits(1);
    assert_eq!(assert_not_ready("HookFailed")["held"], true);
    prejoin("release").exits(0);
    let status = assert_not_ready("HookFailed");
    assert_eq!(
        (&status["held"], &status["gate"]["verdict"]),
        (&json!(false), &json!("join"))
    );
    let Run { stdout, stderr, .. } = prejoin("status");
    let text = stdout + &stderr;
    assert!(
        ["is held", "holds the join", "prejoin release"]
            .iter()
            .all(|words| !text.contains(words)),
        "{text}"
    );
}

#[test]
fn uninstall_removes_the_metrics_file_wherever_it_is() {
    enter();
    for (arguments, file) in [
        ("daemon", METRICS),
        (
            "daemon --metrics-file /run/lab/own.prom",
            "/run/lab/own.prom",
        ),
    ] {
        prejoin("install").exits(0);
        let mut daemon = daemon::start_as(&mut prejoin_command(arguments));
        daemon.signal(Signal::SIGTERM);
        daemon.0.wait().unwrap();
        assert!(fs::exists(file).unwrap());
        prejoin("uninstall").exits(0);
        assert!(!fs::exists(file).unwrap(), "{file} is left");
    }
}

/// Whether a documented alert fires now. Only `METRIC == VALUE`, and `and` between those, are evaluated.
fn an_alert_fires() -> bool {
    let metrics = read(METRICS);
    let holds = |term: &str| {
        let samples = metrics
            .lines()
            .filter_map(|line| Some((line.split(['{', ' ']).next()?, line.rsplit(' ').next()?)));
        samples
            .map(Some)
            .any(|sample| sample == term.split_once(" == "))
    };
    let alerts = include_str!("../../docs/daemon.md")
        .lines()
        .filter_map(|line| line.trim().strip_prefix("expr: "));
    alerts
        .map(|alert| alert.split(" and "))
        .any(|mut terms| terms.all(holds))
}

#[test]
fn the_documented_alerts_fire_after_a_failed_gate_and_stop_after_an_apply() {
    let _daemon = enter_with_daemon();
    with_config(
        "gate",
        format!("hooks: [{{name: licence, run: exit 1}}]\n{CONFIG}"),
    )
    .exits(1);
    wait_for_metric("prejoin_hook_success{hook=\"licence\"} 0");
    assert!(an_alert_fires());
    with_config("apply", CONFIG).exits(0);
    assert_ready();
    assert!(!an_alert_fires(), "{}", read(METRICS));
}

#[test]
fn a_failed_hook_stands_through_later_gates_until_one_sees_it_succeed() {
    let _daemon = enter_with_daemon();
    let config = format!("hooks: [{{name: disk, run: test -e /run/lab/disk}}]\n{CONFIG}");
    with_config("gate", &config).exits(1);
    with_config("gate", "mut: 1").exits(2);
    assert_not_ready("HookFailed");
    prejoin("gate").exits(0);
    assert_not_ready("HookFailed");
    write("/run/lab/disk", "");
    with_config("gate", &config).exits(0);
    assert_ready();
}

#[test]
fn a_required_hook_counts_only_once_it_has_run_as_it_is_now_whatever_kept_it_from_running() {
    let _daemon = enter_with_daemon();
    let flaky = "{name: flaky, when: eachLink, run: 'test -e /run/lab/fixed'}";
    let config =
        format!("onFailure: block\nhooks: [{flaky}, {{name: disk, run: 'true'}}]\n{CONFIG}");
    let lacks_the_hook = || {
        assert_eq!(
            assert_not_ready("HookFailed")["message"],
            "hook disk has not succeeded in this boot"
        )
    };

    with_config("apply", &config)
        .exits(0)
        .says("warning: hook disk has not succeeded");
    lacks_the_hook();
    assert_eq!(
        with_config("gate --json", &config).exits(1).json()["hooks"][1]["result"],
        "skipped"
    );
    prejoin("release").exits(0);
    with_config("apply", config.replace("test -e /run/lab/fixed", "true")).exits(0);
    wait_for_metric(r#"prejoin_link_hook_success{link="ens5",hook="flaky"} 1"#);
    lacks_the_hook();

    write("/run/lab/fixed", "");
    with_config("gate", &config).exits(0);
    assert_ready();
    with_config("gate", "mut: 1").exits(2);
    assert_ready();
    with_config("apply", config.replace("run: 'true'", "run: ':'")).exits(0);
    lacks_the_hook();
}

#[test]
fn only_a_hook_is_told_ready_while_the_gate_is_still_running_hooks() {
    enter_node();
    let ask = format!("env -u PREJOIN_HOOK '{BINARY}' status --json >/run/lab/status || true");
    with_config(
        "gate",
        format!("hooks: [{}]\n{CONFIG}", json!({"name": "ask", "run": ask})),
    )
    .exits(0);
    assert!(read("/run/lab/status").contains(r#""reason": "GateRunning""#));
}

#[test]
fn a_refusal_follows_an_interface_that_comes_back_with_another_index() {
    enter_node();
    sh(REFUSE_XDP);
    with_config("gate", CONFIG).exits(1);
    let index = link("ens5")["ifindex"].take();
    sh(&format!(
        "ip netns add away; ip link set ens5 netns away; ip link add name usurper index {index} type bridge"
    ));
    sh("ip -n away link set ens5 netns $$; ip link set ens5 up");
    assert_ne!(link("ens5")["ifindex"], index);
    assert_not_ready("XdpRefused");
}

#[test]
fn a_daemon_that_starts_while_the_lock_is_held_gives_the_same_answer() {
    enter_node();
    with_config("apply", CONFIG).exits(0);
    let lock = fs::File::open("/run/prejoin/lock").unwrap();
    lock.lock().unwrap();
    let _daemon = daemon::start();
    assert!(read(METRICS).contains("\nprejoin_ready 1\n"));
}
