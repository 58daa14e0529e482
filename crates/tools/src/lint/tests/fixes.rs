//! The rules for kubelet, launchers, written files and the installer. In each row, the second input is the first with
//! the finding's fix applied, and the third is a near miss.

use super::*;
use crate::launch::generate::Installer;
use crate::lint::rules::*;
use prejoin_core::finding::DiagnosticRule;

const TAINT: &str = "karpenter.sh/unregistered:NoExecute";

pub struct Fix {
    pub rule: &'static DiagnosticRule,
    pub broken: String,
    words: &'static str,
    fixed: String,
    near_miss: String,
}

fn fix(
    rule: &'static DiagnosticRule,
    broken: String,
    words: &'static str,
    fixed: String,
    near_miss: String,
) -> Fix {
    Fix {
        rule,
        broken,
        words,
        fixed,
        near_miss,
    }
}

pub fn kubelet(settings: &str) -> String {
    format!("{HEAD}spec:\n  kubelet: {{{settings}}}\n")
}

/// With the cluster in a part before them.
fn parts(node_configs: &[&str]) -> String {
    mime(
        &node_configs
            .iter()
            .map(|text| ("application/node.eks.aws", *text))
            .collect::<Vec<_>>(),
    )
}

pub fn settings(settings: &str) -> String {
    parts(&[&kubelet(settings)])
}

fn node_class(spec: &str, user_data: &str) -> String {
    karpenter("al2023", user_data) + &indented(spec, 2)
}

fn custom(user_data: &str) -> String {
    node_class("amiFamily: Custom", user_data)
}

fn commands(list: &[&str]) -> String {
    let entries = list
        .iter()
        .map(|command| format!("      - |\n{}", indented(command, 8)));
    "kind: ClusterConfig\nnodeGroups:\n  - preBootstrapCommands:\n".to_owned()
        + &entries.collect::<String>()
}

pub fn drop_in(end_word: &str, text: &str) -> String {
    format!("cat >/etc/eks/nodeadm.d/a.yaml <<{end_word}\n{text}E")
}

fn installer_1(policy: &str) -> String {
    let released = String::from_utf8(read("tests/frozen-output/mime-https")).unwrap();
    let (_, script) = released.split_once("#!/bin/bash\n").unwrap();
    let (script, _) = script.split_once("\n--//--").unwrap();
    script
        .replace("policy=block", &format!("policy={policy}"))
        .replace("0123456789abcdef", &"a".repeat(16))
}

fn installer(policy: &str) -> String {
    let url = "https://example.com/prejoin".parse().unwrap();
    let installer = Installer::new(&url, [("x86_64", "a".repeat(64))].into());
    installer.script(&prejoin_core::config::Config::parse(&format!("onFailure: {policy}")).unwrap())
}

fn with_policy(policy: &str, commands: &str) -> String {
    script(commands).replacen(
        "spec:\n",
        &format!("spec:\n  prejoin: {{onFailure: {policy}}}\n"),
        1,
    )
}

#[rustfmt::skip]
fn of_kubelet() -> Vec<Fix> {
    let (cpus, emptied) = ("reservedSystemCPUs: '0'", "systemReservedCgroup: '', kubeReservedCgroup: ''");
    let gate = "featureGates: {InstanceIdNodeName: true}";
    let taints = |list: &str| format!("--register-with-taints={list}");
    vec![
        fix(&KUBELET_VALUE, settings("config: {containerLogMaxSize: 10MB}"), "`500Mi`", settings("config: {containerLogMaxSize: 10Mi}"),
            settings("config: {containerLogMaxSize: 10MB}, flags: [--container-log-max-size=10M]")),
        fix(&KUBELET_CLASH, settings(&format!("config: {{{cpus}}}")), "kubeReservedCgroup: \"\"", settings(&format!("config: {{{cpus}, {emptied}}}")),
            parts(&[&kubelet("flags: [--reserved-cpus=0]"), &kubelet(&format!("config: {{{emptied}}}"))])),
        fix(&KUBELET_CLASH, settings(&format!("config: {{{cpus}, enforceNodeAllocatable: [pods, kube-reserved]}}")), "also take `kube-reserved` out of `enforceNodeAllocatable`",
            settings(&format!("config: {{{cpus}, {emptied}, enforceNodeAllocatable: [pods]}}")), settings("config: {enforceNodeAllocatable: [pods, kube-reserved]}")),
        fix(&KUBELET_CLASH, node_class("", &kubelet("config: {imageGCHighThresholdPercent: 50}")), "less than 50",
            node_class("", &kubelet("config: {imageGCHighThresholdPercent: 50, imageGCLowThresholdPercent: 49}")),
            node_class("kubelet: {imageGCLowThresholdPercent: 40, kubeReserved: {cpu: 'vcpus * 10'}}", &kubelet("config: {imageGCHighThresholdPercent: 50}"))),
        fix(&KUBELET_FEATURE_GATE, settings(&format!("config: {{{gate}}}")), "to `spec.featureGates`", node_config(&format!("  {gate}")),
            settings("config: {featureGates: {NodeSwap: true}}")),
        fix(&KEY_MISPLACED, settings(gate), "under `spec`:", node_config(&format!("  {gate}")), settings("config: {featureGates: {}}")),
        fix(&KEY_MISPLACED, settings(cpus), "kubeReservedCgroup: \"\"", settings(&format!("config: {{{cpus}, {emptied}}}")), settings("config: {reservedSystemCPUs: ''}")),
        fix(&KUBELET_FLAG, settings("flags: [--register-schedulable=true]"), "remove it", settings("flags: []"), settings("flags: [--register-node=true]")),
        fix(&KUBELET_FLAG, settings(r#"flags: ["--v=2\n", --max-pods=9]"#), "on one line", settings("flags: [--v=2, --max-pods=9]"), settings(r#"flags: ["--v=2 \\\n --max-pods=9\n"]"#)),
        fix(&KUBELET_TAINT, settings("config: {registerWithTaints: [{key: a}]}"), "NoSchedule", settings("config: {registerWithTaints: [{key: a, effect: NoSchedule}]}"), settings("config: {registerWithTaints: []}")),
        fix(&TAINTS_REPLACED, settings(&format!("flags: ['{}', '{}']", taints("a:NoSchedule"), taints("b:NoSchedule"))), "in one list",
            settings(&format!("flags: ['{}']", taints("a:NoSchedule,b:NoSchedule"))),
            settings(&format!("config: {{registerWithTaints: [{{key: a, effect: NoSchedule}}]}}, flags: ['{}']", taints("b:NoSchedule,a:NoSchedule")))),
    ]
}

#[rustfmt::skip]
fn of_launchers() -> Vec<Fix> {
    let tainted = |list: &str| kubelet(&format!("flags: ['--register-with-taints={list}']"));
    let listed = kubelet("config: {registerWithTaints: [{key: a, effect: NoSchedule}]}");
    let hard = |signal: &str| format!("evictionHard: {{{signal}}}");
    let (class_hard, group_taints) = (format!("kubelet: {{{}}}", hard("memory.available: 1Gi")), "    taints: [{key: b, effect: NoSchedule}]");
    let (valid, padding) = (script("true"), |size| "#".repeat(size));
    let bare = |family: &str, spec: &str| karpenter(family, "").replace("userData: |", spec);
    let (high, template) = ("kubelet: {imageGCHighThresholdPercent: 70}", "    launchTemplate: {id: lt-1}");
    vec![
        fix(&KUBELET_CLASH, bare("al2023", high), "less than 70", bare("al2023", &high.replace('}', ", imageGCLowThresholdPercent: 60}")), bare("bottlerocket", high)),
        fix(&KARPENTER_TAINT, bare("al2023", "amiFamily: Custom").replace("alias: al2023@latest", "id: ami-1"), "add a NodeConfig", custom(&parts(&[&tainted(TAINT)])), bare("al2023", "amiFamily: AL2023")),
        fix(&KARPENTER_TAINT, node_class("", &tainted("karpenter.sh/unregistered:NoSchedule")), "NodePool", node_class("", HEAD), node_class("", &tainted("karpenter.sh/unregistered=true:NoExecute"))),
        fix(&KARPENTER_TAINT, node_class("", &script(&drop_in("E", &tainted("a=$A:NoSchedule")))), "NodePool", node_class("", &valid), node_class("", &script(&drop_in("E", &tainted("a:NoSchedule,$MORE"))))),
        fix(&KARPENTER_TAINT, custom(&script(&format!("# {TAINT}\ntrue # {TAINT}"))), "add `--register", custom(&parts(&[&tainted(TAINT)])), custom(&script(&format!("/opt/join {TAINT} # a")))),
        fix(&AL2_VARIABLE, node_class("", &script("USE_MAX_PODS=false")), "EC2NodeClass's `spec.kubelet`", node_class("kubelet: {maxPods: 9}", &valid), node_class("", &script("USE_MAX_PODS=false /opt/join"))),
        fix(&AL2_VARIABLE, node_class("", &script("KUBELET_EXTRA_ARGS=--register-with-taints=a:NoSchedule")), "taints in the NodePool", node_class("", &valid), node_class("", &script("ARGS=--v=2"))),
        fix(&EKSCTL_LAUNCH_TEMPLATE, commands(&["true"]) + template, "launch template's user data", commands(&[]) + template, commands(&[]).replace("ands:", "ands: []") + template),
        fix(&EKSCTL_LAUNCH_TEMPLATE, eksctl(HEAD) + template, "launch template's user data", eksctl("").replace(": |", ":") + template, eksctl(HEAD) + "    launchTemplate:"),
        fix(&KARPENTER_MIME, node_class("", &valid.replace("MIME-", "Mime-")), "`MIME-Version: 1.0` the first line", node_class("", &valid), valid.replace("MIME-", "Mime-")),
        fix(&KARPENTER_OVERRIDES, node_class("", &kubelet("config: {maxPods: 9}")), "EC2NodeClass's `spec.kubelet`", node_class("kubelet: {maxPods: 9}", HEAD),
            node_class("kubelet: {maxPods: 9}", &kubelet("config: {maxPods: 9, registryBurst: 9}"))),
        fix(&KARPENTER_OVERRIDES, node_class(&class_hard, &kubelet(&format!("config: {{{}}}", hard("memory.available: 2Gi")))), "keep it only", node_class(&class_hard, HEAD),
            node_class(&class_hard, &kubelet(&format!("config: {{{}}}", hard("nodefs.available: 5%"))))),
        fix(&KARPENTER_OVERRIDES, node_class("", &listed), "NodePool", node_class("", HEAD), parts(&[&listed])),
        fix(&KARPENTER_TAINT, node_class("", &tainted("a:NoSchedule")), "NodePool", node_class("", HEAD), node_class("", &tainted(&format!("a:NoSchedule,{TAINT}")))),
        fix(&KARPENTER_TAINT, node_class("", &script(&drop_in("E", &listed))), "NodePool", node_class("", &valid), node_class("", &script(&drop_in("E", &kubelet("config: {maxPods: 9}"))))),
        fix(&KARPENTER_TAINT, custom(&parts(&[])), "add `--register-with-taints=karpenter.sh/unregistered:NoExecute`", custom(&parts(&[&tainted(TAINT)])), custom(&script(&format!("/opt/join --taint {TAINT}")))),
        fix(&KARPENTER_TAINT, custom(&parts(&[&tainted("a:NoSchedule")])), "to this list", custom(&parts(&[&tainted(&format!("a:NoSchedule,{TAINT}"))])), parts(&[&tainted("a:NoSchedule")])),
        fix(&TAINTS_REPLACED, eksctl(&tainted("a:NoSchedule")) + group_taints, "node group's `taints`", eksctl(HEAD) + group_taints, eksctl(&tainted("a:NoSchedule,b:NoSchedule")) + group_taints),
        fix(&NODECONFIG_KIND, eksctl(&valid), "remove the MIME headers", eksctl(&node_config("")), commands(&["true"])),
        fix(&NODECONFIG_WRONG_PART, commands(&[HEAD]), "in `overrideBootstrapCommand`", eksctl(HEAD), commands(&[&drop_in("E", HEAD)])),
        fix(&WRONG_TYPE, commands(&[]) + "      - echo a: b", "under `- |`", commands(&["echo a: b"]), commands(&[]) + "      - echo a:b"),
        fix(&KUBELET_CLASH, commands(&[]) + "    kubeletExtraConfig: {imageGCLowThresholdPercent: 90}", "more than 90",
            commands(&[]) + "    kubeletExtraConfig: {imageGCLowThresholdPercent: 90, imageGCHighThresholdPercent: 91}",
            eksctl(&kubelet("flags: [--image-gc-high-threshold=95]")) + "    kubeletExtraConfig: {imageGCLowThresholdPercent: 90}"),
        fix(&KEY_TWICE, commands(&["a"]) + "nodeGroups: []", "merge", commands(&["a"]), commands(&["a"]) + "managedNodeGroups: []"),
        fix(&TOO_LARGE, commands(&[&padding(8100), &padding(8100)]), "download", commands(&["curl a"]), commands(&[&padding(13000)])),
        fix(&TOO_LARGE, node_class("", &script(&padding(14000))), "download", node_class("", &script("curl a")), script(&padding(14000))),
    ]
}

#[rustfmt::skip]
fn of_scripts() -> Vec<Fix> {
    let own = |text: &str| format!("#!/bin/sh\nF=/root/a.yaml\ncat <<E | tee $F\n{text}E\nnodeadm init --config-source=file://$F --skip run");
    let whole = node_config("").replace("alder\n", "$NAME\n").replace(&certificate(), "$(cat /ca)");
    let no_cidr = whole.replace("    cidr: 172.20.0.0/16\n", "");
    let label = kubelet("flags: ['--node-labels=a=${ZONE}']");
    let [one, two] = [installer_1("block"), installer("block")];
    let emptied = ["$policy", "$gate", "$file", "$sum", "$arch", "$url"].iter().fold(one.clone(), |text, name| text.replace(name, ""));
    let cloud_config = |text: &str| mime(&[("text/cloud-config", &format!("write_files:\n  - path: /etc/eks/nodeadm.d/a.yml\n    content: |\n{}", indented(text, 6)))]);
    vec![
        fix(&CLUSTER_MISSING, own(&no_cidr), "describe-cluster", own(&whole), own(&(no_cidr.clone() + "    $MORE\n"))),
        fix(&UNRENDERED_TEMPLATE, script(&drop_in("'E'", &label)), "render", script(&drop_in("'E'", &label.replace("${ZONE}", "b"))), script(&drop_in("E", &label))),
        fix(&KUBELET_FLAG, script(&drop_in("-E", &kubelet("flags: [--max-pod=9]").replace('\n', "\n\t"))), "`--max-pods`", script(&drop_in("E", &kubelet("flags: [--max-pods=9]"))),
            script(&(drop_in("E", &kubelet("flags: [FLAG]")) + "\nsed -i s/FLAG/--v=2/ /etc/eks/nodeadm.d/a.yaml"))),
        fix(&NODECONFIG_KIND, cloud_config("kind: KubeletConfiguration"), "apiVersion", cloud_config(HEAD), cloud_config("a: b").replace("a.yml", "a.txt")),
        fix(&NODEADM_INIT, own(&whole).replace(" --skip run", ""), "first put the whole NodeConfig in the user data", script("true"), own(&whole)),
        fix(&AL2_VARIABLE, script("export KUBELET_EXTRA_ARGS=--v=2"), "`spec.kubelet.flags`", settings("flags: [--v=2]"), script("KUBELET_EXTRA_ARGS=--v=2\n/opt/join ${KUBELET_EXTRA_ARGS}")),
        fix(&AL2_VARIABLE, script("cat >/etc/profile.d/a.sh <<E\nexport USE_MAX_PODS=false\nE"), "`maxPods`", settings("config: {maxPods: 9}"), script("# USE_MAX_PODS=false\necho USE_MAX_PODS=false\nUSE_MAX_PODS=false /opt/join")),
        fix(&PREJOIN_INSTALLER, with_policy("block", &emptied), "installer 2", with_policy("block", &two), with_policy("block", &one)),
        fix(&PREJOIN_INSTALLER, with_policy("block", &two[..two.len() / 2]), "generate it again", with_policy("block", &two), with_policy("block", &format!("export HTTPS_PROXY=http://p\n{two}\necho done"))),
        fix(&PREJOIN_INSTALLER, with_policy("block", &two.replace("--on-failure block", "--on-failure ${policy}")), "generate it again", with_policy("block", &two), with_policy("block", "prejoin install --on-failure ${policy}")),
        fix(&PREJOIN_INSTALLER, with_policy("block", &indented(&one, 2)), "indentation", with_policy("block", &one), with_policy("block", &one.replace("\nchmod", "\n  chmod"))),
        fix(&PREJOIN_INSTALLER, with_policy("block", &indented(&two, 2)), "indentation", with_policy("block", &two), with_policy("block", &two.replace('\n', "\r\n"))),
        fix(&PREJOIN_INSTALLER, with_policy("block", &one.replacen(&"a".repeat(24), "", 1)), "generate it again", with_policy("block", &one), with_policy("block", &format!("{one}\ncase $A in\nx86_64) echo amd64 ;;\nesac"))),
        fix(&PREJOIN_INSTALLER, with_policy("block", &two.replacen(&"a".repeat(24), "", 1)), "generate it again", with_policy("block", &two), with_policy("block", &two.replace(&"a".repeat(64), "$SUM"))),
        fix(&SCRIPT_HERE_DOCUMENT, script("cat <<E\na\n\tE\ntrue"), "white space", script("cat <<E\na\nE\ntrue"), script("cat <<-E\na\n\tE\ntrue")),
        fix(&SCRIPT_HERE_DOCUMENT, script("cat <<END\na\nEOF\ntrue"), "add a line", script("cat <<END\na\nEND\ntrue"), script("cat <<E\n E\nnodeadm init\nE\nlet a=1<<2")),
        fix(&AL2_VARIABLE, script("export KUBELET_EXTRA_ARGS=\"$KUBELET_EXTRA_ARGS --v=2\""), "`spec.kubelet.flags`", settings("flags: [--v=2]"), script("KUBELET_EXTRA_ARGS=--v=2\nA=\"$KUBELET_EXTRA_ARGS\"")),
        fix(&AL2_VARIABLE, script("KUBELET_EXTRA_ARGS=--v=2\necho $KUBELET_EXTRA_ARGS"), "`spec.kubelet.flags`", settings("flags: [--v=2]"), script("KUBELET_EXTRA_ARGS=--v=2\necho $KUBELET_EXTRA_ARGS >/opt/args")),
        fix(&PREJOIN_POLICY, with_policy("taint", &one), "`--on-failure taint`", with_policy("taint", &installer_1("taint")), with_policy("taint", "prejoin install --now")),
        fix(&PREJOIN_POLICY, commands(&["cat >/etc/prejoin/config.yaml <<E\nonFailure: join\nE", &two]), "generate it again",
            commands(&["cat >/etc/prejoin/config.yaml <<E\nonFailure: join\nE", &installer("join")]), commands(&[&two])),
    ]
}

pub fn all() -> Vec<Fix> {
    [of_kubelet, of_launchers, of_scripts]
        .into_iter()
        .flat_map(|of| of())
        .collect()
}

#[test]
fn each_input_gives_one_alarm_whose_fix_ends_it() {
    for Fix {
        rule,
        broken,
        words,
        fixed,
        ..
    } in all()
    {
        let findings = lint(&broken);
        assert!(
            alarms(&findings) == [rule.name] && findings[0].finding.fix.contains(words),
            "{broken}\n{findings:#?}"
        );
        assert!(
            alarms(&lint(&fixed)).is_empty(),
            "{fixed}\n{:#?}",
            lint(&fixed)
        );
    }
}

#[test]
fn a_near_miss_raises_no_alarm() {
    for Fix { near_miss, .. } in all() {
        assert!(
            alarms(&lint(&near_miss)).is_empty(),
            "{near_miss}\n{:#?}",
            lint(&near_miss)
        );
    }
}

#[test]
fn what_depends_on_the_release_is_a_warning() {
    let severity = |text: &str| lint(settings(text))[0].finding.severity;
    assert_eq!(
        severity("flags: [--pod-infra-container-image=a]"),
        Severity::Warning
    );
    assert_eq!(severity("flags: [--iptables-drop-bit=15]"), Severity::Error);
    assert_eq!(
        severity("config: {shutdownGracePeriod: 20s}"),
        Severity::Warning
    );
    assert_eq!(
        severity("config: {shutdownGracePeriodCriticalPods: 60s}"),
        Severity::Warning
    );
    assert_eq!(
        severity("config: {shutdownGracePeriodCriticalPods: 5m}"),
        Severity::Error
    );
}

#[test]
fn a_finding_in_a_written_node_config_has_the_files_own_line() {
    let text = node_class("", &script(&drop_in("E", &kubelet("flags: [--max-pod=9]"))));
    let line = text
        .lines()
        .position(|line| line.contains("--max-pod=9"))
        .unwrap()
        + 1;
    assert_eq!(lint(&text)[0].finding.mark.unwrap().line, line);
}
