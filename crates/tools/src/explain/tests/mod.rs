mod bundles;
mod evidence;
mod examples;
mod formats;
mod pastes;
mod verdicts;

use super::boot::Boot;
use super::explanation::UNREADABLE;
use super::*;
use prejoin_core::finding::{Diagnosis, DiagnosticRule, Severity};
use prejoin_core::testing::cases::{assert_documented, cases, in_checkout};

const CONFIG_DONE: &str = "systemd: Finished nodeadm-config.service - EKS Nodeadm Config.";
const REGISTERED: &str =
    r#"kubelet: I0303 kubelet_node_status.go:78] "Successfully registered node" node="a""#;
const READY: &str = r#"kubelet: I0303 kubelet_node_status.go:500] "Fast updating node status as it just became ready""#;
const UNAUTHORIZED: &str =
    r#"kubelet: E0303 "Unable to register node with API server" err="Unauthorized" node="a""#;

fn scan(name: &str, log: impl AsRef<[u8]>) -> Boot {
    let mut reader = Log::new(name);
    reader.read(log.as_ref()).unwrap();
    reader.finish()
}

fn explain(log: impl AsRef<[u8]>) -> Explanation {
    judge::judge(&scan("f", log))
}

/// A journal of `speaker: message` lines, one minute apart.
fn journal(lines: &[&str]) -> String {
    let stamped = lines.iter().enumerate().map(|(minute, line)| {
        // ipamd's JSON is not in the journal.
        if line.starts_with('{') {
            return format!("{line}\n");
        }
        format!(
            "Mar 03 09:{minute:02}:00 ip-192-0-2-41 {}\n",
            line.replacen(": ", "[7]: ", 1)
        )
    });
    stamped.collect()
}

fn rules() -> Vec<&'static DiagnosticRule> {
    let causes = causes::ALL.iter().map(|cause| &cause.rule);
    causes
        .chain([
            &judge::SCRIPT_HUNG,
            &judge::UNIT_STUCK,
            &judge::UNIT_FAILED,
            &judge::UNKNOWN_ERROR,
            &judge::LINES_CUT,
        ])
        .collect()
}

fn roles(explanation: &Explanation) -> Vec<(&'static str, Role)> {
    explanation
        .findings
        .iter()
        .map(|found| (found.diagnosis.rule, found.role))
        .collect()
}

/// The verdict, and the rule of the first finding.
fn outcome(text: &str) -> (Verdict, &'static str) {
    let explanation = explain(text);
    (
        explanation.verdict,
        roles(&explanation).first().map_or("", |(rule, _)| rule),
    )
}

/// As a pager shows it on a screen of that width.
fn cut(log: &str, width: usize) -> String {
    let cut = |line: &str| {
        line.get(..width)
            .map_or_else(|| format!("{line}\n"), |start| format!("{start}>\n"))
    };
    log.lines().map(cut).collect()
}

fn diagnoses(explanation: Explanation) -> Vec<Diagnosis> {
    explanation
        .findings
        .into_iter()
        .map(|found| found.diagnosis)
        .collect()
}

fn case(name: &str) -> String {
    std::fs::read_to_string(in_checkout(format!("tests/cases/logs/{name}.log"))).unwrap()
}

#[test]
fn every_case_gives_its_result() {
    for case in cases("logs/") {
        let explanation = explain(&case.bytes);
        let verdict = match case.severity.as_str() {
            "error" => Verdict::Failed,
            "unknown" => Verdict::Unknown,
            _ => Verdict::Healthy,
        };
        assert_eq!(explanation.verdict, verdict, "{}", case.file);
        let findings = diagnoses(explanation);
        case.assert_is_met_by(&findings);
        assert!(
            findings
                .iter()
                .skip(1)
                .all(|found| found.finding.severity == Severity::Note),
            "{findings:#?}"
        );
    }
}

#[test]
fn the_manual_lists_every_rule() {
    assert_documented("docs/explain.md", rules().into_iter().chain([&UNREADABLE]));
}

#[test]
fn consequences_and_noise_are_marked_and_come_after_the_cause() {
    let explanation = explain(case("config-name-missing-json"));
    let wanted = [
        ("nodeadm-config-rejected", Role::Cause),
        ("dependency-failed", Role::Consequence),
        ("kubelet-environment", Role::Consequence),
        ("cloud-init-content-type", Role::Harmless),
    ];
    assert_eq!(roles(&explanation), wanted);
    assert_eq!(explanation.stopped_at, Some(Stage::Config));
    let states: Vec<_> = explanation
        .chain
        .iter()
        .take(5)
        .map(|step| step.state)
        .collect();
    assert_eq!(
        states,
        [
            State::Failed,
            State::Done,
            State::NotSeen,
            State::Skipped,
            State::Failed
        ]
    );
}

#[test]
fn without_evidence_the_verdict_is_unknown() {
    for log in [
        "",
        "hello\n",
        &journal(&[
            CONFIG_DONE,
            "systemd: Started kubelet.service - Kubernetes Kubelet.",
        ]),
    ] {
        let explanation = explain(log);
        assert_eq!(
            (explanation.verdict, roles(&explanation)),
            (Verdict::Unknown, vec![])
        );
    }
}

#[test]
fn only_the_last_boot_counts() {
    let (failed, healthy) = (case("config-exec-denied"), case("healthy-with-noise"));
    for mark in [
        "-- Boot 5f1e --\n",
        "-- Reboot --\n",
        "[    0.000000] Linux version 6.12.1\n",
    ] {
        assert_eq!(
            explain([&failed, mark, &healthy].concat()).verdict,
            Verdict::Healthy
        );
        assert_eq!(
            explain([&healthy, mark, &failed].concat()).verdict,
            Verdict::Failed
        );
    }
}

#[test]
fn the_order_of_the_files_does_not_matter() {
    let late = journal(&["a: b", REGISTERED]);
    for logs in [
        [&journal(&[UNAUTHORIZED]), &late],
        [&late, &journal(&[UNAUTHORIZED])],
    ] {
        let mut boot = scan("a", logs[0]);
        boot.merge(scan("b", logs[1]));
        assert_eq!(judge::judge(&boot).verdict, Verdict::Healthy);
    }
}

#[test]
fn after_the_join_only_lasting_trouble_counts() {
    let lost =
        r#"kubelet: E0303 "Failed to update lease" err="dial tcp 192.0.2.1:443: i/o timeout""#;
    assert_eq!(
        explain(journal(&[REGISTERED, READY, lost])).verdict,
        Verdict::Healthy
    );
    assert_eq!(
        explain(journal(&[REGISTERED, READY, lost, lost, lost])).verdict,
        Verdict::Failed
    );
    assert_eq!(
        explain(journal(&[REGISTERED, lost, lost, lost, "a: b", "a: b"])).verdict,
        Verdict::Healthy
    );
}

#[test]
fn a_log_that_cannot_be_read_leaves_health_unknown() {
    let explanation = saved_logs(
        &[
            "tests/cases/logs/healthy-with-noise.log",
            "tests/cases/none",
        ]
        .map(in_checkout),
    );
    assert_eq!(
        (explanation.verdict, explanation.findings[0].diagnosis.rule),
        (Verdict::Unknown, "unreadable")
    );
}
