//! Files that are only found in a directory, and pools in other files.

use serde_json::json;

use super::sources::{XDP, assert_says, carrying, change, plan, pool};
use super::*;
use crate::lint::pools::Pools;
use crate::lint::{Context, check_in, kind};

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
