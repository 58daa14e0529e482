//! What holds for any input.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use crate::testing::cases::{assert_safe_to_print, damaged};
use crate::testing::seeded;

static INPUTS: LazyLock<Vec<String>> = LazyLock::new(examples::inputs);

#[test]
fn a_secret_on_the_line_of_a_finding_is_not_shown() {
    let inputs = [
        script(&format!("/etc/eks/bootstrap.sh a --token {SECRET}")),
        script(&format!("KEY={SECRET} nodeadm init # {SECRET}")),
        script(&format!("echo HTTPS_PROXY=http://me:{SECRET}@p >>/etc/environment")),
        script(&format!("mount -o pass={SECRET} //a /var/lib/containerd")),
        script(&format!("ip link set ens5 mtu $(get {SECRET})")),
        mime(&[("text/x-shellscript", &format!("login {SECRET}"))]),
        script("true").replace("\n\n#!/bin/bash", &format!("\n{SECRET}")),
        node_config(&format!("  password: {SECRET}")),
        node_config(&format!("  instance: {{environment: {{TOKEN: {SECRET}}}}}")),
        node_config(&format!("  instance: \"{SECRET}")),
        node_config(&format!("  kubelet: {{flags: ['--node-labels=a={SECRET}!', '{SECRET}', '$(a {SECRET})']}}")),
        node_config(&format!("  containerd: {{config: 'password = {SECRET}'}}")),
        node_config("").replace("https://", &format!("http://me:{SECRET}@")),
        node_config("").replace("172.20.0.0/16", SECRET),
        format!(r#"{{"kind":"NodeConfig","a":"{SECRET}","apiVersion":"node.eks.aws/v1alpha1","b":"{SECRET}"}}"#),
    ];
    for input in inputs {
        let report = serde_json::to_string(&lint(&input)).unwrap();
        assert!(report != "[]" && !report.contains(SECRET), "{input}\n{report}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, ..seeded() })]

    #[test]
    fn damaged_user_data_gives_only_findings_that_are_safe_to_print(
        input in select(&INPUTS[..]),
        edits in prop::collection::vec(any::<(Index, Index)>(), 1..6),
    ) {
        assert_safe_to_print(&lint(damaged(input.as_bytes(), &edits)));
    }

    #[test]
    fn any_script_is_read_to_its_end(commands in "([ \n\\\\'\"`$(){}<>|&;#=é-]|if |sudo |a|E){0,40}") {
        let findings = lint(script(&format!("nodeadm init\n{commands}")));
        prop_assert_eq!(alarms(&findings), ["nodeadm-init"]);
    }

    #[test]
    fn noise_is_an_error(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
        let findings = lint(bytes);
        assert_safe_to_print(&findings);
        prop_assert!(findings[0].finding.is_error());
    }
}
