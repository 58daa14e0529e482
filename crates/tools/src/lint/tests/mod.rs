mod bounds;
mod containerd;
mod examples;
mod fixes;
mod images;
mod plans;
mod pools;
mod properties;
mod readers;
mod sources;
mod trees;
mod unknowns;

use super::{Options, check, rules};
use prejoin_core::finding::{Diagnosis, Severity};
use prejoin_core::testing::cases::{assert_documented, base64, cases, gzip, in_checkout, read};

const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";
const SECRET: &str = "hunter2";

fn lint(input: impl AsRef<[u8]>) -> Vec<Diagnosis> {
    check("f", input.as_ref().to_vec(), &on_an_older_ami())
}

fn as_fragment(input: impl AsRef<[u8]>) -> Vec<Diagnosis> {
    check(
        "f",
        input.as_ref().to_vec(),
        &Options {
            fragment: true,
            baked: true,
            ..on_an_older_ami()
        },
    )
}

/// The rules of the errors and warnings.
fn alarms(findings: &[Diagnosis]) -> Vec<&'static str> {
    findings
        .iter()
        .filter(|found| found.finding.severity != Severity::Note)
        .map(|found| found.rule)
        .collect()
}

fn certificate() -> String {
    base64("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n")
}

/// A whole NodeConfig of eight lines, and then `more`.
fn node_config(more: &str) -> String {
    format!(
        "{HEAD}spec:\n  cluster:\n    name: alder\n    apiServerEndpoint: https://alder.example.com\n    \
         certificateAuthority: {}\n    cidr: 172.20.0.0/16\n{more}",
        certificate()
    )
}

/// MIME with a whole NodeConfig, and then `parts`.
fn mime(parts: &[(&str, &str)]) -> String {
    let mut text =
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"EDGE\"\n\n".to_owned();
    for (kind, body) in [("application/node.eks.aws", node_config("").as_str())]
        .iter()
        .chain(parts)
    {
        text.extend(["--EDGE\nContent-Type: ", kind, "\n\n", body, "\n"]);
    }
    text + "--EDGE--\n"
}

fn script(commands: &str) -> String {
    mime(&[("text/x-shellscript", &format!("#!/bin/bash\n{commands}\n"))])
}

fn indented(text: &str, width: usize) -> String {
    text.lines()
        .flat_map(|line| [" ".repeat(width), line.to_owned(), "\n".to_owned()])
        .collect()
}

fn karpenter(family: &str, user_data: &str) -> String {
    format!(
        "apiVersion: karpenter.k8s.aws/v1\n\
         kind: EC2NodeClass\nspec:\n  amiSelectorTerms:\n    - alias: {family}@latest\n  \
         userData: |\n{}",
        indented(user_data, 4)
    )
}

fn eksctl(node_config: &str) -> String {
    format!(
        "kind: ClusterConfig\nmanagedNodeGroups:\n  - overrideBootstrapCommand: |\n{}",
        indented(node_config, 6)
    )
}

fn launch_template(more: &str, user_data: &str) -> String {
    format!(
        r#"{{"LaunchTemplateData": {{{more}"UserData": "{}"}}}}"#,
        base64(user_data)
    )
}

#[test]
fn every_case_gives_its_result() {
    for case in cases("userdata/") {
        let findings = if case.file.contains("fragment-") {
            as_fragment(&case.bytes)
        } else {
            lint(&case.bytes)
        };
        case.assert_is_met_by(&findings);
    }
}

#[test]
fn a_fragment_is_an_error_as_final_user_data() {
    assert_eq!(
        alarms(&lint(read(
            "tests/cases/userdata/ok-fragment-karpenter-script.txt"
        ))),
        ["nodeconfig-missing"]
    );
    assert_eq!(
        alarms(&lint(read(
            "tests/cases/userdata/ok-fragment-managed-nodegroup.txt"
        ))),
        ["cluster-missing"]
    );
}

#[test]
fn the_projects_own_examples_raise_no_alarm() {
    for (folder, fragment) in [("tests/config-sources", false), ("config", true)] {
        let files = std::fs::read_dir(in_checkout(folder))
            .unwrap()
            .map(|entry| entry.unwrap().path());
        for path in
            files.filter(|path| !path.ends_with("schema.json") && !path.ends_with("blocklist.c"))
        {
            let findings = check(
                "f",
                std::fs::read(&path).unwrap(),
                &Options {
                    fragment,
                    baked: true,
                    ..Options::default()
                },
            );
            assert!(
                alarms(&findings).is_empty(),
                "{}: {findings:#?}",
                path.display()
            );
        }
    }
}

#[test]
fn what_user_data_prints_raises_no_alarm() {
    let generated =
        |name| String::from_utf8(read(&format!("tests/frozen-output/{name}-https"))).unwrap();
    let group = format!(
        "kind: ClusterConfig\nnodeGroups:\n  - name: a\n{}",
        indented(&generated("eksctl"), 4)
    );
    for text in [generated("mime"), generated("karpenter"), group] {
        let findings = check(
            "f",
            text.into_bytes(),
            &Options {
                fragment: true,
                ..Options::default()
            },
        );
        assert!(alarms(&findings).is_empty(), "{findings:#?}");
    }
}

#[test]
fn the_manual_lists_every_rule() {
    assert_documented("docs/lint.md", rules::ALL);
}

#[test]
fn ignoring_what_hid_the_cluster_does_not_hide_that_it_is_missing() {
    let options = Options {
        ignore: vec!["key-case".to_owned()],
        ..Options::default()
    };
    let findings = check(
        "f",
        node_config("").replace("spec:", "Spec:").into_bytes(),
        &options,
    );
    assert_eq!(alarms(&findings), ["cluster-missing"]);
}

#[test]
fn lint_takes_and_refuses_what_the_gate_does() {
    let with = |more: &str, script: &str| {
        mime(&[
            ("application/node.eks.aws", &(node_config("") + more)),
            ("text/x-shellscript", script),
        ])
    };
    let gate = |text: &str| {
        prejoin_core::source::find("f", text.as_bytes(), prejoin_core::source::Accept::Anything)?
            .map(prejoin_core::source::Found::parse)
            .transpose()
    };
    let fails = |text: &str| {
        (
            gate(text).is_err(),
            lint(text).iter().any(|found| found.finding.is_error()),
        )
    };
    let script = "#!/bin/sh\ntrue";
    assert_eq!(
        fails(&with(
            "metadata:\n  annotations:\n    prejoin.io/rules: |\n      repair: all\n",
            script
        )),
        (true, true)
    );
    assert_eq!(
        fails(&with(
            "metadata:\n  annotations:\n    prejoin/config: '...'\n",
            script
        )),
        (false, false)
    );
    assert_eq!(fails("{}"), (false, false));
    // To Go, a line that only starts as the boundary does is none.
    let boundary = with("", script)
        .lines()
        .find(|line| line.starts_with("--"))
        .unwrap()
        .to_owned();
    assert_eq!(
        fails(&with(
            "",
            &format!("#!/bin/sh\nprejoin \\\n{boundary}ar \\\n --baz")
        )),
        (false, false)
    );
}

#[test]
fn a_node_config_part_in_utf_16_is_an_error() {
    let utf_16: Vec<_> = node_config("")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    assert_eq!(
        alarms(&lint(mime(&[(
            "application/node.eks.aws",
            &base64(utf_16)
        )]))),
        ["encoding"]
    );
}

/// Its driver refuses XDP on a type with one queue, which shows that a config has been tried on that type.
fn on_an_older_ami() -> Options {
    Options {
        ena: "2.16.1".parse().ok(),
        ..Options::default()
    }
}

#[test]
fn utf_16_without_a_mark_is_an_error_that_names_it() {
    let utf_16: Vec<_> = script("true")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for input in [base64(&utf_16).into_bytes(), utf_16] {
        let [Diagnosis { finding, .. }] = &lint(input)[..] else {
            panic!("not one finding")
        };
        assert!(
            finding.is_error() && finding.message.contains("UTF-16 without a byte-order mark"),
            "{finding}"
        );
    }
}

#[test]
fn nodeadm_init_is_an_error_where_it_runs_before_the_rest_of_the_boot() {
    for (kind, text, wanted) in [
        ("text/cloud-boothook", "#!/bin/sh\nnodeadm init", "error"),
        ("text/cloud-config", "bootcmd: [nodeadm init]", "error"),
        ("text/cloud-config", "runcmd: [nodeadm init]", "warning"),
    ] {
        sources::assert_says(
            &lint(mime(&[(kind, text)])),
            &[&format!("{wanted} nodeadm-init")],
        );
    }
}
