//! The instance types that a `NodePool` admits, and their architectures.

use serde_json::json;

use super::sources::{XDP, assert_says, carrying, change, plan};
use super::*;
use crate::lint::requirements::{Admitted, Requirements};
use prejoin_core::config::yaml::YamlNode;
use prejoin_core::driver::InstanceType;

const ARCHITECTURE: [&str; 1] = ["error prejoin-architecture"];

/// From entries such as `size In large, xlarge`.
fn template(needs: &[&str]) -> String {
    let needs = needs.iter().map(|need| {
        let [label, operator, values] = need.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{need}")
        };
        let domain = if label == "arch" {
            "kubernetes.io/"
        } else {
            "karpenter.k8s.aws/instance-"
        };
        format!("{{key: {domain}{label}, operator: {operator}, values: [{values}]}}")
    });
    let needs = needs.collect::<Vec<_>>().join(", ");
    format!("{{spec: {{nodeClassRef: {{name: a}}, requirements: [{needs}]}}}}")
}

fn with_pool(user_data: &str, needs: &[&str]) -> String {
    let class = karpenter("al2023", user_data);
    format!(
        "{class}metadata: {{name: a}}\n---\nkind: NodePool\nspec: {{template: {}}}",
        template(needs)
    )
}

/// With a checksum for `x86_64` alone.
fn installer() -> String {
    let whole = String::from_utf8(read("tests/frozen-output/mime-https")).unwrap();
    whole
        .split_inclusive('\n')
        .filter(|line| !line.contains("aarch64)"))
        .collect()
}

#[test]
fn each_label_and_operator_narrows_the_types() {
    for (needs, wanted) in [
        (&["family In c5n", "cpu Lt '8'"][..], "c5n.large c5n.xlarge"),
        (
            &["family In c5n", "cpu Gt '4'", "cpu Lte 16"],
            "c5n.2xlarge c5n.4xlarge",
        ),
        (
            &[
                "category In t",
                "generation Lt '5'",
                "size In nano",
                "arch In arm64",
            ],
            "t4g.nano",
        ),
        (
            &[
                "category In t",
                "generation In '3'",
                "size In nano",
                "family NotIn t3a",
            ],
            "t3.nano",
        ),
        (
            &[
                "category In c",
                "generation Gte '6'",
                "generation Lt '8'",
                "size In medium",
                "arch NotIn arm64",
            ],
            "c7a.medium",
        ),
        (&["family In m7g", "cpu-manufacturer In intel"], ""),
        (&["family In mac2"], ""),
        (&["family DoesNotExist "], ""),
    ] {
        let pool = Requirements::of(&YamlNode::peek(&template(needs)).unwrap()).unwrap();
        let admitted = InstanceType::all().filter(|each| pool.admit(*each) != Admitted::No);
        let names: Vec<_> = admitted.map(|each| each.name).collect();
        assert_eq!(names.join(" "), wanted, "{needs:?}");
    }
}

#[test]
fn many_types_are_summed_up_in_one_finding() {
    let found = |rule: &str, needs: &[&str]| as_fragment(with_pool(&carrying(rule), needs));
    assert_says(
        &found(
            "{match: {driver: ena}, queues: {combined: 8}}",
            &["family In c5, c5n"],
        ),
        &["error prejoin-instance-type f: on 4 of the 16 instance types, such as c5.large:"],
    );
    assert_says(
        &found(XDP, &["category In c, m"]),
        &["error prejoin-instance-type"],
    );
    assert_says(&found(XDP, &["category In c, m", "cpu Gt '2'"]), &[]);
}

#[test]
fn a_requirement_that_is_not_read_leaves_a_warning_unless_every_type_fails() {
    let found = |need: &str| as_fragment(with_pool(&carrying(XDP), &["memory Gt '4096'", need]));
    assert_says(&found("family In m7g"), &["warning prejoin-instance-type"]);
    assert_says(&found("cpu In '1'"), &["error prejoin-instance-type"]);
}

#[test]
fn lint_says_when_it_could_check_no_type() {
    let says_so = |text: &str| {
        as_fragment(text).iter().any(|found| {
            found
                .finding
                .message
                .starts_with("no instance type was checked")
        })
    };
    let config = carrying(XDP);
    assert!(says_so(&karpenter("al2023", &config)) && says_so(&eksctl(&config)));
    assert!(says_so(&with_pool(&config, &["family In z99"])));
    assert!(says_so(&with_pool(
        &config,
        &["family NotIn '${families}'"]
    )));
    assert!(!says_so(&with_pool(&config, &["family In m5"])));
}

#[test]
fn a_pools_architecture_needs_a_checksum() {
    let found = |ami: &str, needs: &[&str]| {
        let text = with_pool(&installer(), needs).replace("alias: al2023@latest", ami);
        as_fragment(text.replacen("spec:\n", "spec:\n  amiFamily: AL2023\n", 1))
    };
    let (alias, large) = ("alias: al2023@latest", "cpu Gt '2'");
    assert_says(&found(alias, &[large]), &ARCHITECTURE);
    assert_says(&found(alias, &[large, "arch In amd64"]), &[]);
    assert_says(
        &found(alias, &[large, "gpu-count Gt '0'"]),
        &["warning prejoin-architecture"],
    );
    assert_says(
        &found("name: amazon-eks-node-al2023-x86_64-*", &[large]),
        &[],
    );
    assert_says(
        &found("id: ami-1", &[large]),
        &["note prejoin-architecture"],
    );
    assert_says(
        &found("id: ami-1", &[large, "arch In arm64"]),
        &ARCHITECTURE,
    );
}

#[test]
fn a_node_groups_architecture_needs_a_checksum() {
    let commands = String::from_utf8(read("tests/frozen-output/eksctl-https")).unwrap();
    let group = |more: &str| as_fragment(commands.replace("aarch64) sum", "riscv64) sum") + more);
    assert_says(&group("instanceType: m7g.large"), &ARCHITECTURE);
    assert_says(
        &group("instanceSelector: {cpuArchitecture: arm64}"),
        &ARCHITECTURE,
    );
    assert_says(&group("instanceType: m7i.large"), &[]);

    let planned = |ami_type: &str| {
        let template = json!({"name": "a", "user_data": base64(installer())});
        let group = json!({"ami_type": ami_type, "launch_template": [{"name": "a"}]});
        as_fragment(plan(&[
            change("aws_launch_template.a", &template, &json!({})),
            change("aws_eks_node_group.a", &group, &json!({})),
        ]))
    };
    assert_says(&planned("AL2023_ARM_64_STANDARD"), &ARCHITECTURE);
    assert_says(&planned("AL2023_x86_64_STANDARD"), &[]);
}
