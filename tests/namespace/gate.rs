//! The gate where there is no systemd. The VM tests have it in a real boot.

use std::fs;

use nix::sys::signal::Signal;

use crate::lab::*;

const ENVIRONMENT: &str = "/etc/eks/kubelet/environment";

/// A node on which nodeadm-config has done its work.
pub fn enter_node() {
    enter();
    write(ENVIRONMENT, "");
}

pub fn verdict() -> String {
    read("/run/prejoin/verdict").trim().to_owned()
}

#[test]
fn with_no_config_the_policy_that_was_installed_holds_and_the_console_says_why() {
    enter_node();
    prejoin("gate").exits(0).says("warning: there is no config");
    assert_eq!(verdict(), "join");
    assert!(read("/run/lab/console").contains("warning: there is no config"));

    for policy in ["taint", "block"] {
        prejoin(&format!("install --on-failure {policy}")).exits(0);
        prejoin("gate").exits(1);
        assert_eq!(verdict(), policy);
        assert!(
            read("/run/lab/console").contains(&format!("installed with --on-failure {policy}"))
        );
        prejoin("status").exits(1).says("GateFailed");
    }

    write("/etc/prejoin/config.yaml", "interfaces: []");
    prejoin("gate").exits(0);
    assert_eq!(verdict(), "join");
    prejoin("status")
        .exits(0)
        .says("no rule governs any interface");
}

#[test]
fn status_fails_after_a_gate_that_tuned_nothing_until_a_config_is_in_force() {
    enter_node();
    with_config("gate", "interfaces: [{match: {name: ens5}, mut: 3498}]").exits(2);
    assert_eq!(
        prejoin("status --json")
            .exits(1)
            .says("there is no active config")
            .json()["inSync"],
        false
    );
    with_config("apply", CONFIG).exits(0);
    prejoin("status").exits(0).says("In sync.");

    with_config(
        "gate",
        format!("hooks: [{{name: fails, run: exit 1}}]\n{CONFIG}"),
    )
    .exits(1);
    prejoin("revert").exits(0);
    prejoin("status").exits(0).says("there is no active config");
}

#[test]
fn block_is_all_or_nothing_and_join_keeps_what_read_back() {
    enter_node();
    sh("ip -n vpc link set far mtu 9001");
    let hook = "hooks: [{name: mark, command: [touch, /run/lab/ran]}]";
    for (policy, cards, hook_ran) in [("block", BOOTED, false), ("join", TUNED, true)] {
        with_config("gate", format!("onFailure: {policy}\n{hook}\n{CONFIG}")).exits(1);
        assert_eq!(
            (
                &*verdict(),
                state("ens5"),
                fs::exists("/run/lab/ran").unwrap()
            ),
            (policy, cards, hook_ran)
        );
    }
    let console = read("/run/lab/console");
    assert!(
        console.contains("prejoin: error: ens5 cannot run native XDP")
            && console.lines().all(|line| line.starts_with("prejoin: "))
    );
}

#[test]
fn an_invalid_config_follows_its_own_policy_and_else_the_installed_one() {
    enter_node();
    for (installed, config, expected) in [
        ("join", "onFailure: block\ninterfaces: [{{", "block"),
        ("block", "onFailure: join\nmut: 1", "join"),
        ("block", "mut: 1", "block"),
        ("join", "mut: 1", "join"),
    ] {
        prejoin(&format!("install --on-failure {installed}")).exits(0);
        with_config("gate", config).exits(2);
        assert_eq!(verdict(), expected, "{config}");
    }
}

#[test]
fn the_gate_waits_for_kubelets_environment_file_but_not_for_ever() {
    enter();
    with_config(
        "gate",
        format!("onFailure: block\ntimeout: 200ms\n{CONFIG}"),
    )
    .exits(1)
    .says(ENVIRONMENT);
    assert_eq!((verdict(), state("ens5")), ("block".into(), BOOTED));

    sh("rm /run/prejoin/verdict");
    write(
        "/etc/prejoin/config.yaml",
        format!("onFailure: block\n{CONFIG}"),
    );
    let mut gate = Background::start(prejoin_command("gate").stdout(std::process::Stdio::null()));
    wait_until("the gate has begun", || {
        fs::exists("/run/prejoin/verdict").unwrap()
    });
    write(ENVIRONMENT, "");
    assert!(gate.0.wait().unwrap().success());
    assert_eq!((verdict(), state("ens5")), ("join".into(), TUNED));
}

#[test]
fn a_gate_that_is_killed_has_left_its_policy_as_the_verdict() {
    enter();
    for policy in ["block", "join"] {
        write("/etc/prejoin/config.yaml", format!("onFailure: {policy}"));
        let gate = Background::start(&mut prejoin_command("gate"));
        wait_until("there is a verdict", || {
            fs::read_to_string("/run/prejoin/verdict").is_ok_and(|verdict| verdict.trim() == policy)
        });
        gate.signal(Signal::SIGKILL);
    }
    assert_eq!(verdict(), "join");
    prejoin("status").says("has not finished");
}

#[test]
fn on_a_serving_node_the_gate_asks_for_consent_and_holds_nothing() {
    enter_node();
    write("/run/prejoin/serving", "");
    for needs_consent in ["hooks: [{name: a, command: [touch, /run/lab/ran]}]", CONFIG] {
        with_config("gate", format!("onFailure: block\n{needs_consent}")).exits(3);
        assert_eq!(
            (
                state("ens5"),
                fs::exists("/run/lab/ran").unwrap(),
                verdict()
            ),
            (BOOTED, false, "join".into())
        );
    }
    prejoin("release").exits(0).says("Nothing is held");

    // As when the installer succeeds only after the join.
    write("/etc/prejoin/config.yaml", CONFIG);
    prejoin("gate").exits(3);
    assert_eq!(
        prejoin("status --json").exits(1).json()["reason"],
        "GateFailed"
    );
    let _daemon = crate::daemon::start();
    wait_until("the Node is to show that", || {
        fs::read_to_string("/run/prejoin/publish.json")
            .is_ok_and(|record| record.contains("GateFailed"))
    });
    assert_eq!(state("ens5"), BOOTED);
}

#[test]
fn a_block_that_is_misplaced_or_doubled_fails_under_its_own_policy() {
    enter_node();
    let annotation = "prejoin/config: |\n      onFailure: block\n";
    for body in [
        format!("metadata:\n  labels:\n    {annotation}"),
        format!("metadata:\n  annotations:\n    {annotation}spec:\n  prejoin: {{}}"),
    ] {
        write(
            "/var/lib/cloud/instance/user-data.txt",
            format!("kind: NodeConfig\n{body}"),
        );
        prejoin("gate").exits(2);
        assert_eq!(verdict(), "block");
    }
    write(
        "/var/lib/cloud/instance/user-data.txt",
        "#!/bin/sh\ncat <<END\nprejoin:\nEND",
    );
    prejoin("gate").exits(0);
    assert!(read("/run/lab/console").contains("prejoin: warning: there is no config"));
}

#[test]
fn under_join_a_hook_can_make_the_missing_environment_file() {
    enter();
    with_config(
        "gate",
        format!("timeout: 8s\nhooks: [{{name: a, command: [install, -D, /dev/null, {ENVIRONMENT}]}}]\n{CONFIG}"),
    )
    .exits(0);
    assert_eq!(state("ens5"), TUNED);
}
