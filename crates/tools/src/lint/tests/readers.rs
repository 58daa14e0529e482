//! Places, merging, and what the fixes say.

use super::*;
use prejoin_core::config::Config;

fn place(findings: &[Diagnosis]) -> (&str, usize, usize) {
    let (finding, mark) = (&findings[0].finding, findings[0].finding.mark.unwrap());
    (finding.file.as_deref().unwrap(), mark.line, mark.column)
}

#[test]
fn a_place_is_the_files_own_through_a_manifest_and_mime() {
    let manifest = format!(
        "kind: NodePool\n---\n{}",
        karpenter("al2023", &script("true; nodeadm init"))
    );
    let line = manifest
        .lines()
        .position(|line| line.contains("nodeadm init"))
        .unwrap()
        + 1;
    assert_eq!(place(&lint(&manifest)), ("f", line, 11));
    assert_eq!(
        place(&lint(manifest.replace('\n', "\r\n"))),
        ("f", line, 11)
    );
}

#[test]
fn a_place_in_an_annotation_is_the_files_own() {
    let text = format!(
        "{HEAD}metadata:\n  annotations:\n    prejoin/config: |\n      interfaces:\n        - mach: a\n"
    );
    assert_eq!(
        place(&as_fragment(karpenter("al2023", &text))),
        ("f", 13, 15)
    );
}

#[test]
fn a_place_in_encoded_data_says_so() {
    assert_eq!(
        place(&lint(gzip(node_config("  kublet: {}")))),
        ("f (decoded)", 9, 3)
    );
}

#[test]
fn parts_are_read_in_each_encoding_that_nodeadm_takes() {
    let faulty = format!("{HEAD}spec: {{kublet: {{}}}}");
    let printable = (
        "application/node.eks.aws\nContent-Transfer-Encoding: quoted-printable",
        faulty.replace("kub", "k=\n=75b"),
    );
    let encoded =
        [base64(&faulty), base64(gzip(&faulty))].map(|body| ("application/node.eks.aws", body));
    for (kind, body) in encoded.into_iter().chain([printable]) {
        assert_eq!(
            alarms(&lint(mime(&[(kind, &body)]))),
            ["key-unknown"],
            "{body}"
        );
    }
}

#[test]
fn only_the_value_that_survives_the_merge_is_judged() {
    let later = |cidr| {
        mime(&[(
            "application/node.eks.aws",
            &format!("{HEAD}spec: {{cluster: {{cidr: '{cidr}'}}}}"),
        )])
    };
    assert!(lint(later("10.100.0.0/16").replace("172.20.0.0/16", "none")).is_empty());
    assert!(lint(later("")).is_empty());
    assert_eq!(alarms(&lint(later("none"))), ["cluster-cidr"]);
}

#[test]
fn a_dropped_key_is_an_error_only_where_the_node_needs_it() {
    let findings = lint(node_config("  Kubelet: {}\n").replace("    cidr", "  cidr"));
    let graded: Vec<_> = findings
        .iter()
        .map(|found| (found.rule, found.finding.severity))
        .collect();
    assert_eq!(
        graded,
        [
            ("key-misplaced", Severity::Error),
            ("key-case", Severity::Warning)
        ]
    );
    assert!(findings[0].finding.fix.contains("under `spec.cluster`"));
}

#[test]
fn a_launch_template_is_a_fragment_unless_it_names_an_ami() {
    let user_data = String::from_utf8(read(
        "tests/cases/userdata/ok-fragment-managed-nodegroup.txt",
    ))
    .unwrap();
    assert!(lint(launch_template("", &user_data)).is_empty());
    assert_eq!(
        alarms(&lint(launch_template(
            r#""ImageId": "ami-1", "#,
            &user_data
        ))),
        ["cluster-missing"]
    );
}

#[test]
fn the_config_offered_for_tuning_is_valid_and_does_the_same() {
    let commands = "N=ens5 MTU=3498
        ip link set $N mtu $MTU txqueuelen 10000
        ethtool -L $N combined $((MAX / 2))
        ethtool -G $N rx 4096 tx $TX rx-jumbo 8
        ethtool -C $N adaptive-rx off tx-usecs 64
        ethtool -K $N gro off tx-checksum-ipv4 on";
    let wanted = "interfaces:
        - match: {driver: ena}
          mtu: 3498
          txQueueLength: 10000
          queues: {combined: half}
          rings: {rx: 4096}
          coalesce: {adaptive-rx: false, tx-usecs: 64}
          offloads: {gro: false, tx-checksum-ipv4: true}";
    let fix = lint(script(commands)).remove(0).finding.fix;
    assert_eq!(
        Config::parse(fix.split('`').nth(1).unwrap()).unwrap(),
        Config::parse(wanted).unwrap()
    );
    assert!(fix.ends_with("not carried over: rx-jumbo, tx"), "{fix}");
}

#[test]
fn a_manifest_is_known_however_it_is_written() {
    let class = karpenter("al2023", &script("nodeadm init"));
    let as_json = serde_json::json!({"items": [{"kind": "EC2NodeClass", "spec": {"userData": script("nodeadm init")}}]});
    let anchors =
        "nodeGroups:\n- &a {name: a, preBootstrapCommands: [nodeadm init]}\n- {<<: *a, name: b}\n";
    for manifest in [
        class.replace('\n', "\r"),
        format!("{as_json:#}").replace("\n  ", "\n\t"),
        as_json.to_string(),
        anchors.into(),
    ] {
        assert_eq!(alarms(&lint(&manifest)), ["nodeadm-init"], "{manifest}");
    }
}

#[test]
fn the_text_of_a_hook_is_not_taken_for_user_data() {
    let hook = "hooks:\n- name: a\n  run: |\n    kind: ClusterConfig ${A} $(b)\n    Content-Type: multipart/mixed; boundary=a";
    let annotation = format!(
        "metadata:\n  annotations:\n    prejoin/config: |\n{}",
        indented(hook, 6)
    );
    assert!(as_fragment(node_config(&annotation)).is_empty());
}

#[test]
fn a_key_that_overrides_a_merged_one_is_not_given_twice() {
    assert!(
        lint(node_config(
            "  instance:\n    environment:\n      default: &a {A: b}\n      kubelet: {<<: *a, A: c}"
        ))
        .is_empty()
    );
}
