//! What holds for any input.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::*;
use prejoin_core::source::{Accept, Found, LoadError, find};
use prejoin_core::testing::cases::{assert_safe_to_print, damaged};
use prejoin_core::testing::seeded;

static INPUTS: LazyLock<Vec<Vec<u8>>> = LazyLock::new(examples::inputs);

#[test]
fn a_secret_on_the_line_of_a_finding_is_not_shown() {
    let inputs = [
        script(&format!("/etc/eks/bootstrap.sh a --token {SECRET}")),
        script(&format!("KEY={SECRET} nodeadm init # {SECRET}")),
        script(&format!(
            "echo HTTPS_PROXY=http://me:{SECRET}@p >>/etc/environment"
        )),
        script(&format!("mount -o pass={SECRET} //a /var/lib/containerd")),
        script(&format!("ip link set ens5 mtu $(get {SECRET})")),
        mime(&[("text/x-shellscript", &format!("login {SECRET}"))]),
        script("true").replace("\n\n#!/bin/bash", &format!("\n{SECRET}")),
        node_config(&format!("  password: {SECRET}")),
        node_config(&format!("  instance: {{environment: {{TOKEN: {SECRET}}}}}")),
        node_config(&format!("  instance: \"{SECRET}")),
        node_config(&format!(
            "  kubelet: {{flags: ['--node-labels=a={SECRET}!', '{SECRET}', '$(a {SECRET})']}}"
        )),
        node_config(&format!(
            "  kubelet: {{flags: ['--fail-swap-on {SECRET}', '--token={SECRET}', '--v={SECRET}']}}"
        )),
        node_config(&format!(
            "  kubelet: {{config: {{hairpinMode: {SECRET}, kubeReserved: {{cpu: {SECRET}}}}}}}"
        )),
        script(&format!("export KUBELET_EXTRA_ARGS=--token={SECRET}")),
        node_config(&format!("  containerd: {{config: 'password = {SECRET}'}}")),
        node_config("").replace("https://", &format!("http://me:{SECRET}@")),
        node_config("").replace("172.20.0.0/16", SECRET),
        format!(
            r#"{{"kind":"NodeConfig","a":"{SECRET}","apiVersion":"node.eks.aws/v1alpha1","b":"{SECRET}"}}"#
        ),
    ];
    for input in inputs {
        let report = serde_json::to_string(&lint(&input)).unwrap();
        assert!(
            report != "[]" && !report.contains(SECRET),
            "{input}\n{report}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, ..seeded() })]

    #[test]
    fn damaged_user_data_gives_only_findings_that_are_safe_to_print(
        input in select(&INPUTS[..]),
        edits in prop::collection::vec(any::<(Index, Index)>(), 1..6),
    ) {
        assert_safe_to_print(&lint(damaged(&input, &edits)));
    }

    /// Each block has an MTU of its own, which lint names for the block that it takes to win.
    #[test]
    fn the_gate_and_lint_agree(
        forms in prop::collection::vec((0..5_usize, any::<bool>()), 1..4),
        edits in prop::collection::vec(any::<(Index, Index)>(), 0..3),
    ) {
        let parts = forms.iter().zip(3001..).map(|((form, is_encoded), mtu)| {
            let config = format!("{{interfaces: [{{match: {{driver: ena}}, mtu: {mtu}}}]}}");
            let annotation = format!("metadata:\n  annotations:\n    prejoin/config: |\n      {config}\n");
            let block = [annotation, format!("spec:\n  prejoin: {config}\n"), "spec:\n  prejoin:\n".into(), String::new(), format!("prejoin: {config}\n")];
            let text = format!("{HEAD}{}", block[*form]);
            if *is_encoded { base64(text) } else { text }
        });
        let parts: Vec<_> = parts.collect();
        let parts: Vec<_> = parts.iter().map(|body| ("application/node.eks.aws", body.as_str())).collect();
        let input = damaged(mime(&parts).as_bytes(), &edits);
        let findings = crate::lint::check_delivered("f", input.clone());
        let context = format!("{}\n{findings:#?}", input.escape_ascii());
        let by_lint = findings.iter().find(|found| found.rule == "cni-mtu").map(|found| found.finding.message.clone());
        match find("f", &input, Accept::ExtensionBlockOnly).and_then(|found| found.map(Found::parse).transpose()) {
            Err(LoadError::Input { .. } | LoadError::Misplaced { is_in_node_config: true, .. }) => prop_assert!(findings.iter().any(|found| found.finding.is_error()), "{context}"),
            Ok(Some(loaded)) => {
                let by_gate = crate::lint::instances::cni_advice(&loaded.config).map(|advice| advice.message);
                let is_for_ena = loaded.text.contains("driver: ena") || by_lint.is_some();
                prop_assert!(by_lint == by_gate || !is_for_ena, "{context}");
            }
            _ => prop_assert_eq!(by_lint, None, "{}", context),
        }
    }

    #[test]
    fn any_script_is_read_to_its_end(commands in "([ \n\\\\'\"`$(){}<>|&;#=é-]|if |sudo |a|E){0,40}") {
        let findings = lint(script(&format!("nodeadm init\n{commands}")));
        let others: Vec<_> = alarms(&findings).into_iter().filter(|rule| *rule != "script-here-document").collect();
        prop_assert_eq!(others, ["nodeadm-init"]);
    }

    #[test]
    fn noise_is_an_error(bytes in prop::collection::vec(any::<u8>(), 0..64)) {
        let findings = lint(bytes);
        assert_safe_to_print(&findings);
        prop_assert!(findings[0].finding.is_error());
    }
}
