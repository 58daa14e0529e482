//! The verdict follows the latest evidence, and is `unknown` while that is too little either way.

use super::Verdict::{Failed, Healthy, Unknown};
use super::examples::{
    IDLE, KUBELET_EXIT, KUBELET_START, KUBELET_STOP, LOST_READY, NO_CNI, NO_CNI_IMAGE, NO_PULL,
    NO_SANDBOX, NO_STATUS,
};
use super::*;

const NOT_FOUND: &str =
    r#"kubelet: "Eviction manager" err="failed to get node info: node \"a\" not found""#;
const NO_LEASE: &str =
    r#"kubelet: "Failed to update lease" err="dial tcp 192.0.2.1:443: i/o timeout""#;

fn assert_outcomes(rows: &[(&[&str], Verdict, &str)]) {
    for (lines, verdict, rule) in rows {
        assert_eq!(outcome(&journal(lines)), (*verdict, *rule), "{lines:#?}");
    }
}

#[test]
fn a_node_that_kubelet_no_longer_finds_is_not_healthy() {
    assert_outcomes(&[
        (
            &[REGISTERED, NOT_FOUND, NOT_FOUND, NOT_FOUND],
            Failed,
            "node-not-found",
        ),
        (&[REGISTERED, NOT_FOUND], Unknown, "node-not-found"),
        (
            &[REGISTERED, KUBELET_START, NOT_FOUND, NOT_FOUND, NOT_FOUND],
            Unknown,
            "node-not-found",
        ),
        (
            &[NOT_FOUND, NOT_FOUND, NOT_FOUND, REGISTERED],
            Healthy,
            "node-not-found",
        ),
        (
            &[REGISTERED, NOT_FOUND, IDLE, IDLE, IDLE],
            Healthy,
            "node-not-found",
        ),
        (&[REGISTERED, NO_STATUS], Unknown, "node-status-failed"),
        (&[REGISTERED, NO_STATUS, IDLE, IDLE, IDLE], Healthy, ""),
    ]);
}

#[test]
fn the_cni_is_missing_for_as_long_as_kubelet_says_so() {
    assert_outcomes(&[
        (&[REGISTERED, NO_CNI], Unknown, "cni-not-ready"),
        (&[KUBELET_START, IDLE, NO_CNI], Failed, "cni-not-ready"),
        (
            &[REGISTERED, NO_CNI, NO_CNI, NO_CNI, IDLE, IDLE, IDLE],
            Healthy,
            "cni-not-ready",
        ),
        // It had been Ready, with no line to say so.
        (
            &[REGISTERED, IDLE, IDLE, LOST_READY, NO_CNI],
            Unknown,
            "node-lost-ready",
        ),
    ]);
    let mut boot = scan("a", journal(&[REGISTERED, NO_CNI, NO_CNI, NO_CNI]));
    boot.merge(scan("b", journal(&[IDLE; 20])));
    assert_eq!(judge::judge(&boot).verdict, Unknown);
}

#[test]
fn a_node_that_was_ready_once_is_not_shown_as_ready() {
    let event = r#"kubelet: "Recording event message for node" node="a" event="NodeNotReady""#;
    assert_outcomes(&[
        (&[READY, KUBELET_STOP], Unknown, "kubelet-stopped"),
        (&[READY, KUBELET_EXIT, KUBELET_STOP], Failed, "kubelet-down"),
        (&[READY, KUBELET_STOP, KUBELET_START], Healthy, ""),
        (
            &[
                READY,
                "systemd: Stopped chronyd.service - NTP client/server.",
            ],
            Healthy,
            "",
        ),
        (&[READY, event], Unknown, "node-lost-ready"),
        (&[READY, event, READY], Healthy, ""),
    ]);
    for last in [KUBELET_STOP, event] {
        assert_eq!(
            explain(journal(&[READY, last])).chain.last().unwrap().state,
            State::NotSeen
        );
    }
}

#[test]
fn one_passing_error_is_neither_a_failure_nor_the_first_cause() {
    assert_outcomes(&[
        (&[NO_LEASE], Unknown, ""),
        (&[NO_LEASE, NO_LEASE, NO_LEASE], Failed, "api-unreachable"),
        (&[NO_SANDBOX, NO_CNI], Unknown, "sandbox-failed"),
        (&[REGISTERED, NO_PULL], Unknown, "sandbox-image"),
    ]);
    for blip in [NO_SANDBOX, NO_PULL, NO_CNI_IMAGE] {
        assert_outcomes(&[(
            &[REGISTERED, blip, blip, NO_CNI, NO_CNI, NO_CNI],
            Failed,
            "cni-not-ready",
        )]);
    }
}

#[test]
fn no_time_is_claimed_where_none_is_known() {
    let findings = diagnoses(explain(journal(&[
        CONFIG_DONE,
        "cloud-init: Cloud-init v. 22 running 'modules:final'",
    ])));
    assert!(
        findings[0]
            .finding
            .message
            .contains("have started and not ended"),
        "{findings:#?}"
    );
}
