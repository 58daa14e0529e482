use serde_json::{Value, json};

use crate::gate::{enter_node, verdict};
use crate::lab::*;

fn gate(policy: &str, hooks: &Value) -> Run {
    with_config(
        "gate --json",
        format!("onFailure: {policy}\nhooks: {hooks}\n{CONFIG}"),
    )
}

fn results(run: &Run) -> Vec<String> {
    run.json()["hooks"]
        .as_array()
        .unwrap()
        .iter()
        .map(|hook| hook["result"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn hooks_run_in_order_after_tuning_and_are_told_of_the_links() {
    enter_node();
    sh("mount -o remount,noexec /run");
    let hooks = json!([
        {"name": "first", "run": "cp \"$PREJOIN_REPORT\" /run/lab/report; echo $PREJOIN_HOOK $PREJOIN_PRIMARY_INTERFACE > /run/lab/log"},
        {"name": "shebang", "run": "#!/usr/bin/env sh\nfalse\necho \"no -e $UNSET\" >> /run/lab/log"},
        {"name": "argv", "command": ["sh", "-c", "echo \"$1\" >> /run/lab/log; echo spoken >&2", "-", "$(id) 'a'"]},
    ]);
    gate("block", &hooks).exits(0).says("argv: spoken");
    assert_eq!(read("/run/lab/log"), "first ens5\nno -e \n$(id) 'a'\n");
    let link = serde_json::from_str::<Value>(&read("/run/lab/report")).unwrap()["links"][0].take();
    assert_eq!(
        (&link["name"], &link["primary"], &link["settings"]["mtu"]),
        (&json!("ens5"), &json!(true), &json!(3498))
    );
}

#[test]
fn a_failed_hook_keeps_its_output_off_the_console_and_never_undoes_tuning() {
    enter_node();
    let hooks = json!([{"name": "bad", "run": "seq 100; printf 'end\\033[2J'; false | true; echo no"}, {"name": "next", "run": "true"}]);
    for (policy, next) in [("block", "skipped"), ("join", "succeeded")] {
        let run = gate(policy, &hooks).exits(1);
        assert_eq!(
            (results(&run), &*verdict(), state("ens5")),
            (vec!["failed".into(), next.into()], policy, TUNED)
        );
        assert_eq!(
            run.json()["findings"][0]["output"]
                .as_array()
                .unwrap()
                .len(),
            10
        );
    }
    let logged = with_config("gate", format!("hooks: {hooks}"))
        .exits(1)
        .says("bad: end\\u{1b}[2J\n");
    assert_eq!(logged.stderr.matches("end\\u").count(), 1);
    assert!(read("/run/lab/console").contains("hook bad failed"));
    assert_eq!(
        sh(
            r"grep -rlF -e '| 100' -e '[2J' /run/lab/console $(find /run/prejoin -type f -perm -o+r) || true"
        ),
        ""
    );
}

#[test]
fn an_optional_hook_only_warns_and_retries_are_counted() {
    enter_node();
    let hooks = json!([
        {"name": "absent", "command": ["/no/such/program"], "required": false},
        {"name": "flaky", "run": "[ $PREJOIN_ATTEMPT = 2 ]", "retries": 3},
    ]);
    let run = gate("block", &hooks)
        .exits(0)
        .says("hook absent could not be started");
    assert_eq!(
        (results(&run), &run.json()["hooks"][1]["attempts"]),
        (vec!["failed".into(), "succeeded".into()], &json!(2))
    );
}

#[test]
fn a_hook_is_killed_whole_at_its_own_deadline_or_the_gates() {
    enter_node();
    let stubborn = "trap '' TERM; sleep 600 & echo $! > /run/lab/child; printf %9999s x; wait";
    gate(
        "block",
        &json!([{"name": "hang", "run": stubborn, "timeout": "2s"}]),
    )
    .exits(1)
    .says("the time allowed, 2s, ran out");
    wait_until("the hook's child is dead", || !is_alive("/run/lab/child"));

    with_config("gate", "timeout: 4s\nhooks: [{name: hang, command: [sleep, 600], retries: 9}, {name: next, run: a}]")
        .exits(1)
        .says("hook hang was killed, because the time allowed, 4s, ran out")
        .says("hook next was not run");
}

#[test]
fn the_children_of_a_hook_that_timed_out_get_time_to_clean_up() {
    enter_node();
    write(
        "/run/lab/child",
        "trap 'sleep 0.3; touch /run/lab/cleaned; exit' TERM; sleep 60 & wait",
    );
    gate(
        "block",
        &json!([{"name": "hang", "run": "sh /run/lab/child; true", "timeout": "2s"}]),
    )
    .exits(1);
    assert!(std::fs::exists("/run/lab/cleaned").unwrap());
}

#[test]
fn what_a_hook_leaves_running_does_not_hold_the_gate() {
    enter_node();
    gate(
        "block",
        &json!([{"name": "spawn", "run": "sleep 600 & echo $! > /run/lab/child"}]),
    )
    .exits(0);
    assert!(is_alive("/run/lab/child"));
    sh("kill $(cat /run/lab/child)");
}

#[test]
fn a_once_hook_runs_until_it_has_succeeded_on_this_instance() {
    enter_node();
    let hooks = json!([{"name": "setup", "run": "test -e /run/lab/ready", "once": true}]);
    write("/var/lib/cloud/data/instance-id", "i-1");
    assert_eq!(results(&gate("join", &hooks)), ["failed"]);
    write("/run/lab/ready", "");
    assert_eq!(results(&gate("join", &hooks)), ["succeeded"]);
    assert_eq!(results(&gate("join", &hooks)), ["already-done"]);
    write("/var/lib/cloud/data/instance-id", "i-2");
    assert_eq!(results(&gate("join", &hooks)), ["succeeded"]);
}

#[test]
fn neither_the_gate_nor_apply_runs_an_after_kubelet_hook() {
    enter_node();
    let config = "hooks: [{name: late, when: afterKubelet, run: 'echo secret >> /run/lab/log'}]";
    with_config("gate", config).exits(0);
    with_config("apply", config).exits(0);
    prejoin("gate --after-kubelet").exits(0);
    assert_eq!(read("/run/lab/log"), "secret\n");
    assert_eq!(
        sh("find /run/prejoin -type f -perm /044 -exec grep -l secret {} + || true"),
        ""
    );
}
