//! Files that are only found in a directory, and pools in other files.

use serde_json::json;

use super::sources::{XDP, assert_says, carrying, change, plan, pool};
use super::*;
use crate::lint::pools::Pools;
use crate::lint::{Context, Linted, check_in, kind};
use prejoin_core::source::Source;

fn check_among(pools: &Pools, path: &str, text: &str, is_in_tree: bool) -> Option<Vec<Diagnosis>> {
    let options = &Options {
        baked: true,
        ..super::on_an_older_ami()
    };
    check_in(
        &Context {
            options,
            pools,
            path,
            is_in_tree,
        },
        text.into(),
    )
}

/// `None` if it is passed over.
fn in_tree(path: &str, text: &str) -> Option<Vec<Diagnosis>> {
    kind::may_be_about_nodes(path, text)
        .then(|| check_among(&Pools::default(), path, text, true))?
}

#[test]
fn a_template_is_a_note_in_a_tree_and_an_alarm_when_it_is_named() {
    let class = |user_data: &str| karpenter("al2023", "").replace("|\n", user_data);
    for text in [
        class("{{ .Values.userData | quote }}"),
        class("|\n    {{- .Values.userData | nindent 4 }}"),
        class("|\n    ${indent(4, user_data)}"),
        class("|\n    #!/bin/sh\n%{ if a ~}\n  role: a\n%{ endif ~}"),
        class("|\n    #!/bin/sh\n  tags:\n    a: b\n    ${tags}\n  role: a"),
        eksctl("")
            .replace(
                "overrideBootstrapCommand: |",
                "preBootstrapCommands: {{ .Values.a }}",
            )
            .replace("kind", "apiVersion: eksctl.io/v1alpha5\nkind"),
        node_config("%{ if a ~}\n  kubelet: {}\n%{ endif ~}"),
        node_config("").replace("alder\n", "${name}\n"),
        class("a\n  zones: [${region}b]"),
        class("|\n    #cloud-config\n    runcmd: [${more}]"),
        node_config("  instance: {localStorage: {strategy: RAID0}, a: ${b}}"),
        node_config("").replace("v1alpha1", "${version}"),
        "interfaces:\n- match: {driver: ena}\n  mtu: ${mtu}".to_owned(),
    ] {
        assert_says(&in_tree("a.yaml", &text).unwrap(), &["note"]);
        assert!(!alarms(&lint(&text)).is_empty(), "{text}");
    }
    let broken = class("|\n    #!/bin/sh\n    curl -w %{http_code} ${URL}\n role: a");
    assert_says(&in_tree("a.yaml", &broken).unwrap(), &["error unreadable"]);
}

#[test]
fn in_a_tree_user_data_that_names_no_cluster_is_a_fragment() {
    let found = |text: &str| alarms(&in_tree("a.txt", text).unwrap());
    assert!(found(&fixes::kubelet("config: {maxPods: 9}")).is_empty());
    assert_eq!(
        found(&fixes::kubelet("flags: [--max-pod=9]")),
        ["kubelet-flag"]
    );
    assert_eq!(
        found(&node_config("").replace("    cidr: 172.20.0.0/16\n", "")),
        ["cluster-missing"]
    );
    assert_says(
        &in_tree("a.yaml", &node_config("").replace("cluster:", "Cluster:")).unwrap(),
        &["error key-case"],
    );
}

#[test]
fn what_only_looks_like_a_nodes_user_data_raises_no_alarm() {
    let (class, hybrid) = (
        karpenter("al2023", "true"),
        format!("{HEAD}spec: {{cluster: {{name: a}}, hybrid: {{ssm: {{}}}}}}"),
    );
    assert!(in_tree("a.yaml", &hybrid).is_none());
    assert_says(&lint(&hybrid), &["note not-al2023"]);
    assert!(in_tree("README", &format!("# Nodes\n```\n{class}```")).is_none());
    assert!(in_tree("notes.txt", &format!("Apply: this\n{class}then: run: a")).is_none());
    assert_says(
        &in_tree("class.txt", &class).unwrap(),
        &["warning script-shebang"],
    );

    let patch = |spec: &str| {
        in_tree(
            "a.yaml",
            &format!(
                "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata: {{name: a}}\n{spec}"
            ),
        )
    };
    assert_says(
        &patch("spec: {userData: '[settings.kubernetes]'}").unwrap(),
        &["note not-al2023"],
    );
    assert_says(
        &patch("spec: {kubelet: {imageGCHighThresholdPercent: 70}}").unwrap(),
        &["note nothing-to-check"],
    );
    assert_says(&patch("userData: a").unwrap(), &["note nothing-to-check"]);
    assert_says(
        &lint(karpenter("al2023", "[settings.kubernetes]")),
        &["error other-os"],
    );
}

#[test]
fn a_pool_counts_however_its_path_is_written_and_in_or_out_of_a_plan() {
    let (class, pool) = (
        karpenter("al2023", &carrying(XDP)) + "metadata: {name: a}\n",
        pool("a", "In", "m7g.medium"),
    );
    let planned = |text: &str| {
        plan(&[change(
            "kubectl_manifest.a",
            &json!({"yaml_body": text}),
            &json!({}),
        )])
    };
    let absolute = std::env::current_dir()
        .unwrap()
        .join("a/class")
        .display()
        .to_string();
    for (class, pool) in [
        (class.clone(), pool.clone()),
        (planned(&class), pool.clone()),
        (class, planned(&pool)),
    ] {
        let mut pools = Pools::default();
        pools.add_file("./b/../a/pool", &pool);
        pools.add_file("b/pool", &pool.replace("m7g", "c7g"));
        let findings = check_among(&pools, &absolute, &class, false).unwrap();
        assert!(
            findings[0].finding.message.starts_with("on m7g.medium:"),
            "{findings:#?}"
        );
    }
}

#[test]
fn a_tree_gives_the_errors_of_its_files_named_one_by_one() {
    let no_cidr = node_config("").replace("    cidr: 172.20.0.0/16\n", "");
    let deadlock = script("systemctl start nodeadm-run");
    let files: [(&str, Vec<u8>); 11] = [
        ("a.yaml", no_cidr.replace("node.eks.aws/v1alpha1", "'node.eks.aws/v1alpha1'").into()),
        ("a.yaml", node_config("").replace("NodeConfig", "Nodeconfig").into()),
        ("a.json", r#"{"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": {"cidr": "a"}}"#.into()),
        ("a.yaml", "interface:\n- {match: {driver: ena}}".into()),
        ("a.json", r#"{"interfaces": [{"match": {"driver": "ena"}, "mtu": "a"}]}"#.into()),
        ("prejoin.yaml", "onFalure: block".into()),
        ("a.json", format!("[command]terraform show\n{}", plan(&[])).into()),
        ("a.yaml", "apiVersion: 'karpenter.k8s.aws/v1'\nkind: EC2NodeClass\nspec: [".into()),
        ("a.txt", script("true")[1..].replace("Content-Type: multi", "ontent-Type: multi").into()),
        ("a.txt", base64(&deadlock).into()),
        ("a.userdata", gzip(&deadlock)),
    ];
    for (name, bytes) in files {
        let tree = tempfile::tempdir().unwrap();
        let file = tree.path().join(name);
        std::fs::write(&file, &bytes).unwrap();
        let [named, found] = [file, tree.path().to_owned()]
            .map(|path| Linted::of(&[Source::File(path)], &Options::default()));
        let context = bytes.escape_ascii();
        assert!(named.has_failed && found.has_failed, "{context}");
        assert_eq!(
            alarms(&named.findings),
            alarms(&found.findings),
            "{context}"
        );
    }
}
