//! A fix fits the error that was seen.

use serde_json::json;

use crate::gate::enter_node;
use crate::lab::*;

/// The fix of the first finding that has `words` in its message, in lower case.
#[track_caller]
fn fix_for(run: &Run, words: &str) -> String {
    let report = run.json();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["message"].as_str().unwrap().contains(words));
    finding.unwrap_or_else(|| panic!("no {words:?} in {report}"))["fix"]
        .as_str()
        .unwrap()
        .to_lowercase()
}

#[test]
fn a_program_that_is_not_executable_is_not_taken_for_a_missing_one() {
    enter_node();
    write("/run/lab/plain", "#!/bin/sh");
    let hooks = json!([{"name": "plain", "command": ["/run/lab/plain"]}, {"name": "absent", "command": ["/run/lab/no"]}]);
    let run = with_config("gate --json", format!("hooks: {hooks}")).exits(1);
    let fix = fix_for(&run, "hook plain");
    assert!(
        fix != fix_for(&run, "hook absent") && !fix.contains("is on this image"),
        "{fix}"
    );
}

#[test]
fn a_full_file_system_is_told_to_free_space() {
    enter_node();
    sh("mkdir /run/prejoin; mount -t tmpfs -o size=1m tmpfs /run/prejoin");
    let fill = [
        "sh",
        "-c",
        "head -c 2M /dev/zero > /run/prejoin/filler || true",
    ];
    let hooks = json!([{"name": "fill", "command": fill}, {"name": "script", "run": "true"}]);
    let gate = with_config("gate --json", format!("hooks: {hooks}"));
    sh(fill[2]);
    for run in [gate, with_config("apply --json", CONFIG).exits(1)] {
        let fix = fix_for(&run, "No space left");
        assert!(fix.contains("free"), "{fix}");
    }
}

#[test]
fn a_damaged_file_that_outlives_a_boot_is_not_told_to_reboot() {
    enter_node();
    write("/var/lib/prejoin/once.json", "{\"vers");
    let fix = fix_for(
        &with_config(
            "gate --json",
            "hooks: [{name: format, once: true, run: 'true'}]",
        ),
        "once.json",
    );
    assert!(!fix.contains("reboot"), "{fix}");
}

#[test]
fn root_is_never_told_to_use_sudo() {
    enter();
    // Stand-ins for a security module that denies a file, a netlink request and BPF.
    for denial in [
        "/^rename:error=EACCES",
        "sendto:error=EPERM",
        "bpf:error=EPERM",
    ] {
        let run = under(
            &format!("strace -f -o /dev/null -e inject={denial}"),
            "apply -c -",
            CONFIG,
        );
        let stderr = run.exits(1).says("fix: ").stderr;
        assert!(!stderr.contains("sudo"), "{stderr}");
    }
}
