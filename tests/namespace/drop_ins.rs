//! The shell in the drop-ins on nodeadm-run and kubelet, which decides whether a node joins. It is taken from the files
//! that `install` writes, and `systemctl` is a stand-in that runs the gate. The VM tests have it under systemd.

use std::fs;

use crate::gate::enter_node;
use crate::lab::*;

const OF_NODEADM_RUN: &str = "/etc/systemd/system/nodeadm-run.service.d/prejoin.conf";
const OF_KUBELET: &str = "/etc/systemd/system/kubelet.service.d/zz-prejoin.conf";
const TAINTED: &str = "--v=2 --register-with-taints=readiness.k8s.io/prejoin=failed:NoSchedule";

const SYSTEMCTL: &str = r#"case "$*" in
    "start prejoin.service") if /usr/local/bin/prejoin gate >/dev/null; then unit=active; else unit=failed; fi
        echo $unit >/run/lab/unit ;;
    "--quiet is-"*" prejoin.service") grep -qsx "${2#is-}" /run/lab/unit ;;
    *) exit 64 ;;
esac"#;

const HELD: &str = "the join is held";
const NO_VERDICT: &str = "the gate left no verdict";

fn enter_installed() {
    enter_node();
    stand_in_for("systemctl", SYSTEMCTL);
    prejoin("install").exits(0);
}

/// As systemd hands it to the shell.
fn script_of(drop_in: &str) -> String {
    let text = read(drop_in).replace("\\\n", " ");
    let quoted = text
        .lines()
        .find_map(|line| line.strip_prefix("ExecStartPre=/bin/sh -c '"))
        .unwrap();
    let script = quoted.strip_suffix('\'').unwrap();
    assert!(
        !script.replace("$$", "").contains(['$', '%', '\'', '\\']),
        "systemd would change {script}"
    );
    script.replace("$$", "$")
}

/// Starts from a boot in which only these files of `/run/prejoin` exist. One named `verdict=WORD` has that word.
fn boot_with(files: &str) {
    sh("rm -rf /run/prejoin /run/lab/unit; mkdir /run/prejoin; : >/run/lab/console");
    for file in files.split_whitespace() {
        let (name, word) = file.split_once('=').unwrap_or((file, ""));
        write(&format!("/run/prejoin/{name}"), format!("{word}\n"));
    }
}

fn passes(drop_in: &str, variable: &str, value: &str) -> bool {
    let code = run(
        command("/bin/sh")
            .args(["-c", &script_of(drop_in)])
            .env(variable, value),
        b"",
    )
    .code;
    assert!(matches!(code, Some(0 | 1)), "{code:?}");
    code == Some(0)
}

#[track_caller]
fn assert_console_says(words: &str, case: &str) {
    let console = read("/run/lab/console");
    assert!(
        console.contains(words) && console.is_empty() == words.is_empty(),
        "{case}: {console}"
    );
}

#[test]
fn nodeadm_runs_drop_in_goes_by_the_verdict_a_release_the_policy_and_the_binary() {
    enter_installed();
    let (missing, works, fails) = (None, Some("exit 0"), Some("exit 1"));
    let passing_gate = Some("echo join >/run/prejoin/verdict");
    let blocking_gate = Some("echo block >/run/prejoin/verdict; exit 1");
    let crashes = Some("kill -SEGV $$");
    for (files, policy, binary, joins, said, verdict) in [
        ("", "block", passing_gate, true, "", "join"),
        ("", "join", blocking_gate, false, HELD, "block"),
        ("", "join", missing, true, NO_VERDICT, ""),
        ("", "join", crashes, true, NO_VERDICT, ""),
        ("", "block", missing, false, HELD, ""),
        ("", "block", crashes, false, HELD, ""),
        ("", "taint", missing, false, HELD, ""),
        ("", "taint", works, false, HELD, ""),
        ("released", "block", blocking_gate, true, "", ""),
        (
            "verdict=join",
            "block",
            missing,
            true,
            "the gate failed, and the node joins",
            "join",
        ),
        ("verdict=block", "join", passing_gate, false, HELD, "block"),
        (
            "verdict=block released",
            "block",
            missing,
            true,
            "",
            "block",
        ),
        (
            "verdict=taint",
            "join",
            works,
            true,
            "joins with a taint",
            "taint",
        ),
        (
            "verdict=taint",
            "join",
            fails,
            false,
            "the taint cannot be set",
            "block",
        ),
        ("verdict=taint", "join", missing, false, HELD, "block"),
        (
            "verdict=taint released",
            "taint",
            missing,
            true,
            "",
            "taint",
        ),
    ] {
        let case = format!("{files:?}, {policy}, {binary:?}");
        boot_with(files);
        sh("rm -f /usr/local/bin/prejoin");
        if let Some(script) = binary {
            stand_in_for("binary", script);
            sh("ln -s /run/lab/bin/binary /usr/local/bin/prejoin");
        }
        assert_eq!(
            passes(OF_NODEADM_RUN, "PREJOIN_ON_FAILURE", policy),
            joins,
            "{case}"
        );
        assert_console_says(said, &case);
        assert_eq!(
            fs::read_to_string("/run/prejoin/verdict")
                .unwrap_or_default()
                .trim(),
            verdict,
            "{case}"
        );
    }
}

#[test]
fn kubelets_drop_in_holds_only_a_first_start_that_lacks_its_taint() {
    enter_installed();
    for (files, arguments, starts) in [
        ("", "", true),
        ("verdict=join", "", true),
        ("verdict=block", "", true),
        ("verdict=taint", TAINTED, true),
        ("verdict=taint", "--v=2", false),
        (
            "verdict=taint",
            &format!("{TAINTED} --register-with-taints=other:NoSchedule"),
            false,
        ),
        ("verdict=taint released", "", true),
        ("verdict=taint serving", "", true),
    ] {
        let case = format!("{files:?}, {arguments:?}");
        boot_with(files);
        assert_eq!(
            passes(OF_KUBELET, "NODEADM_KUBELET_ARGS", arguments),
            starts,
            "{case}"
        );
        assert_console_says(if starts { "" } else { HELD }, &case);
        assert_eq!(
            fs::exists("/run/prejoin/taint-missing").unwrap(),
            !starts,
            "{case}"
        );
    }
}

#[test]
fn with_the_real_gate_an_invalid_config_follows_the_policy_that_was_installed() {
    enter_installed();
    write(
        "/etc/prejoin/config.yaml",
        "interfaces: [{match: {driver: ena}, mut: 3498}]",
    );
    for (policy, joins) in [("join", true), ("block", false)] {
        prejoin(&format!("install --on-failure {policy}")).exits(0);
        boot_with("");
        assert_eq!(passes(OF_NODEADM_RUN, "PREJOIN_ON_FAILURE", policy), joins);
        assert_console_says("prejoin: error: unknown key `mut`", policy);
    }
}

#[test]
fn both_scripts_pass_shellcheck() {
    enter_installed();
    for drop_in in [OF_NODEADM_RUN, OF_KUBELET] {
        run(
            command("shellcheck").args(["--shell=sh", "--severity=warning", "-"]),
            script_of(drop_in).as_bytes(),
        )
        .exits(0);
    }
}
