//! What people paste: parts of logs, cut lines, and the output of `systemctl status` and `kubectl`.

use super::*;
use crate::explain::time::Time;

const NO_CNI: &str =
    "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady";

fn described(status: &str, since: &str, message: &str) -> String {
    format!(
        "Conditions:\n  MemoryPressure   False   Tue, 09 Jun 2026 09:14:31 +0200   Tue, 09 Jun 2026 09:00:22 +0200   A   b\n  \
         Ready   {status}   Tue, 09 Jun 2026 09:14:31 +0200   Tue, 09 Jun 2026 {since} +0200   Reason   {message}\n"
    )
}

fn status(unit: &str, active: &str) -> String {
    format!(
        "× {unit}.service - A\n     Loaded: loaded\n     Active: {active} since Tue 2026-03-03 09:00:00 UTC; 26min ago\n\n"
    )
}

#[test]
fn a_nodes_ready_condition_decides() {
    let old_event =
        format!("Events:\n  Warning  NetworkNotReady  9m (x50 over 14m)  kubelet  {NO_CNI}\n");
    for (text, wanted) in [
        (
            described("True", "09:00:22", "kubelet is posting ready status"),
            (Verdict::Healthy, ""),
        ),
        (
            described("True", "09:10:22", "ok") + &old_event,
            (Verdict::Healthy, "cni-not-ready"),
        ),
        (
            described("False", "09:00:22", NO_CNI),
            (Verdict::Failed, "cni-not-ready"),
        ),
        (
            described("False", "09:14:01", NO_CNI),
            (Verdict::Unknown, "cni-not-ready"),
        ),
        (
            described("False", "09:00:22", "PLEG is not healthy"),
            (Verdict::Failed, "node-not-ready"),
        ),
        (
            described(
                "Unknown",
                "09:15:22",
                "Kubelet stopped posting node status.",
            ),
            (Verdict::Failed, "node-not-ready"),
        ),
        (
            journal(&[REGISTERED, READY]) + &described("False", "09:00:22", NO_CNI),
            (Verdict::Failed, "cni-not-ready"),
        ),
        (old_event.clone(), (Verdict::Failed, "cni-not-ready")),
    ] {
        assert_eq!(outcome(&text), wanted, "{text}");
    }
    let yaml = format!(
        "  - lastHeartbeatTime: \"2026-06-09T07:14:31Z\"\n    lastTransitionTime: \"2026-06-09T07:00:22Z\"\n    \
         message: '{NO_CNI}\n      and more'\n    status: \"False\"\n    type: Ready\n"
    );
    assert_eq!(outcome(&yaml), (Verdict::Failed, "cni-not-ready"));
    assert_eq!(
        outcome("  - status: \"True\"\n    type: Ready\n"),
        (Verdict::Unknown, "")
    );
}

#[test]
fn a_units_status_is_newer_than_the_lines_under_it() {
    let started = journal(&["systemd: Starting nodeadm-config.service - EKS Nodeadm Config..."]);
    let restarting = "activating (auto-restart) (Result: resources)";
    assert_eq!(
        outcome(&(status("nodeadm-config", "activating (start)") + &started)),
        (Verdict::Failed, "unit-stuck")
    );
    assert_eq!(
        outcome(&status("nodeadm-run", "failed (Result: exit-code)")),
        (Verdict::Failed, "unit-failed")
    );
    assert_eq!(
        outcome(&status("kubelet", restarting)),
        (Verdict::Failed, "kubelet-environment")
    );
    assert_eq!(
        outcome(&status("chronyd", restarting)),
        (Verdict::Unknown, "")
    );
    let young =
        case("cni-missing-systemctl-status").replace("07:00:20 UTC; 26min", "07:26:00 UTC; 21s");
    assert_eq!(outcome(&young), (Verdict::Unknown, "cni-not-ready"));
}

#[test]
fn a_line_that_the_pager_cut_still_names_its_cause() {
    for name in [
        "captured-bad-taint",
        "captured-containerd-no-cri",
        "config-ec2-api-unreachable",
        "imds-404-sdk-line",
    ] {
        assert_eq!(
            outcome(&cut(&case(name), 190)),
            outcome(&case(name)),
            "{name}"
        );
    }
    let findings = diagnoses(explain(case("ec2-unreachable-pager-cut")));
    assert!(findings[0].finding.fix.contains("--no-pager"));
}

#[test]
fn a_deleted_node_is_not_healthy_at_any_width() {
    let (deleted, healthy) = (
        case("captured-node-deleted"),
        case("captured-healthy-smallest"),
    );
    for width in (80..260).step_by(10) {
        let wanted = if width < 140 {
            Verdict::Unknown
        } else {
            Verdict::Failed
        };
        assert_eq!(outcome(&cut(&deleted, width)).0, wanted, "{width}");
        assert_ne!(outcome(&cut(&healthy, width)).0, Verdict::Failed, "{width}");
    }
    assert_eq!(
        [140, 200].map(|width| outcome(&cut(&healthy, width)).0),
        [Verdict::Healthy; 2]
    );
    assert_eq!(
        outcome(&cut(&case("cni-missing-systemctl-status"), 120)),
        (Verdict::Unknown, "lines-cut")
    );
}

#[test]
fn a_status_or_a_condition_may_be_quoted_or_have_tabs() {
    let quoted = |text: &str| {
        text.split_inclusive('\n')
            .flat_map(|line| ["> > ", line])
            .collect::<String>()
    };
    let node = case("cni-missing-describe-node");
    for text in [
        quoted(&node),
        quoted(&case("cni-missing-systemctl-status")),
        node.replace("  ", "\t"),
    ] {
        assert_eq!(outcome(&text), (Verdict::Failed, "cni-not-ready"), "{text}");
    }
    let other = status("chronyd", "activating (auto-restart) (Result: resources)");
    assert_eq!(outcome(&quoted(&other)), (Verdict::Unknown, ""));
}

#[test]
fn several_nodes_get_no_verdict() {
    let (before, after) = (
        described("False", "09:00:22", NO_CNI),
        described("True", "09:10:22", "ok"),
    );
    assert_eq!(
        outcome(&format!("Name:  a\n{before}Name:  b\n{after}")),
        (Verdict::Unknown, "unreadable")
    );
    assert_eq!(
        outcome(&format!("{before}{after}")),
        (Verdict::Unknown, "unreadable")
    );
    assert_eq!(
        outcome(&format!("Name:  a\n{before}Name:  a\n{after}")).0,
        Verdict::Healthy
    );
}

#[test]
fn a_units_status_says_what_time_it_is() {
    let joined = journal(&[REGISTERED, READY]);
    assert_eq!(
        outcome(&(status("kubelet", "inactive (dead)") + &joined)),
        (Verdict::Failed, "kubelet-stopped")
    );
    assert_eq!(
        outcome(&(status("nodeadm-run", "inactive (dead)") + &joined)),
        (Verdict::Healthy, "")
    );
    let ceased = case("cni-missing-systemctl-status").replace("26min ago", "3h ago");
    assert_eq!(roles(&explain(ceased)), [("cni-not-ready", Role::Harmless)]);
}

#[test]
fn time_is_read_from_the_programs_own_stamp_where_the_journals_is_gone() {
    let log = case("sandbox-unpack-no-layers");
    let complaints = log.lines().filter(|line| line.contains("cni plugin"));
    let bare: Vec<_> = complaints
        .clone()
        .map(|line| line.split_once("]: ").unwrap().1)
        .collect();
    let quoted: Vec<_> = complaints.map(|line| format!("> {line}")).collect();
    for text in [bare.join("\n"), quoted.join("\n")] {
        assert_eq!(
            diagnoses(explain(text))[0].finding.message,
            "the CNI has not come up in 5m"
        );
    }
}

#[test]
fn every_stamp_of_one_moment_is_the_same_time() {
    for (year, seconds) in [(2026, 1_780_988_420), (2028, 1_844_146_820)] {
        let in_message = [
            "E0609 07:00:20.104211    2210 log.go:32] a".to_owned(),
            format!("time=\"{year}-06-09T07:00:20.1Z\" level=info"),
            format!("SDK {year}/06/09 07:00:20 DEBUG a"),
            format!("{{\"level\":\"info\",\"ts\":{seconds}.25}}"),
            format!("Cloud-init v. 22.2.2 finished at Tue, 09 Jun {year} 01:30:20 -0530. Up"),
        ];
        let in_front = ["Jun  9 07:00:20 a", "[Tue Jun  9 07:00:20 2026] a"]
            .map(|line| Time::take(line).unwrap().0);
        for time in in_message
            .iter()
            .map(|message| Time::in_message(message).unwrap())
            .chain(in_front)
        {
            assert_eq!(
                time.since(Time::epoch(seconds - 7))
                    .map(|gap| gap.as_secs()),
                Some(7),
                "{time:?}"
            );
        }
    }
    let [december, january] =
        ["Dec 31 23:59:00 a", "Jan 01 00:01:00 a"].map(|line| Time::take(line).unwrap().0);
    assert_eq!(
        (
            january.since(december).unwrap().as_secs(),
            december.since(january)
        ),
        (120, None)
    );
}

#[test]
fn a_late_excerpt_of_a_working_node_is_not_a_failure() {
    let lost =
        r#"kubelet: E0303 "Failed to update lease" err="dial tcp 192.0.2.1:443: i/o timeout""#;
    let pod = r#"kubelet: I0303 "SyncLoop ADD" source="api" pods=["default/web"]"#;
    assert_eq!(
        outcome(&journal(&[lost, "kubelet: a", "kubelet: a", "kubelet: a"])),
        (Verdict::Unknown, "")
    );
    assert_eq!(outcome(&journal(&[lost, pod])), (Verdict::Healthy, ""));
}

#[test]
#[expect(clippy::too_many_lines, reason = "a table of cases")]
fn each_fix_points_to_the_place_that_is_at_fault() {
    let exits = |error: &str| journal(&[&format!(r#"kubelet: "command failed" err="{error}""#)]);
    let refused = |error: &str| journal(&[&UNAUTHORIZED.replace("Unauthorized", error)]);
    let fatal = |error: &str| {
        format!(r#"nodeadm: fatal cli/main.go:35 Command failed {{"error": "{error}"}}"#)
    };
    let ec2 = |error: &str| {
        journal(&[&fatal(&format!(
            "operation error EC2: DescribeInstances, {error}"
        ))])
    };
    let gives_up = |before: &str| {
        journal(&[
            before,
            &fatal("request cancelled while waiting, context deadline exceeded"),
        ])
    };
    for (log, place) in [
        (
            ec2("api error UnauthorizedOperation: no"),
            "ec2:DescribeInstances",
        ),
        (ec2("api error AuthFailure: no"), "clock"),
        (ec2("api error Unavailable: no"), "that code"),
        (
            ec2("tls: failed to verify certificate: x509: certificate signed by unknown authority"),
            "intercepts TLS",
        ),
        (
            gives_up(
                "nodeadm: warn retryable error encountered api error RequestLimitExceeded: no",
            ),
            "fewer nodes",
        ),
        (
            gives_up(
                "nodeadm: SDK 2026/03/03 09:00:37 DEBUG retrying request EC2/DescribeInstances, attempt 7",
            ),
            "route",
        ),
        (
            refused("nodes a is forbidden: node a is not allowed to set the following labels: b"),
            "--node-labels",
        ),
        (
            refused("nodes a is forbidden: node b is not allowed to modify node a"),
            "aws-auth",
        ),
        (
            refused(
                "nodes a is forbidden: ValidatingAdmissionPolicy 'b' with binding 'c' denied request: d",
            ),
            "policy",
        ),
        (
            refused("nodes is forbidden: User system:anonymous cannot create resource"),
            "kubeconfig",
        ),
        (
            refused("getting credentials: exec: executable aws not found"),
            "AWS CLI",
        ),
        (
            refused("getting credentials: exec: executable aws failed with exit code 255"),
            "profile",
        ),
        (
            refused("Node a is invalid: metadata.taints[0].effect: Required value"),
            "the taint",
        ),
        (
            exits("failed to run Kubelet: invalid kubeconfig: stat a: no such file or directory"),
            "nodeadm-config",
        ),
        (
            journal(&[
                r#"kubelet: "Failed to listen and serve" err="bind: address already in use""#,
            ]),
            "that port",
        ),
        (case("kubelet-resources-on-al2023"), "nodeadm-config"),
        (case("cni-missing-describe-node"), "before the nodes"),
        (case("ec2-waiter-gives-up"), "ec2:DescribeInstances"),
        (case("captured-containerd-no-cri"), "spec.containerd.config"),
        (case("captured-bad-taint"), "spec.kubelet.flags"),
        (
            exits("validate service connection: unknown service runtime.v1.RuntimeService"),
            "spec.containerd.config",
        ),
        (
            exits("validate service connection: dial unix /run/containerd/containerd.sock"),
            "-u containerd",
        ),
        (
            exits("invalid configuration: can't use reservedSystemCPUs (--reserved-cpus) with"),
            "kubeReservedCgroup",
        ),
        (exits("running with swap on is not supported"), "failSwapOn"),
    ] {
        let fix = diagnoses(explain(&log)).remove(0).finding.fix;
        assert!(fix.contains(place), "{place}: {fix}");
    }
}
