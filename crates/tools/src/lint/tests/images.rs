//! The AMI against the family and the user data.

use serde_json::json;

use super::sources::{assert_says, change, plan};
use super::*;

const AL2: &str =
    "ssmParameter: /aws/service/eks/optimized-ami/1.32/amazon-linux-2-gpu/recommended/image_id";
const AL2023: &str = "name: amazon-eks-node-al2023-x86_64-standard-1.33-*";
const SCRIPT: &str = "#!/bin/sh\ntrue";

pub fn class(family: &str, term: &str, user_data: &str) -> String {
    karpenter("al2023", user_data)
        .replace("alias: al2023@latest", term)
        .replacen("spec:\n", &format!("spec:\n  amiFamily: {family}\n"), 1)
}

#[test]
fn an_ami_must_fit_the_family() {
    for (family, term, fits) in [
        ("AL2023", AL2, false),
        ("AL2023", "name: amazon-eks-arm64-node-1.31-v2025*", false),
        ("AL2023", "name: bottlerocket-aws-k8s-1.33-*", false),
        ("AL2023", "name: al2023-ami-2023*", false),
        ("AL2023", "alias: al2@latest", false),
        ("AL2", AL2023, false),
        ("Bottlerocket", AL2023, false),
        ("AL2023", AL2023, true),
        ("AL2023", "name: amazon-eks-node-*", true),
        ("AL2023", "id: ami-1", true),
        ("AL2", "name: ubuntu-eks/k8s_1.31/*", true),
    ] {
        let wanted: &[&str] = if fits { &[] } else { &["image-mismatch"] };
        assert_eq!(
            alarms(&lint(class(family, term, ""))),
            wanted,
            "{family} {term}"
        );
    }
}

#[test]
fn user_data_is_judged_by_the_ami_that_reads_it() {
    let config = node_config("");
    for (family, term, user_data, wanted) in [
        ("AL2", AL2, &*config, "warning other-os"),
        ("AL2", AL2, SCRIPT, "note not-al2023"),
        ("Custom", AL2, &config, "error other-os"),
        ("Custom", AL2023, SCRIPT, "error nodeconfig-missing"),
        ("Custom", AL2023, "", "error nodeconfig-missing"),
        ("Custom", "id: ami-1", SCRIPT, "note not-al2023"),
        ("Bottlerocket", "id: ami-1", SCRIPT, "error other-os"),
        (
            "Bottlerocket",
            "id: ami-1",
            "[settings.a]",
            "note not-al2023",
        ),
    ] {
        assert_says(&lint(class(family, term, user_data)), &[wanted]);
    }
    assert_says(
        &lint(eksctl(&config) + "    amiFamily: AmazonLinux2"),
        &["warning other-os"],
    );
}

#[test]
fn a_node_group_with_its_own_ami_needs_user_data_that_joins_it() {
    let planned = |ami: &str, user_data: &str| {
        let template = json!({"name": "a", "image_id": ami, "user_data": base64(user_data)});
        lint(plan(&[
            change("aws_launch_template.a", &template, &json!({})),
            change(
                "aws_eks_node_group.a",
                &json!({"launch_template": [{"name": "a"}]}),
                &json!({}),
            ),
        ]))
    };
    let bootstrap = "#!/bin/sh\n/etc/eks/bootstrap.sh a";
    let by_parameter = "resolve:ssm:/aws/service/eks/optimized-ami/1.33/amazon-linux-2023/arm64/standard/recommended/image_id";
    assert_says(&planned("ami-1", ""), &["error nodeconfig-missing"]);
    assert_says(&planned("ami-1", SCRIPT), &["error nodeconfig-missing"]);
    assert_says(&planned("ami-1", bootstrap), &["note not-al2023"]);
    assert_says(&planned(by_parameter, bootstrap), &["error al2-bootstrap"]);
    assert_says(&planned("ami-1", &node_config("")), &[]);
    assert_says(&planned("", ""), &["note nothing-to-check"]);

    let stack =
        String::from_utf8(read("tests/cases/userdata/own-image-no-user-data.yaml")).unwrap();
    let either = stack.replace(
        "ami-0123456789abcdef0",
        "!If [Own, !Ref Ami, !Ref AWS::NoValue]",
    );
    assert_says(&lint(either), &["note nothing-to-check"]);
}

#[test]
fn a_node_config_under_a_key_that_eksctl_lacks_is_sent_to_the_right_one() {
    let findings = lint(read(
        "tests/cases/userdata/eksctl-invented-nodeconfig-key.yaml",
    ));
    assert!(
        findings[0].finding.fix.contains("overrideBootstrapCommand"),
        "{findings:#?}"
    );
}

#[test]
fn an_object_that_a_package_may_bring_is_only_a_note() {
    let config = sources::carrying("{match: {driver: ena}, program: {object: /opt/a.o}}");
    let found = |commands: &str| {
        let script = format!("#!/bin/sh\n{commands}");
        let user_data = mime(&[
            ("application/node.eks.aws", &config),
            ("text/x-shellscript", &script),
        ]);
        let findings = lint(karpenter("al2023", &user_data));
        let object = findings.iter().find(|found| found.rule == "prejoin-object");
        object.map(|found| found.finding.severity)
    };
    assert_eq!(found("echo a"), Some(Severity::Error));
    assert_eq!(found("dnf install -y a"), Some(Severity::Note));
    assert_eq!(found("clang -c a.c -o /opt/a.o"), None);
}
