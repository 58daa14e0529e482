//! Instance types, manifests without user data, CloudFormation and Terraform's plans.

use serde_json::{Value as Json, json};

use super::*;

pub const XDP: &str = "{match: {driver: ena}, xdp: native}";

pub fn carrying(rules: &str) -> String {
    format!("{HEAD}metadata:\n  annotations:\n    prejoin/config: 'interfaces: [{rules}]'\n")
}

pub fn as_mime(rules: &str) -> String {
    mime(&[("application/node.eks.aws", &carrying(rules))])
}

pub fn pool(class: &str, operator: &str, types: &str) -> String {
    format!(
        "---\nkind: NodePool\nspec:\n  template:\n    spec:\n      nodeClassRef: {{name: {class}}}\n      requirements:\n      \
         - {{key: node.kubernetes.io/instance-type, operator: {operator}, values: [{types}]}}\n"
    )
}

/// Each finding as one line, but for the two notes that most configs get.
fn said(findings: &[Diagnosis]) -> Vec<String> {
    let line = |Diagnosis { rule, finding, .. }: &Diagnosis| {
        format!(
            "{} {rule} {}: {}",
            finding.severity,
            finding.file.as_deref().unwrap(),
            finding.message
        )
    };
    findings
        .iter()
        .filter(|found| {
            found.rule != "cni-mtu"
                && !found
                    .finding
                    .message
                    .starts_with("no instance type was checked")
        })
        .map(line)
        .collect()
}

#[track_caller]
pub fn assert_says(findings: &[Diagnosis], starts: &[&str]) {
    let said = said(findings);
    let fits = said.len() == starts.len()
        && said
            .iter()
            .zip(starts)
            .all(|(line, start)| line.starts_with(start));
    assert!(fits, "{said:#?}");
}

#[test]
fn the_instance_types_come_from_each_kind_of_manifest() {
    let class = karpenter("al2023", &carrying(XDP)) + "metadata: {name: alder}\n";
    let group = |types: &str| eksctl(&carrying(XDP)) + "    " + types;
    for (text, on) in [
        (
            class.clone()
                + &pool("alder", "In", "m5.large, m7g.medium")
                + &pool("alder", "In", "c7g.medium"),
            "c7g.medium, m7g.medium",
        ),
        (group("instanceType: m7g.medium"), "m7g.medium"),
        (group("instanceTypes: [m5.large, m7g.medium]"), "m7g.medium"),
        (
            group("instancesDistribution: {instanceTypes: [m7g.medium]}\n    instanceType: mixed"),
            "m7g.medium",
        ),
        (
            launch_template(r#""InstanceType": "m7g.medium", "#, &as_mime(XDP)),
            "m7g.medium",
        ),
    ] {
        let said = said(&as_fragment(&text));
        assert!(
            said.len() == 1 && said[0].starts_with("error prejoin-instance-type"),
            "{said:?}\n{text}"
        );
        assert!(
            said[0].contains(&format!(": on {on}: ens5 cannot run XDP")),
            "{said:?}"
        );
    }
    for pools in [
        pool("birch", "In", "m7g.medium"),
        pool("alder", "In", "m7g.large"),
    ] {
        assert_says(&as_fragment(class.clone() + &pools), &[]);
    }
}

#[test]
fn all_of_a_pools_requirements_hold_at_once() {
    let both = karpenter("al2023", &carrying(XDP))
        + "metadata: {name: a}\n"
        + &pool("a", "In", "m5.large, m7g.medium");
    let and = |need: &str| {
        as_fragment(format!(
            "{both}      - {{key: node.kubernetes.io/instance-type, {need}}}"
        ))
    };
    assert_says(&and("operator: NotIn, values: [m7g.medium]"), &[]);
    assert_says(&and("operator: In, values: [m5.large, c7g.medium]"), &[]);
    assert_says(
        &and("operator: NotIn, values: [m5.large]"),
        &["error prejoin-instance-type"],
    );
}

#[test]
fn a_stacks_node_group_gives_its_types_and_family_to_its_template() {
    let stack = |template: &str, more: &str| {
        as_fragment(format!(
            "Resources:\n  A:\n    Properties:\n      LaunchTemplateName: alder\n      LaunchTemplateData: {{UserData: {}}}\n  \
             B:\n    Type: AWS::EKS::Nodegroup\n    Properties: {{LaunchTemplate: {{{template}}}, {more}}}",
            base64(as_mime(XDP))
        ))
    };
    for template in ["Id: !Ref A", "Id: {Ref: A}", "Name: alder"] {
        assert_says(
            &stack(template, "InstanceTypes: [m7g.medium]"),
            &["error prejoin-instance-type"],
        );
    }
    assert_says(&stack("Id: !Ref Other", "InstanceTypes: [m7g.medium]"), &[]);
    assert_says(
        &stack("Id: !Ref A", "AmiType: BOTTLEROCKET_x86_64"),
        &["error other-os"],
    );
    assert_says(&stack("Id: !Ref A", "AmiType: !Ref Family"), &[]);
}

#[test]
fn a_required_rule_that_matches_nothing_is_a_warning() {
    let on_a_type = |rules: &str| {
        as_fragment(eksctl(&carrying(rules)) + "    instanceTypes: [m5.large, m5.xlarge]")
    };
    let warning = ["warning prejoin-instance-type f: the rule for"];
    assert_says(&on_a_type("{match: {name: bond0}, mtu: 9001}"), &warning);
    assert_says(
        &on_a_type("{match: {name: bond0}, mtu: 9001, required: false}"),
        &[],
    );
    assert_says(
        &lint("interfaces: [{match: {driver: enaa}, mtu: 9001}]"),
        &warning,
    );
    assert_says(
        &lint("interfaces: [{match: {driver: ixgbevf}, mtu: 9001}]"),
        &[],
    );
}

#[test]
fn a_config_whose_hook_has_a_manifests_words_is_a_config() {
    for words in [
        "aws ec2 a --query b.LaunchTemplateData",
        "echo \"kind: EC2NodeClass\"",
    ] {
        let config = |policy: &str| {
            lint(format!(
                "onFailure: {policy}\nhooks:\n- name: a\n  run: |\n    {words}\n"
            ))
        };
        assert_says(&config("blok"), &["error prejoin-config"]);
        assert_says(&config("block"), &[]);
    }
}

#[test]
fn the_command_line_goes_before_a_manifest() {
    let text = eksctl(&carrying(XDP)) + "    instanceType: m7g.medium";
    for (types, ena) in [
        (vec!["m5.large".parse().unwrap()], None),
        (Vec::new(), "2.17".parse().ok()),
    ] {
        let options = Options {
            baked: true,
            instance_types: types,
            ena,
            ..Options::default()
        };
        assert_says(&check("f", text.clone().into_bytes(), &options), &[]);
    }
}

#[test]
fn a_launch_template_may_ask_for_more_queues() {
    let user_data = as_mime("{match: {driver: ena}, queues: {combined: 16}}");
    let template = |more: &str| {
        launch_template(
            &format!(r#""InstanceType": "m6i.8xlarge", {more}"#),
            &user_data,
        )
    };
    assert_eq!(
        alarms(&as_fragment(template(""))),
        ["prejoin-instance-type"]
    );
    assert_says(
        &as_fragment(template(
            r#""NetworkInterfaces": [{"EnaQueueCount": 16}], "#,
        )),
        &[],
    );
}

#[test]
fn every_rule_is_checked_even_with_no_instance_type() {
    let config = "interfaces:\n- {match: {role: primary}, mtu: 1500}\n- {match: {name: ens7}, xdp: native, mtu: 9001}\n\
                  - match: {role: secondary}\n  xdp: native\n  queues: {combined: 64}\n";
    let findings = lint(config);
    assert_says(
        &findings,
        &[
            "warning prejoin-xdp-mtu",
            "warning prejoin-instance-type f: even on the largest",
        ],
    );
    assert_eq!(
        [0, 1].map(|index| findings[index].finding.mark.unwrap().line),
        [3, 6]
    );
}

#[test]
fn a_rule_for_some_types_is_checked_on_those() {
    let config = |types: &str| {
        format!("interfaces: [{{match: {{instanceType: '{types}'}}, queues: {{combined: 16}}}}]")
    };
    assert_says(
        &lint(config("c5.*")),
        &["warning prejoin-instance-type f: even on the largest"],
    );
    assert_says(&lint(config("c6in.*")), &[]);

    let rules = format!("{{match: {{instanceType: \"*.medium\"}}, mtu: 3498}}, {XDP}");
    assert_says(
        &as_fragment(eksctl(&carrying(&rules)) + "    instanceTypes: [m5.large, m7g.medium]"),
        &[],
    );
}

#[test]
fn a_valid_manifest_without_user_data_is_a_note_and_a_slip_is_an_error() {
    let class = "kind: EC2NodeClass\nspec:\n  role: a\n";
    let cluster = "kind: ClusterConfig\nmanagedNodeGroups:\n- name: a\n";
    for text in [
        class,
        cluster,
        &pool("a", "In", ""),
        r#"{"LaunchTemplateData": {}}"#,
    ] {
        assert_says(&lint(text), &["note nothing-to-check"]);
    }
    for text in [
        format!("{class}  user_data: a"),
        format!("{class}userData: a"),
        format!("{class}  userData: [a]"),
        format!("{cluster}  userData: a"),
        format!("{cluster}  userdata: a"),
        format!("{cluster}  preBootstrapCommand: [a]"),
        format!("{cluster}  preBootstrapCommands: a"),
    ] {
        assert_says(&lint(text), &["error nothing-to-check"]);
    }
    let twice = format!("{cluster}  preBootstrapCommands: [a]\n  preBootstrapCommands: [b]");
    assert_says(&lint(twice), &["warning key-twice"]);
    assert_says(
        &lint(karpenter("bottlerocket", &as_mime(XDP))),
        &["error other-os"],
    );
}

#[test]
fn cloudformation_is_read_under_sub_in_each_of_its_spellings() {
    let with_variables = |text: String| {
        text.replace("alder", "${Name}")
            .replace(&certificate(), "${Cluster.CertificateAuthorityData}")
            .replace("172.20.0.0/16", "${Cidr}")
    };
    for (start, end) in [
        ("\n    Fn::Base64:\n      Fn::Sub: |", ""),
        ("\n    Fn::Base64: !Sub |", ""),
        ("\n    Fn::Base64:\n      !Sub |", ""),
        (" !Base64\n    'Fn::Sub': |", ""),
        (
            "\n    Fn::Base64: !Sub\n      - |",
            "      - {Name: !Ref Other}\n",
        ),
    ] {
        let template = |text: &str| {
            format!(
                "LaunchTemplateData:\n  ImageId: !Ref Ami\n  UserData:{start}\n{}{end}",
                indented(text, 8)
            )
        };
        let sound = with_variables(script("echo ${!HOME} ${AWS::Region}"));
        assert_says(&lint(template(&sound)), &[]);

        let faulty = template(&sound.replace("echo", "nodeadm init\necho"));
        let findings = lint(&faulty);
        assert_says(&findings, &["warning nodeadm-init"]);
        assert!(
            faulty
                .lines()
                .nth(findings[0].finding.mark.unwrap().line - 1)
                .unwrap()
                .ends_with("nodeadm init")
        );
        assert_says(
            &lint(template(&sound.replace("${Cidr}", "${!Cidr}"))),
            &["error unrendered-template"],
        );
        assert_says(
            &lint(template(&sound.replace("    cidr: ${Cidr}\n", ""))),
            &["error cluster-missing"],
        );
        assert_says(
            &lint(template(&sound.replace("cidr: ${Cidr}", "${More}"))),
            &[],
        );
        assert_says(
            &lint(template("#!/bin/sh\necho a bastion")),
            &["note not-al2023"],
        );
    }
    for other in [
        "{'Fn::Base64': {'Fn::Join': ['', [a]]}}",
        "!Ref Given",
        "{Ref: Given}",
    ] {
        assert_says(
            &lint(format!("LaunchTemplateData:\n  UserData: {other}")),
            &["note user-data-unknown"],
        );
    }
}

pub fn change(address: &str, after: &Json, after_unknown: &Json) -> Json {
    let kind = address.rsplit('.').nth(1);
    json!({"address": address, "mode": "managed", "type": kind, "change": {"after": after, "after_unknown": after_unknown}})
}

pub fn plan(changes: &[Json]) -> String {
    json!({"format_version": "1.2", "terraform_version": "1.11.5", "resource_changes": changes})
        .to_string()
}

#[test]
fn a_real_plan_is_read_by_resource_address() {
    assert_says(
        &lint(read("tests/terraform-plan/plan.json")),
        &[
            "error prejoin-instance-type f (module.group[\"small\"].aws_launch_template.this, decoded): on m7g.medium",
            "note not-al2023 f (aws_launch_template.bastion",
            "note user-data-unknown f (aws_launch_template.self_managed)",
        ],
    );
}

#[test]
fn the_manifests_in_a_plan_are_read_with_their_pools() {
    let class = json!({"kind": "EC2NodeClass", "metadata": {"name": "alder"}, "spec": {"userData": carrying(XDP)}});
    let (known, baked) = (
        json!({}),
        Options {
            baked: true,
            ..on_an_older_ami()
        },
    );
    let text = plan(&[
        change(
            "kubernetes_manifest.a",
            &json!({"manifest": class}),
            &json!({"object": true}),
        ),
        change(
            "kubectl_manifest.b",
            &json!({"yaml_body": karpenter("al2023", &script("nodeadm init"))}),
            &known,
        ),
        change(
            "kubectl_manifest.pool",
            &json!({"yaml_body": pool("alder", "In", "m7g.medium")}),
            &known,
        ),
        change(
            "kubectl_manifest.c",
            &json!({}),
            &json!({"yaml_body": true}),
        ),
        change(
            "kubernetes_manifest.d",
            &json!({"manifest": {"kind": "EC2NodeClass"}}),
            &json!({"manifest": {"spec": true}}),
        ),
        change(
            "kubernetes_manifest.other",
            &json!({"manifest": {"kind": "Pod"}}),
            &json!({"manifest": {"spec": true}}),
        ),
        change("aws_launch_template.deleted", &Json::Null, &json!(false)),
    ]);
    assert_says(
        &check("f", text.into_bytes(), &baked),
        &[
            "error prejoin-instance-type f (kubernetes_manifest.a",
            "warning nodeadm-init f (kubectl_manifest.b)",
            "note user-data-unknown f (kubectl_manifest.c)",
            "note user-data-unknown f (kubernetes_manifest.d)",
        ],
    );
}

#[test]
fn a_state_a_large_plan_and_a_broken_one_each_get_their_answer() {
    let resource = json!({"address": "module.a.aws_launch_template.b", "type": "aws_launch_template",
        "values": {"image_id": "ami-1", "user_data": base64(script("nodeadm init"))}});
    let state = json!({"format_version": "1.0", "terraform_version": "1.11.5",
        "values": {"root_module": {"child_modules": [{"address": "module.a", "resources": [resource]}]}}});
    assert_says(
        &lint(state.to_string()),
        &["warning nodeadm-init f (module.a.aws_launch_template.b"],
    );

    let large = plan(&[change(
        "aws_s3_object.a",
        &json!({"content": "x".repeat(2 << 20)}),
        &json!({}),
    )]);
    assert_says(&lint(&large), &["note nothing-to-check"]);
    assert_says(
        &lint(&large[..large.len() - 9]),
        &["error unreadable f: the plan's JSON is cut short"],
    );
}
