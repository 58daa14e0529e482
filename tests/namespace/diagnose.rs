//! `lint` and `explain`: exit codes, output, and a node made of stand-ins for `systemctl` and `journalctl`.

use std::process::Stdio;
use std::time::Duration;

use crate::lab::{
    self, Background, prejoin, prejoin_command, sh, stand_in_for, wait_until, with_config, write,
};

const USER_DATA: &str = "tests/cases/userdata";
const LOGS: &str = "tests/cases/logs";

/// From here on the journal is `log`, the units in `failed` have failed, and no other has run.
fn stand_in(log: &str, failed: &str) {
    let systemctl = format!(
        "case ' {failed} ' in\n*\" $3 \"*) printf 'LoadState=loaded\\nActiveState=failed\\nResult=exit-code\\n' ;;\n\
         *) printf 'LoadState=loaded\\nActiveState=inactive\\nResult=success\\n' ;;\nesac"
    );
    write("/run/lab/journal", log);
    stand_in_for("journalctl", "cat /run/lab/journal");
    stand_in_for("systemctl", &systemctl);
    sh("mkdir -p /run/systemd/system; mount -t tmpfs tmpfs /var/log");
}

fn case(path: &str) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn lint_fails_on_an_error_and_under_strict_on_a_warning() {
    lab::enter_empty();
    let warned = format!("{USER_DATA}/script-no-shebang.txt");
    prejoin(&format!("lint {warned}"))
        .exits(0)
        .says("0 errors and 1 warning in 1 file");
    prejoin(&format!("lint --strict {warned}")).exits(1);
    prejoin(&format!("lint --strict --ignore script-shebang {warned}")).exits(0);
    prejoin(&format!(
        "lint --strict {USER_DATA}/nodeconfig-cidr-is-vpc.txt"
    ))
    .exits(0)
    .says("note[cidr-like-vpc]");
    prejoin(&format!("lint {warned} /none"))
        .exits(1)
        .says("error[unreadable]");
    prejoin(&format!("lint --ignore script-shebag {warned}"))
        .exits(2)
        .says("script-shebang");
}

#[test]
fn lint_keeps_in_memory_only_what_is_about_nodes_in_a_plan() {
    lab::enter_empty();
    // As a tree of JSON values, these 24 MiB would take 384.
    let numbers = "0,".repeat(1 << 20);
    let other = format!(r#"{{"address":"a.b","type":"a","change":{{"after":[{numbers}0]}}}}"#);
    let changes = vec![other; 12].join(",");
    let plan = format!(
        r#"{{"format_version":"1.2","terraform_version":"1.9.0","resource_changes":[{changes}]}}"#
    );
    write("/run/lab/plan.json", &plan);
    lab::under(
        "prlimit --as=268435456 --core=0",
        "lint /run/lab/plan.json",
        "",
    )
    .exits(0)
    .says("the plan has no launch template");
}

#[test]
fn lint_shows_the_line_and_needs_no_root() {
    lab::enter_empty();
    let user_data = case(&format!("{USER_DATA}/mime-header-truncated.txt"));
    let as_nobody = |arguments| lab::under("setpriv --reuid=65534", arguments, &user_data).exits(1);
    as_nobody("lint -").says(" --> standard input:1:1\n1 | ontent-Type: …\n  | ^^^^^^^^^^^\n");
    let first = as_nobody("lint --json -").json()["findings"][0].take();
    assert_eq!(
        (&first["rule"], &first["severity"], &first["line"]),
        (&"mime-header".into(), &"error".into(), &1.into())
    );
}

#[test]
fn explain_exits_0_only_for_a_healthy_node() {
    lab::enter_empty();
    for (file, verdict, code) in [
        (format!("{LOGS}/healthy-with-noise.log"), "healthy", 0),
        (format!("{LOGS}/config-exec-denied.log"), "failed", 1),
        ("/dev/null".to_owned(), "unknown", 1),
    ] {
        assert_eq!(
            prejoin(&format!("explain --json {file}"))
                .exits(code)
                .json()["verdict"],
            verdict
        );
        prejoin(&format!("explain {file}"))
            .exits(code)
            .says(&format!("{verdict}: "));
    }
    prejoin("explain")
        .exits(1)
        .says("systemd does not run this machine");
}

#[test]
fn no_control_character_of_a_log_reaches_the_terminal() {
    lab::enter_empty();
    write(
        "/run/lab/\x1b[2J",
        "nodeadm[1]: fatal Command failed \x07\u{9b}2J\u{202e}\x7f\n",
    );
    for arguments in [
        "explain /run/lab/\x1b[2J",
        "explain --json /run/lab/\x1b[2J",
    ] {
        let run = prejoin(arguments).says("nodeadm-failed");
        assert!(
            run.stdout
                .chars()
                .all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic()),
            "{:?}",
            run.stdout
        );
    }
}

#[test]
fn on_a_node_the_cause_is_followed_by_its_line_in_the_user_data() {
    lab::enter_empty();
    stand_in(
        &case(&format!("{LOGS}/config-name-missing-json.log")),
        "nodeadm-config.service",
    );
    write(
        "/var/lib/cloud/instance/user-data.txt",
        case(&format!("{USER_DATA}/nodeconfig-wrong-case.txt")),
    );
    let report = prejoin("explain --json").exits(1).json();
    assert_eq!(report["stoppedAt"], "nodeadm-config");
    assert_eq!(report["findings"][0]["rule"], "nodeadm-config-rejected");
    assert_eq!(
        (
            &report["findings"][1]["rule"],
            &report["findings"][1]["line"]
        ),
        (&"key-case".into(), &10.into())
    );
}

#[test]
fn on_a_node_a_units_state_counts_where_the_journal_is_silent() {
    lab::enter_empty();
    stand_in("", "kubelet.service");
    prejoin("explain")
        .exits(1)
        .says("error[unit-failed]: kubelet failed");
}

#[test]
fn on_a_node_cloud_inits_output_counts_only_if_it_is_of_this_boot() {
    lab::enter_empty();
    stand_in("", "");
    write(
        "/var/log/cloud-init-output.log",
        case(&format!("{LOGS}/bootstrap-kubectl-refused.log")),
    );
    prejoin("explain").exits(1).says("error[bootstrap-kubectl]");
    sh("touch -d 2001-01-01 /var/log/cloud-init-output.log");
    prejoin("explain").exits(1).says("unknown: ");
}

#[test]
fn on_a_node_ipamds_log_counts_only_if_it_is_of_this_boot() {
    const IPAMD_LOG: &str = "/var/log/aws-routed-eni/ipamd.log";
    lab::enter_empty();
    stand_in("", "");
    write(
        IPAMD_LOG,
        case(&format!("{LOGS}/ipamd-log-names-cause.log")),
    );
    prejoin("explain").exits(1).says("error[cni-ipamd-failed]");
    sh(&format!("touch -d 2001-01-01 {IPAMD_LOG}"));
    prejoin("explain").exits(1).says("unknown: ");
}

#[test]
fn on_a_held_node_the_gates_reason_is_given() {
    lab::enter_empty();
    write("/etc/eks/kubelet/environment", "");
    with_config(
        "gate",
        "{onFailure: block, hooks: [{name: licence, run: 'exit 7'}]}",
    )
    .exits(1);
    stand_in("", "prejoin.service");
    prejoin("explain")
        .exits(1)
        .says("error[prejoin-held]: prejoin holds the join: hook licence failed");
}

#[test]
fn after_release_explain_does_not_say_that_the_join_is_held() {
    lab::enter_empty();
    write("/etc/eks/kubelet/environment", "");
    with_config(
        "gate",
        "{onFailure: block, hooks: [{name: licence, run: 'exit 7'}]}",
    )
    .exits(1);
    prejoin("release").exits(0);
    // The journal still has what nodeadm-run's drop-in said before the release.
    stand_in(
        "Dec 25 11:34:37 node sh[900]: prejoin: the join is held\n",
        "prejoin.service",
    );
    for arguments in ["explain", "explain --json"] {
        let run = prejoin(arguments).says("hook licence failed");
        let text = run.stdout + &run.stderr;
        assert!(
            !text.contains("prejoin-held") && !text.contains("holds the join"),
            "{text}"
        );
    }
}

#[test]
fn the_gate_says_why_nodeadm_config_failed_and_quotes_no_user_data() {
    let error =
        r#"{"error": "failed to decode node config, Object 'Kind' is missing in 'hunter2'"}"#;
    lab::enter_empty();
    stand_in(
        &format!("nodeadm[1]: fatal cli/main.go:35 Command failed {error}\n"),
        "nodeadm-config.service",
    );
    let run = prejoin("gate")
        .exits(1)
        .says("error: nodeadm-config failed: nodeadm rejected its config: failed to decode");
    assert!(!run.stderr.contains("hunter2") && !run.stdout.contains("hunter2"));
}

#[test]
fn the_gate_outlives_an_explain_that_crashes_and_reports_what_it_knows_itself() {
    lab::enter_empty();
    stand_in("", "nodeadm-config.service");
    stand_in_for("journalctl", "kill -ABRT $PPID");
    with_config("gate", "onFailure: block")
        .exits(1)
        .says("`prejoin explain` failed (signal: 6");
    assert!(lab::read("/run/lab/console").contains("error: nodeadm-config failed (exit-code"));
    assert_eq!(prejoin("status --json").json()["gate"]["result"], "failed");
}

#[test]
fn the_daemon_tells_the_console_why_the_node_is_not_healthy() {
    lab::enter_empty();
    stand_in(
        &case(&format!("{LOGS}/kubelet-forbidden-label.log")),
        "kubelet.service",
    );
    write("/run/prejoin/verdict", "join\n");
    let console = || std::fs::read_to_string("/run/lab/console").unwrap();
    let mut lead = 1;
    // The gate's age sets the time. A daemon that starts past it stays silent, so a slow machine gets another try.
    wait_until("the console has the cause", || {
        sh(&format!(
            "touch -d '{} seconds ago' /run/prejoin/verdict",
            300 - lead
        ));
        let _daemon = Background::start(prejoin_command("daemon").stderr(Stdio::null()));
        lead *= 2;
        std::thread::sleep(Duration::from_secs(lead));
        console().contains("prejoin: error: the node is not healthy: kubelet refuses the label")
    });
    write("/run/lab/saved", console());
    prejoin("explain /run/lab/saved")
        .exits(1)
        .says("error[prejoin-diagnosis]")
        .says("= fix: use a prefix of your own");
}
