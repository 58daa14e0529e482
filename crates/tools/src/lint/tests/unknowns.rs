//! What can still be said where a shell or CloudFormation fills something in, and what cannot.

use super::fixes::{drop_in, kubelet};
use super::sources::assert_says;
use super::*;

fn under_sub(user_data: &str) -> Vec<Diagnosis> {
    as_fragment(format!(
        "LaunchTemplateData:\n  UserData:\n    Fn::Base64: !Sub |\n{}",
        indented(user_data, 6)
    ))
}

#[test]
fn a_variable_does_not_hide_a_fault_that_no_value_could_mend() {
    let with = |line: &str| under_sub(&script("true").replace("    cidr: 172.20.0.0/16", line));
    assert_says(&with("    CIDR: ${Cidr}"), &["warning key-case"]);
    assert_says(&with("     cidr: ${Cidr}"), &["error yaml-syntax"]);
    assert_says(
        &under_sub(&script("/etc/eks/bootstrap.sh ${Name}")),
        &["warning al2-bootstrap"],
    );
    assert_says(&with("    ${Key}: a"), &[]);
    assert_says(&under_sub(&script("nodeadm init ${Flags}")), &[]);
    assert_says(
        &lint(script(&drop_in("E", &kubelet("Flags: [$FLAG]")))),
        &["warning key-case"],
    );
}

#[test]
fn a_variable_that_ends_the_reading_is_a_note() {
    let config = format!(
        "{HEAD}metadata:\n  annotations:\n    prejoin/config: |\n      onFailure: ${{Policy}}\n"
    );
    for text in [config, kubelet("flags: ['--v=2'${More}]")] {
        assert_says(
            &under_sub(&mime(&[("application/node.eks.aws", &text)])),
            &["note user-data-unknown"],
        );
    }
}

#[test]
fn a_written_node_config_is_checked_under_any_path_unless_it_is_edited() {
    let no_cidr = node_config("").replace("    cidr: 172.20.0.0/16\n", "");
    let found = |write: &str, between: &str, url: &str| {
        alarms(&lint(format!(
            "#!/bin/sh\n{write} <<E\n{no_cidr}E\n{between}\nnodeadm init --skip run -c file://{url}"
        )))
    };
    assert_eq!(found("cat >./a.yaml", "", "a.yaml"), ["cluster-missing"]);
    assert_eq!(
        found("cd /tmp; cat >a.yaml", "", "/tmp/a.yaml"),
        ["cluster-missing"]
    );
    for other in [
        "ls -l /etc/a.yaml",
        "rm /tmp/*",
        "sed -i s/a/b/ /etc/*.conf b.yaml",
    ] {
        assert_eq!(
            found("cat >/etc/a.yaml", other, "/etc/a.yaml"),
            ["cluster-missing"],
            "{other}"
        );
    }
    for edit in [
        "sed -i s/a/b/ /etc/*.yaml",
        "cd /etc; yq -i . a.yaml",
        "yq -i . $DIR/a.yaml",
        "cd /etc; echo >>a.yaml",
    ] {
        assert!(
            found("cat >/etc/a.yaml", edit, "/etc/a.yaml").is_empty(),
            "{edit}"
        );
    }
}

#[test]
fn no_clash_is_reported_that_an_unknown_drop_in_could_end() {
    let high = kubelet("config: {imageGCHighThresholdPercent: 70}");
    let found = |commands: &str| {
        alarms(&lint(mime(&[
            ("application/node.eks.aws", &high),
            ("text/x-shellscript", &format!("#!/bin/sh\n{commands}")),
        ])))
    };
    let flag = |flag: &str| drop_in("E", &kubelet(&format!("flags: [{flag}]")));
    for commands in [
        flag("--image-gc-low-threshold=$LOW"),
        flag("$FLAG"),
        "echo $A >/etc/eks/nodeadm.d/a.yaml".to_owned(),
        "cp /opt/a.yaml /etc/eks/nodeadm.d/".to_owned(),
    ] {
        assert!(found(&commands).is_empty(), "{commands}");
    }
    for commands in [
        flag("--node-labels=a=$A"),
        "mkdir -p /etc/eks/nodeadm.d".to_owned(),
    ] {
        assert_eq!(found(&commands), ["kubelet-clash"], "{commands}");
    }
}

#[test]
fn the_drop_ins_of_two_branches_are_not_merged() {
    let [a, b] = ["a", "b"].map(|name| {
        let taint = kubelet(&format!(
            "flags: ['--register-with-taints={name}:NoSchedule']"
        ));
        drop_in("E", &taint).replace("a.yaml", &format!("{name}.yaml"))
    });
    let branches = script(&format!("if nvidia-smi; then\n{a}\nelse\n{b}\nfi"));
    assert_says(&lint(&branches), &[]);
    assert_says(
        &lint(script(&format!("{a}\n{b}"))),
        &["warning taints-replaced"],
    );
    assert_says(
        &lint(karpenter("al2023", &branches)),
        &["warning karpenter-taint"; 2],
    );
}

#[test]
fn a_family_that_is_a_variable_is_not_taken_for_another_system() {
    let found = |user_data: &str| lint(karpenter("${FAMILY}", user_data));
    assert_says(&found(&script("nodeadm init")), &["warning nodeadm-init"]);
    assert_says(&found("[settings.kubernetes]"), &["note not-al2023"]);
}
