//! The Terraform module, run by `tofu`.

use serde_json::{Value as Json, json};

use crate::lab::*;
use crate::launching::{NEED_TWO_QUEUES, from_the_manual, start_from_the_readme};
use crate::manual::at_home;
use crate::user_data::{EVERY_KEY, SMALL, SUM, TRICKY, URL, generate, parsed};

/// Stands in for the terraform-aws-eks module. With no provider, `terraform_data` holds each resource's arguments.
const EKS_MODULE: &str = r#"
variable "eks_managed_node_groups" {}

resource "terraform_data" "aws_launch_template" {
  input = { user_data = base64encode(join("", concat(
    ["MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"B\"\n\n"],
    [for part in var.eks_managed_node_groups.workers.cloudinit_pre_nodeadm : "--B\nContent-Type: ${part.content_type}\n\n${part.content}\n"],
    ["--B--\n"],
  ))) }
}

resource "terraform_data" "aws_eks_node_group" {
  input = merge(var.eks_managed_node_groups.workers, { launch_template = [{}] })
}
"#;
/// Gives those resources the shape that the AWS provider's have in tests/terraform-plan/plan.json.
const AS_AWS_RESOURCES: &str = ".resource_changes[] |= (.type = .name | .change.after |= .input | .change.after_unknown |= .input)";

fn tofu() -> &'static str {
    option_env!("TOFU").unwrap_or("tofu")
}

/// Runs a copy of the module as a root module. Its outputs are on stdout.
fn apply(variables: &Json) -> Run {
    sh(&format!(
        "rm -rf /run/lab/module; cp -r '{CHECKOUT}/terraform' /run/lab/module"
    ));
    write(
        "/run/lab/module/terraform.tfvars.json",
        variables.to_string(),
    );
    let script = r#""$0" apply -auto-approve -no-color >&2 && jq '.outputs | map_values(.value)' terraform.tfstate"#;
    run(
        command("sh")
            .current_dir("/run/lab/module")
            .args(["-c", script, tofu()]),
        b"",
    )
}

fn mime_of(variables: &Json) -> String {
    apply(variables).exits(0).json()["mime"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn the_module_gives_the_bytes_of_installer_2() {
    enter_empty();
    sh(&format!("'{}' fmt -check '{CHECKOUT}/terraform'", tofu()));
    let windows = format!("\u{feff}# A comment\r\n{}", SMALL.replace('\n', "\r\n"));
    let not_plain = "hooks:\n- name: odd\n  run: |+\n    echo\t\u{e9} \u{2713} \u{1f600} \"\\\" ${x}  \n    \tEOT\n\n\n";
    for config in [EVERY_KEY, TRICKY, not_plain, &windows] {
        let variables =
            json!({"config": config, "binary_url": URL, "sha256": {"x86_64": SUM, "aarch64": SUM}});
        assert_eq!(
            mime_of(&variables),
            generate("mime", config).exits(0).stdout
        );
    }
    for (flags, variables) in [
        (
            "--baked".to_owned(),
            json!({"config": SMALL, "binary_url": null}),
        ),
        (
            format!("--binary s3://b/p --sha256 aarch64={SUM}"),
            json!({"config": SMALL, "binary_url": "s3://b/p", "sha256": {"aarch64": SUM.to_uppercase()}}),
        ),
    ] {
        assert_eq!(
            mime_of(&variables),
            with_config(&format!("user-data {flags}"), SMALL).stdout
        );
    }
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn a_config_keeps_its_meaning_through_the_module_however_it_is_spelt() {
    enter_empty();
    let config = "timeout: 90\nhooks: []\ninterfaces:\n\
                  - {match: {mac: 02:00:00:00:00:01}, mtu: '3498', required: no, offloads: &o {gro: off}}\n\
                  - {match: {driver: ena}, offloads: *o, irq: {cpus: 1}, rps: {cpus: '0,1,2'}}\n";
    assert_eq!(
        parsed(&mime_of(&json!({"config": config, "binary_url": null}))),
        parsed(config)
    );
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn the_module_refuses_what_could_not_work_on_a_node() {
    enter_empty();
    let baked = |config: &str| json!({"config": config, "binary_url": null});
    for (variables, words) in [
        (baked("config.yaml"), "not one YAML mapping"),
        (baked("onfailure: block"), "top-level key"),
        (baked("version: 2"), "must be 1"),
        (baked("interfaces: ena"), "must be lists"),
        (
            baked("interfaces: [{match: {driver: ena}, program: {object: /a.o, name: y}}]"),
            "as a number",
        ),
        (baked("timeout: soon"), "is not a time"),
        (
            baked("hooks: [{name: a, command: [chmod, 0755, /a]}]"),
            "as a number",
        ),
        (
            baked(&format!("hooks: [{{name: a, run: {}}}]", "x".repeat(16384))),
            "16384",
        ),
        (
            json!({"config": SMALL, "binary_url": "http://a/b", "sha256": {"x86_64": SUM}}),
            "https:// or s3://",
        ),
        (
            json!({"config": SMALL, "binary_url": "s3://a/b"}),
            "no sha256",
        ),
        (
            json!({"config": SMALL, "binary_url": "s3://a/b", "sha256": {"x86_64": SUM, "aarch64": SUM}}),
            "two arch",
        ),
    ] {
        apply(&variables).exits(1).says(words);
    }
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn terraforms_templates_leave_installer_2_as_it_is() {
    enter_empty();
    write(
        "/run/lab/tofu/template",
        generate("karpenter", TRICKY).exits(0).stdout,
    );
    let is_same = r#"templatefile("template", {}) == file("template")"#;
    assert_eq!(
        sh(&format!(
            "cd /run/lab/tofu; echo '{is_same}' | '{}' console",
            tofu()
        )),
        "true\n"
    );
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn the_manual_leads_to_a_linted_plan_for_terraform() {
    let checksums = start_from_the_readme();
    write(
        "/run/home/main.tf",
        from_the_manual("Terraform", "hcl").replace("terraform-aws-modules/eks/aws", "./eks"),
    );
    write("/run/home/eks/main.tf", EKS_MODULE);
    let shown = format!(
        r#"if [ "$1" = show ]; then '{0}' "$@" | jq '{AS_AWS_RESOURCES}'; else '{0}' "$@"; fi"#,
        tofu()
    );
    let step = format!(
        "terraform() {{ {shown}; }}\n{}",
        from_the_manual("Terraform", "sh")
    );
    at_home(&step)
        .exits(0)
        .says("0 errors and 0 warnings in 2 files")
        .says("module.eks.");

    let user_data = at_home(
        "jq -r '.resource_changes[].change.after.user_data // empty' plan.json | base64 -d",
    )
    .stdout;
    assert!(
        checksums.iter().all(|sum| user_data.contains(sum)),
        "{user_data}"
    );
    assert_eq!(parsed(&user_data), parsed(&read("/run/home/prejoin.yaml")));
    at_home(&format!(
        "sed -i s/m5n.xlarge/m7i-flex.large/ main.tf\n{NEED_TWO_QUEUES}\n{step}"
    ))
    .exits(1)
    .says("on m7i-flex.large");
}
