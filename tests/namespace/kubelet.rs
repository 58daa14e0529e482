//! What kubelet's drop-in adds to its arguments, and the pods' MTU. The VM tests have the real kubelet.

use std::fs;

use crate::cluster::ENVIRONMENT;
use crate::gate::{enter_node, verdict};
use crate::lab::*;

const ADDITIONS: &str = "/run/prejoin/kubelet.env";
const TAINT: &str = "readiness.k8s.io/prejoin=failed:NoSchedule";
const FAILING: &str =
    "hooks: [{name: fails, run: exit 1}, {name: later, command: [touch, /run/lab/ran]}]";

/// The words that kubelet gets, as a shell reads the file.
fn arguments_after(given: &str) -> Vec<String> {
    write(ENVIRONMENT, format!("NODEADM_KUBELET_ARGS={given}"));
    prejoin("kubelet-flags").exits(0);
    let words = sh(&format!(
        ". {ADDITIONS}; printf %s \"$NODEADM_KUBELET_ARGS\" | xargs -n1 printf '%s\\n'"
    ));
    words.lines().map(str::to_owned).collect()
}

#[test]
fn with_neither_key_or_after_a_passed_gate_kubelets_arguments_are_left_alone() {
    enter_node();
    for (config, code) in [
        (format!("{FAILING}\n{CONFIG}"), 1),
        (format!("onFailure: taint\n{CONFIG}"), 0),
    ] {
        write(ADDITIONS, "left from an earlier start");
        with_config("gate", config).exits(code);
        assert_eq!(prejoin("kubelet-flags").exits(0).stdout, "");
        assert!(!fs::exists(ADDITIONS).unwrap());
    }
}

#[test]
fn under_taint_a_failed_gate_keeps_what_works_and_adds_its_taint_to_those_in_force() {
    enter_node();
    with_config(
        "gate",
        format!("onFailure: taint\npublish: false\n{FAILING}\n{CONFIG}"),
    )
    .exits(1)
    .says(TAINT);
    assert_eq!(
        (
            verdict(),
            state("ens5"),
            fs::exists("/run/lab/ran").unwrap()
        ),
        ("taint".into(), TUNED, true)
    );
    assert_eq!(prejoin("status --json").exits(1).json()["held"], false);

    let taints =
        |key| format!(r#"{{"registerWithTaints": [{{"key": "{key}", "effect": "NoExecute"}}]}}"#);
    write("/run/lab/config.json", taints("main"));
    for (name, key) in [
        ("10.conf", "early"),
        ("a/20.conf", "nested"),
        ("z.conf.bak", "ignored"),
    ] {
        write(&format!("/run/lab/config.json.d/{name}"), taints(key));
    }
    let files = "--config=/run/lab/config.json --config-dir /run/lab/config.json.d";
    assert_eq!(
        arguments_after(files).last().unwrap(),
        &format!("--register-with-taints=nested:NoExecute,{TAINT}")
    );
    assert_eq!(
        arguments_after("--x='$(reboot) `a` b' --register-with-taints=a=b:NoSchedule"),
        [
            "--x=$(reboot) `a` b",
            "--register-with-taints=a=b:NoSchedule",
            &format!("--register-with-taints=a=b:NoSchedule,{TAINT}")
        ]
    );

    write(
        ENVIRONMENT,
        "NODEADM_KUBELET_ARGS=--config=/run/lab/missing.json",
    );
    prejoin("kubelet-flags")
        .exits(1)
        .says("cannot be set: there is no /run/lab/missing.json");
    assert!(!fs::exists(ADDITIONS).unwrap() && read("/run/lab/console").contains("cannot be set"));

    write("/run/prejoin/serving", "");
    assert_eq!(arguments_after("--v=2").len(), 2);
    with_config("apply", format!("publish: false\n{CONFIG}")).exits(0);
    assert_eq!(prejoin("kubelet-flags").exits(0).stdout, "");
}

#[test]
fn an_invalid_config_still_gets_its_taint_and_its_labels() {
    enter_node();
    with_config("gate", "onFailure: taint\npublish: true\ninterfaces: [{{").exits(2);
    let labels = "--node-labels=prejoin/ready=false,prejoin/xdp=none,prejoin/config=none,prejoin/program=none";
    assert_eq!(
        arguments_after("--v=2"),
        ["--v=2", labels, &format!("--register-with-taints={TAINT}")]
    );
}

#[test]
fn neither_the_gate_nor_apply_nor_status_has_a_standing_note_on_the_cni() {
    enter_node();
    for command in ["gate", "apply"] {
        let run = with_config(command, CONFIG).exits(0);
        assert!(!(run.stdout + &run.stderr).contains("CNI"));
    }
    add_pod("eni1", 3498);
    assert_eq!(prejoin("status").exits(0).stderr, "");
}
