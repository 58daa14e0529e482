//! Input that is small, and would grow without end.

use super::*;

#[test]
fn aliases_and_gzip_share_one_limit_in_a_file() {
    let aliases = format!(
        "kind: ClusterConfig\na: &a {}\nb: [{}]\n",
        "x".repeat(2000),
        "*a, ".repeat(200)
    );
    let packed = format!(
        "UserData: {}\n",
        base64(gzip(format!("#!/bin/python\n#{}", "x".repeat(1_000_000))))
    );
    for document in [aliases.clone(), aliases + "[\n", packed] {
        let grows = |text: &str| {
            lint(text)
                .iter()
                .any(|found| found.finding.message.contains("grows too much"))
        };
        assert!(!grows(&document) && grows(&format!("{document}---\n").repeat(20)));
    }
}

#[test]
fn variables_are_expanded_only_so_far() {
    let after = |uses| {
        script(&format!(
            "a={} b=nodeadm\n: {}\n$b init",
            "x".repeat(256),
            "$a".repeat(uses)
        ))
    };
    assert_eq!(alarms(&lint(after(4))), ["nodeadm-init"]);
    assert!(lint(after(7000)).is_empty());
}

#[test]
fn warnings_past_the_limit_do_not_crowd_out_an_error() {
    let flag =
        |flag: &str| karpenter("al2023", &fixes::kubelet(&format!("flags: [{flag}]"))) + "---\n";
    let findings = lint(flag("--pod-infra-container-image=a").repeat(120) + &flag("--max-pod=9"));
    assert_eq!(
        (findings.len(), findings[0].finding.severity),
        (101, Severity::Error)
    );
    assert!(findings.iter().all(|found| found.rule == "kubelet-flag"));
}
