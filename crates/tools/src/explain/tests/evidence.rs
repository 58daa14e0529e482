//! `explain` claims no more than the logs show.

use super::Verdict::{Failed, Healthy, Unknown};
use super::examples::{IDLE, IPAMD_NO_API, KUBELET_EXIT, KUBELET_START, NEW_FAULT, NO_CNI, OOM};
use super::*;

const AL2: &str = "cloud-init: Cloud-init v. 19.3-46.amzn2.0.4 running 'init'";
const AL2023: &str = "cloud-init: Cloud-init v. 22.2.2 running 'init'";
const NODE_CONFIG: &str =
    "cloud-init: Unhandled unknown content-type (application/node.eks.aws) userdata: '---...'";

fn fatal(error: &str) -> String {
    format!(r#"nodeadm: fatal cli/main.go:35 Command failed {{"error": "{error}"}}"#)
}

fn first(lines: &[&str]) -> Diagnosis {
    diagnoses(explain(journal(lines))).remove(0)
}

fn ipamd(level: &str, message: &str) -> String {
    format!(
        r#"{{"level":"{level}","ts":"2026-03-03T09:01:08.000Z","caller":"ipamd/ipamd.go:1","msg":"{message}"}}"#
    )
}

#[test]
fn only_the_stage_that_the_logs_show_is_called_failed() {
    let dropped =
        "systemd: a.target: Job nodeadm-run.service/start deleted to break ordering cycle";
    let run_failed = "systemd: Failed to start nodeadm-run.service - EKS Nodeadm Run.";
    for (log, stage) in [
        (case("nodeadm-run-journal-only"), Some(Stage::Run)),
        (
            journal(&[&fatal("exit status 1"), run_failed]),
            Some(Stage::Run),
        ),
        (
            journal(&[&fatal("failed to parse config file a.yaml: yaml: line 2")]),
            Some(Stage::Run),
        ),
        (journal(&[dropped]), Some(Stage::Run)),
        (journal(&[&fatal("Name is missing")]), Some(Stage::Config)),
        (journal(&[&fatal("exit status 1")]), None),
    ] {
        let explanation = explain(&log);
        let failed = explanation
            .chain
            .iter()
            .filter(|step| step.state == State::Failed);
        assert_eq!(
            failed.map(|step| step.stage).collect::<Vec<_>>(),
            Vec::from_iter(stage),
            "{log}"
        );
        assert_eq!(
            (explanation.verdict, explanation.stopped_at),
            (Failed, stage)
        );
    }
}

#[test]
fn a_denial_is_fixed_in_the_policy_that_it_names() {
    for (reason, place) in [
        ("with an explicit deny in a service control policy", "SCP"),
        (
            "because no permissions boundary allows the action",
            "permissions boundary",
        ),
        (
            "because no VPC endpoint policy allows the action",
            "endpoint policy",
        ),
        (
            "with an explicit deny in an identity-based policy",
            "explicit deny",
        ),
        (
            "because no identity-based policy allows the action",
            "AmazonEKS",
        ),
    ] {
        let error = format!("api error UnauthorizedOperation: You are not authorized {reason}");
        for line in [
            fatal(&error),
            ipamd("error", &format!("Initialization failure: {error}")),
        ] {
            let fix = first(&[&line]).finding.fix;
            assert!(fix.contains(place), "{fix}");
            assert_eq!(fix.contains("AmazonEKS"), place == "AmazonEKS", "{fix}");
        }
    }
    let found = diagnoses(explain(case("ec2-denied-outside-the-role"))).remove(0);
    assert!(found.finding.fix.contains("SCP"));
    assert!(found.evidence.iter().all(|line| !line.text.contains('…')));
}

#[test]
fn a_bad_file_in_nodeadm_d_is_not_fixed_in_the_user_data() {
    for error in [
        "failed to parse config file 10-a.yaml: failed to decode",
        "failed to merge node configs",
    ] {
        let fix = first(&[CONFIG_DONE, &fatal(error)]).finding.fix;
        assert!(
            fix.contains("/etc/eks/nodeadm.d") && !fix.contains("user data"),
            "{fix}"
        );
    }
}

#[test]
fn the_image_decides_whether_a_nodeconfig_is_lost() {
    let bare = "cloud-init: Unhandled non-multipart (text/x-not-multipart) userdata: '---...'";
    let kernel = "kernel: Linux version 5.10.230-223.885.amzn2.x86_64 (a@b)";
    let package = "cloud-init: Installing jq-1.5-1.amzn2.0.2.x86_64";
    let bootstrap = "cloud-init: [eks-bootstrap] INFO: starting...";
    let rows: &[(&[&str], _, _)] = &[
        (&[AL2023, NODE_CONFIG], Severity::Note, Role::Harmless),
        (&[NODE_CONFIG], Severity::Note, Role::Cause),
        (&[package, NODE_CONFIG], Severity::Note, Role::Cause),
        (&[AL2, bare], Severity::Error, Role::Cause),
        (&[kernel, NODE_CONFIG], Severity::Error, Role::Cause),
        (
            &[AL2, NODE_CONFIG, bootstrap],
            Severity::Warning,
            Role::Cause,
        ),
        (
            &[AL2, NODE_CONFIG, REGISTERED],
            Severity::Warning,
            Role::Cause,
        ),
    ];
    for (lines, severity, role) in rows {
        let found = explain(journal(lines)).findings.remove(0);
        assert_eq!(
            (found.diagnosis.finding.severity, found.role),
            (*severity, *role),
            "{lines:?}"
        );
    }
}

#[test]
fn node_not_found_is_harmless_only_once_the_node_has_registered() {
    let line = r#"kubelet: "Error getting node" err="node \"a\" not found""#;
    assert_eq!(explain(journal(&[line])).findings[0].role, Role::Cause);
    assert_eq!(
        explain(journal(&[line, REGISTERED])).findings[0].role,
        Role::Harmless
    );
}

#[test]
fn a_lack_of_memory_explains_only_a_failure_that_has_no_other_cause() {
    let bad_flag =
        r#"kubelet: "command failed" err="failed to parse kubelet flag: unknown flag: --a""#;
    let long_ago = [
        &[READY, OOM][..],
        &["kubelet: SyncLoop"; 12],
        &[KUBELET_EXIT],
    ]
    .concat();
    for (lines, wanted) in [
        (&[READY, OOM, KUBELET_EXIT][..], (Failed, "out-of-memory")),
        (&[READY, OOM, IDLE], (Healthy, "out-of-memory")),
        (&[OOM, bad_flag, KUBELET_EXIT], (Failed, "kubelet-flag")),
        (&long_ago, (Failed, "kubelet-down")),
    ] {
        assert_eq!(outcome(&journal(lines)), wanted, "{lines:?}");
    }
}

#[test]
fn an_unknown_error_is_shown_if_it_is_of_the_stage_where_the_boot_stopped() {
    let cloud_init = "cloud-init: util.py[WARNING]: an earlier fault";
    let routine = "kubelet: E0303 a.go:1] Image garbage collection failed once";
    let cni = ipamd("error", "a new fault");
    let rows: &[(&[&str], &str)] = &[
        (
            &[cloud_init, routine, NEW_FAULT, KUBELET_EXIT],
            "unit-failed",
        ),
        (&[cloud_init, NEW_FAULT], "unknown-error"),
        (
            &["cloud-init: stages.py[ERROR]: a new fault"],
            "unknown-error",
        ),
        (
            &["nodeadm: error init/init.go:1 a new fault"],
            "unknown-error",
        ),
        (&[&cni], "unknown-error"),
        (&[REGISTERED, NO_CNI, &cni, NO_CNI, NO_CNI], "cni-not-ready"),
    ];
    for (lines, rule) in rows {
        let found = first(lines);
        let message = &found.finding.message;
        assert_eq!(found.rule, *rule);
        assert!(
            message.contains("does not know") && message.ends_with("a new fault"),
            "{message}"
        );
        assert!(found.evidence.last().unwrap().text.contains("a new fault"));
    }
    assert_eq!(
        outcome(&journal(&[cloud_init, KUBELET_START])),
        (Unknown, "")
    );
    assert_eq!(
        outcome(&journal(&[REGISTERED, NO_CNI, NEW_FAULT]).replace("09:02:00", "09:01:01")),
        (Unknown, "cni-not-ready")
    );
    assert_eq!(outcome(&journal(&[IPAMD_NO_API, READY])), (Healthy, ""));
}

#[test]
fn an_unknown_error_shows_no_secret_and_nothing_that_a_hook_or_a_script_prints() {
    let hook =
        r#"{"SYSLOG_IDENTIFIER":"a","PRIORITY":"7","MESSAGE":"[eks-bootstrap] ERROR: hunter2"}"#;
    for log in [
        journal(&[
            "a-hook: E0303 a.go:1] hunter2",
            "a-hook: util.py[WARNING]: hunter2",
            KUBELET_EXIT,
        ]),
        journal(&["a-hook: util.py[WARNING]: hunter2"]),
        journal(&[
            "cloud-init: error: hunter2",
            "cloud-init: /var/lib/cloud/a: line 3: `login hunter2'",
        ]),
        journal(&[
            "kubelet: E0303 a.go:1] proxy http://me:hunter2@proxy",
            KUBELET_EXIT,
        ]),
        "Cloud-init v. 22.2.2 running 'init-local'\nE0303 a.go:1] hunter2\n".to_owned(),
        hook.to_owned(),
    ] {
        let report = serde_json::to_string(&explain(&log)).unwrap();
        assert!(!report.contains("hunter2"), "{report}");
    }
}
