//! For each rule, input that fires it and a near miss that does not.

use super::*;
use crate::lint::rules::*;
use prejoin_core::finding::DiagnosticRule;

const SCRIPT: &str = "text/x-shellscript";
const PREJOIN: &str = "  prejoin: {interfaces: [{match: {driver: ena}, xdp: native}]}\n";

struct Example {
    rule: &'static DiagnosticRule,
    fires: Vec<u8>,
    misses: Vec<u8>,
}

fn pair(
    rule: &'static DiagnosticRule,
    fires: impl Into<Vec<u8>>,
    misses: impl Into<Vec<u8>>,
) -> Example {
    Example {
        rule,
        fires: fires.into(),
        misses: misses.into(),
    }
}

/// `valid` with its first `from` changed in two ways.
fn edits(
    rule: &'static DiagnosticRule,
    valid: &str,
    from: &str,
    fires: &str,
    misses: &str,
) -> Example {
    assert!(valid.contains(from), "{from}");
    pair(
        rule,
        valid.replacen(from, fires, 1),
        valid.replacen(from, misses, 1),
    )
}

fn specs(rule: &'static DiagnosticRule, fires: &str, misses: &str) -> Example {
    pair(
        rule,
        node_config(&indented(fires, 2)),
        node_config(&indented(misses, 2)),
    )
}

fn flags(rule: &'static DiagnosticRule, fires: &str, misses: &str) -> Example {
    let [fires, misses] = [fires, misses].map(|flag| format!("kubelet:\n  flags:\n    - {flag}"));
    specs(rule, &fires, &misses)
}

fn scripts(rule: &'static DiagnosticRule, fires: &str, misses: &str) -> Example {
    pair(rule, script(fires), script(misses))
}

fn parts(rule: &'static DiagnosticRule, fires: (&str, &str), misses: (&str, &str)) -> Example {
    pair(rule, mime(&[fires]), mime(&[misses]))
}

fn installing(parts: &[&str]) -> String {
    let parts = parts.iter().map(|body| ("application/node.eks.aws", *body));
    mime(
        &parts
            .chain([(SCRIPT, "#!/bin/sh\n/opt/prejoin install --now")])
            .collect::<Vec<_>>(),
    )
}

fn on_instance_type(name: &str) -> String {
    let block = format!(
        "{HEAD}metadata: {{annotations: {{prejoin/config: 'interfaces: [{{match: {{driver: ena}}, xps: {{cpus: 0}}}}]'}}}}"
    );
    eksctl(&block)
        + &format!("    instanceType: {name}\n    preBootstrapCommands: [/opt/prejoin install]\n")
}

#[rustfmt::skip]
fn of_files() -> Vec<Example> {
    let (valid, toml) = (script("true"), "[settings.kubernetes]\nmax-pods = 9\n");
    let padded = |size: usize| script(&"#".repeat(size - script("").len()));
    vec![
        pair(&UNREADABLE, karpenter("al2023", "#!/bin/sh\ntrue") + " x: [", karpenter("al2023", "#!/bin/sh\nx [")),
        pair(&NOTHING_TO_CHECK, "", "interfaces: []"),
        pair(&NOTHING_TO_CHECK, "apiVersion: v1\nkind: Pod\nspec: {}", node_config("")),
        edits(&NOTHING_TO_CHECK, &karpenter("al2023", "#!/bin/sh\ntrue"), "userData", "userdata", "userData"),
        pair(&NOT_AL2023, karpenter("bottlerocket", toml), karpenter("al2023", HEAD)),
        pair(&USER_DATA_UNKNOWN, "UserData: !Ref Given", launch_template("", &valid)),
        pair(&TOO_LARGE, padded(16385), base64(padded(16384))),
        pair(&ENCODING, base64(gzip(gzip(&valid))), base64(gzip(&valid))),
        pair(&ENCODING, base64(&gzip(&valid)[..99]), base64(&valid)),
        pair(&ENCODING, r##"{"UserData": "#!/bin/sh"}"##, launch_template("", &valid)),
        pair(&ENCODING, karpenter("al2023", &base64(&valid)), karpenter("al2023", &valid)),
        edits(&ENCODING, &format!("UserData: |\n{}", indented(&valid, 2)), "|", "|", "!Base64 |"),
        edits(&ENCODING, &format!("UserData: |\n{}", indented(&valid, 2)), "|", "|", "\n Fn::Base64: |"),
        pair(&BASE64_TWICE, base64(base64(&valid)), base64(&valid) + "\r\n"),
        pair(&OTHER_OS, toml, script(&format!("cat <<E\n{toml}E"))),
        pair(&OTHER_OS, "<powershell>\nStart-EKSBootstrap\n</powershell>", script("echo '<powershell>'")),
    ]
}

#[rustfmt::skip]
fn of_mime() -> Vec<Example> {
    let valid = script("true");
    let crlf = valid.replace('\n', "\r\n");
    let nested = |kind| format!("--IN\nContent-Type: {kind}\n\n#!/bin/sh\n--IN--");
    let named = |name| format!("{SCRIPT}\nContent-Disposition: attachment; filename=\"{name}\"");
    let twice = |second| mime(&[(&named("a.sh"), "#!/bin/sh"), (&named(second), "#!/bin/sh")]);
    vec![
        pair(&MIME_START, format!("\n{valid}"), format!("{valid}\n\n")),
        pair(&MIME_START, format!("\u{feff}{valid}"), format!("\u{feff}{}", node_config(""))),
        pair(&MIME_START, indented(&valid, 2), indented(&node_config(""), 2)),
        pair(&MIME_START, format!("#!/bin/bash\n{valid}"), script("cat <<E\nMIME-Version: 1.0\nE")),
        edits(&MIME_HEADER, &valid, "Content-Type", "Content_Type", "content-type"),
        edits(&MIME_HEADER, &valid, "; boundary", ";\nboundary", ";\n boundary"),
        edits(&MIME_HEADER, &valid, "1.0\n", "1.0\n\n", "1.0\nX-Note: a\n"),
        edits(&MIME_BLANK_LINE, &valid, "script\n\n", "script\n", "script\n\n"),
        edits(&MIME_BLANK_LINE, &valid, "aws\n\n", "aws\n", "aws\n\n\n"),
        edits(&MIME_CONTENT_TYPE, &valid.replace("EDGE", "//"), "\"//\"", "//", "\"//\";"),
        edits(&MIME_CONTENT_TYPE, &valid, SCRIPT, "text/x-shellscript charset=us-ascii", "text/x-shellscript;charset=us-ascii"),
        edits(&MIME_BOUNDARY, &valid, "\"EDGE\"", "\"OTHER\"", "EDGE"),
        edits(&MIME_BOUNDARY, &valid, "true", "--EDGE x", "--EDGEWISE x"),
        edits(&MIME_UNCLOSED, &valid, "--EDGE--\n", "", "--EDGE--"),
        edits(&MIME_UNCLOSED, &valid, "--EDGE--\n", "--EDGE-\n", "--EDGE\n"),
        edits(&MIME_LINE_ENDS, &valid, "--EDGE--\n", "--EDGE--\r\n", "--EDGE-- \n"),
        edits(&MIME_LINE_ENDS, &crlf, "\r\n\r\n--EDGE--", "\n--EDGE--", "\n\r\n--EDGE--"),
        pair(&MIME_VERSION, valid.replace("MIME-Version: 1.0\n", ""), mime(&[]).replace("MIME-Version: 1.0\n", "")),
        pair(&MIME_REQUIRED, launch_template("", &node_config("")), launch_template(r#""ImageId": "ami-1", "#, &node_config(""))),
        edits(&MIME_LOST_PART, &valid, "--EDGE\nContent-Type: text", "--EDGE--\nContent-Type: text", "--EDGE\t\nContent-Type: text"),
        scripts(&MIME_LOST_PART, " --EDGE\nContent-Type: text/plain", "cat <<E\n--MAIL\nContent-Type: text/plain\nE"),
        parts(&MIME_NESTED, ("multipart/mixed; boundary=IN", &nested("application/node.eks.aws")), ("multipart/mixed; boundary=IN", &nested(SCRIPT))),
        parts(&PART_IGNORED, ("text/x-sh", "#!/bin/sh"), ("text/plain", "#!/bin/sh")),
        parts(&PART_IGNORED, ("text/plain", "echo a"), ("application/x-site", "echo a")),
        pair(&PART_FILENAME, twice("a.sh"), twice("b.sh")),
    ]
}

#[rustfmt::skip]
fn of_node_configs() -> Vec<Example> {
    let (valid, part) = (node_config(""), "application/node.eks.aws");
    let annotated = |value| format!("metadata:\n  annotations:\n    a: {value}\n{valid}");
    vec![
        pair(&NODECONFIG_MISSING, "#!/bin/sh\ntrue", "#!/bin/sh\nnodeadm init --skip run -c file:///etc/a.yaml"),
        parts(&NODECONFIG_WRONG_PART, ("application/yaml", HEAD), ("Application/Node.EKS.aws; charset=utf-8", HEAD)),
        parts(&NODECONFIG_WRONG_PART, (SCRIPT, HEAD), (SCRIPT, &format!("#!/bin/sh\ncat >/etc/eks/nodeadm.d/a.yaml <<E\n{HEAD}E"))),
        parts(&NODECONFIG_EMPTY, (part, "---\n# none"), (part, HEAD)),
        edits(&NODECONFIG_KIND, &valid, "kind: NodeConfig", "kind: nodeConfig", "Kind: NodeConfig"),
        pair(&NODECONFIG_KIND, format!("a: b\n---\n{valid}"), format!("# a: b\n---\n{valid}")),
        pair(&NODECONFIG_KIND, karpenter("al2023", "#cloud-config\nruncmd: [a]"), karpenter("al2023", "#!/bin/sh\na")),
        pair(&NODECONFIG_KIND, eksctl("#!/bin/bash\n/etc/eks/bootstrap.sh a"), eksctl(HEAD)),
        pair(&YAML_SYNTAX, format!("--\n{valid}"), format!("---\n{valid}")),
        pair(&YAML_SYNTAX, format!("{valid}\t\n"), format!("{valid} \n")),
        pair(&WRONG_TYPE, annotated("1"), annotated("'1'")),
        pair(&WRONG_TYPE, annotated("{b: c}"), annotated("|\n      b: ${c}")),
        specs(&WRONG_TYPE, "kubelet: {config: {maxPods: '9'}}", "kubelet: {config: {maxPods: 9, newField: a}}"),
        pair(&SECOND_DOCUMENT, format!("{valid}---\n{HEAD}"), format!("{valid}---\n# end\n")),
        specs(&KEY_CASE, "Kubelet: {}", "kubelet: {}"),
        pair(&KEY_CASE, karpenter("al2023", &format!("{HEAD}Spec: {{}}")), eksctl(&format!("{HEAD}Spec: {{}}"))),
        specs(&KEY_MISPLACED, "kubelet: {maxPods: 9}", "kubelet: {config: {maxPods: 9}}"),
        specs(&KEY_MISPLACED, "kubelet: {config: {flags: []}}", "kubelet: {config: {kind: KubeletConfiguration, featureGates: {}}}"),
        specs(&KEY_UNKNOWN, "kublet: {}", "containerd: {baseRuntimeSpec: {kublet: {}}}"),
        specs(&KEY_UNKNOWN, "kubelet: {config: {maxPod: 9}}", "kubelet: {config: {evictionMinimumReclaim: {}}}"),
        specs(&KEY_TWICE, "kubelet: {}\nkubelet: {}", "kubelet: &a {flags: []}\ninstance: {}"),
    ]
}

#[rustfmt::skip]
fn of_values() -> Vec<Example> {
    let (valid, ca) = (node_config(""), certificate());
    vec![
        edits(&CLUSTER_MISSING, &valid, "alder\n", "''\n", "'1'\n"),
        pair(&CLUSTER_MISSING, node_config("    enableOutpost: true"), node_config("    enableOutpost: true\n    id: a")),
        edits(&CLUSTER_ENDPOINT, &valid, "https://", "http://", ""),
        edits(&CLUSTER_CA, &valid, &ca, &ca[1..], &format!("|\n      {}\n      {}", &ca[..9], &ca[9..])),
        edits(&CLUSTER_CA, &valid, &ca, &base64(&ca), &ca),
        edits(&CLUSTER_CA, &valid, &ca, &ca[..44], &ca),
        edits(&CLUSTER_CIDR, &valid, "172.20.0.0/16", "172.20.0.0", "fd00::/108"),
        edits(&CIDR_LIKE_VPC, &valid, "172.20.0.0", "10.0.0.0", "10.100.0.0"),
        edits(&UNRENDERED_TEMPLATE, &valid, "alder\n", "{{ .Values.name }}\n", "alder # ${name}\n"),
        pair(&UNRENDERED_TEMPLATE, node_config("%{ if a }\n"), script("echo ${a} {{b}}")),
        edits(&SHELL_SUBSTITUTION, &valid, "alder\n", "$NAME\n", "alder # $NAME\n"),
        flags(&SHELL_SUBSTITUTION, "--node-labels=a=$(hostname)", "--eviction-hard=memory.available<5%"),
        flags(&KUBELET_LABEL, "--node-labels a.k8s.io/b=c", "--node-labels a.x-k8s.io/b=c,a.node.kubernetes.io/b,"),
        flags(&KUBELET_LABEL, "--node-labels=a=b/c", "--node-labels=\"a=,topology.kubernetes.io/zone=b\""),
        flags(&KUBELET_TAINT, "--register-with-taints=a=b:NO_SCHEDULE", "--register-with-taints=a:NoSchedule,b=c:NoExecute"),
        flags(&KUBELET_FLAG, "--container-runtime=remote", "--container-runtime-endpoint=unix:///a"),
        flags(&KUBELET_FLAG, "--node-labels=a=b, c=d", "--max-pods 9 -v 2"),
        flags(&KUBELET_FLAG, "--node-label=a=b", "--node-labels="),
        flags(&KUBELET_FLAG, "--logtostderr", "--log-flush-frequency=5s"),
        flags(&KUBELET_FLAG, "--max-pods=many", "--pod-max-pids=-1"),
        specs(&CONTAINERD_TOML, "containerd:\n  config: |\n    [a]\n    b = c", "containerd:\n  config: |\n    [a]\n    b = 'c'"),
        specs(&LOCAL_STORAGE, "instance: {localStorage: {strategy: RAID1}}", "instance: {localStorage: {strategy: raid0}}"),
    ]
}

#[rustfmt::skip]
fn of_prejoin() -> Vec<Example> {
    let mapping = format!("{HEAD}spec:\n{PREJOIN}");
    let annotated = |key| format!("{HEAD}metadata: {{annotations: {{{key}: 'interfaces: []'}}}}");
    let rule = |settings| format!("interfaces: [{{match: {{driver: ena}}, {settings}}}]");
    let with_script = |commands| script(commands).replacen("spec:\n", &format!("spec:\n{PREJOIN}"), 1);
    vec![
        pair(&PREJOIN_CONFIG, rule("mut: 1500"), rule("mtu: 1500")),
        pair(&PREJOIN_CONFIG, installing(&[&mapping.replace("native", "fast")]), installing(&[&mapping])),
        pair(&PREJOIN_CONFIG, installing(&[&format!("{HEAD}spec: {{prejoin: }}"), &mapping]), installing(&[HEAD, &mapping])),
        pair(&PREJOIN_ENCODING, b"hooks: [{name: a, run: caf\xe9}]", b"hooks: [{name: a, run: cafe}] # caf\xe9"),
        pair(&PREJOIN_ANNOTATION, installing(&[&annotated("prejoin.io/config")]), installing(&[&annotated("prejoin/owner")])),
        pair(&PREJOIN_EKSCTL, eksctl(&mapping), eksctl(&annotated("prejoin/config")) + "    preBootstrapCommands: [prejoin install]"),
        pair(&PREJOIN_SHADOWED, installing(&[&mapping, &mapping]), installing(&[&mapping, HEAD])),
        pair(&PREJOIN_NOT_INSTALLED, with_script("curl -o /opt/prejoin $URL # prejoin install"), with_script("dnf install -y prejoin")),
        pair(&PREJOIN_NOT_INSTALLED, with_script("rm /opt/prejoin; tail /tmp/prejoin.log"), with_script("/opt/get-prejoin.sh")),
        pair(&PREJOIN_XDP_MTU, rule("xdp: native, mtu: 9001"), rule("xdp: frags, mtu: 9001")),
        pair(&PREJOIN_INSTANCE_TYPE, on_instance_type("m7g.medium"), on_instance_type("m7g.large")),
        pair(&INSTANCE_TYPE_UNKNOWN, on_instance_type("m99.large"), on_instance_type("m5.large")),
        pair(&CNI_MTU, rule("xdp: native"), rule("xdp: frags")),
    ]
}

#[rustfmt::skip]
fn of_scripts() -> Vec<Example> {
    let proxy = "cat <<E | tee -a /etc/environment\nhttps_proxy=http://p\nE";
    let in_time = "spec:\n  instance: {environment: {default: {HTTPS_PROXY: p}}}\n";
    let config = "text/cloud-config";
    vec![
        parts(&SCRIPT_SHEBANG, (SCRIPT, "\n#!/bin/sh"), ("text/cloud-boothook", "#cloud-boothook\n\n#!/bin/sh")),
        parts(&SCRIPT_SHEBANG, (SCRIPT, "true"), (SCRIPT, "#cloud-config\nruncmd: []")),
        scripts(&SCRIPT_DEADLOCK, "systemctl enable --now prejoin.service && true", "systemctl start --no-block prejoin; systemctl start nodeadm-run &"),
        scripts(&AL2_BOOTSTRAP, "true && sudo bash /etc/eks/bootstrap.sh a", "# /etc/eks/bootstrap.sh a\necho 'no; /etc/eks/bootstrap.sh'"),
        scripts(&AL2_BOOTSTRAP, "if true; then /etc/eks/bootstrap.sh; fi", "if ! command -v nodeadm; then /etc/eks/bootstrap.sh; fi"),
        scripts(&AL2_PATH, "F=/etc/kubernetes/kubelet/kubelet-config.json\necho \"$(jq . $F)\" >$F", "jq . /etc/kubernetes/kubelet/config.json"),
        scripts(&NODEADM_INIT, "X=1 timeout 9 nodeadm \\\n  init", "nodeadm config check; cat <<-'E'\n\tnodeadm init\n\tE"),
        scripts(&AL2_PATH, "PODS=$(/etc/eks/max-pods-calculator.sh -a)", "echo '$(/etc/eks/max-pods-calculator.sh)'"),
        scripts(&NODEADM_INIT, "(( a = 1 << 3 ))\nsudo sh -c 'cd /; nodeadm init'", "sh -c 'echo nodeadm init'"),
        scripts(&CONTAINERD_DATA, "mount -t xfs /dev/md0 /var/lib/containerd -o ro", "mount -o bind /var/lib/containerd /mnt"),
        parts(&NODEADM_INIT, (config, "runcmd:\n  - [nodeadm, init]"), (SCRIPT, "#!/usr/bin/python3\n'''\nnodeadm init\n'''")),
        scripts(&CONTAINERD_DATA, "mount /dev/md0 /var/lib/containerd/", "cp -a /var/lib/containerd/. /mnt\nmount /dev/md0 /var/lib/containerd"),
        scripts(&CONTAINERD_DATA, "echo '/dev/md0 /var/lib/containerd xfs' >>/etc/fstab", "mount --bind /var/lib/containerd /mnt"),
        scripts(&SCRIPT_DEADLOCK, "a &\n(systemctl start prejoin)", "(a; systemctl start prejoin) >log &\n{ systemctl start prejoin; } &"),
        scripts(&SCRIPT_DEADLOCK, "sh -ec 'systemctl start prejoin'", "nohup sh -c 'systemctl start prejoin' 2>&1 &"),
        scripts(&SCRIPT_DEADLOCK, "f() { systemctl start prejoin; }\nf", "function f { systemctl start prejoin; }\nf &"),
        scripts(&AL2_BOOTSTRAP, "[ -d /a ] && /etc/eks/bootstrap.sh", "test -x /etc/eks/bootstrap.sh &&\n/etc/eks/bootstrap.sh"),
        scripts(&AL2_BOOTSTRAP, "a || exit\n/etc/eks/bootstrap.sh", "[ -f /etc/eks/bootstrap.sh ] || exit\n/etc/eks/bootstrap.sh"),
        scripts(&AL2_BOOTSTRAP, ". /etc/os-release\nf() { /etc/eks/bootstrap.sh; }\ng() { f; }\ng", ". /etc/os-release\nf() { /etc/eks/bootstrap.sh; }\n[ $V = 2 ] && f"),
        scripts(&AL2_BOOTSTRAP, "sudo bash <<E\n/etc/eks/bootstrap.sh\nE", "cat >a <<E\n/etc/eks/bootstrap.sh\nE"),
        scripts(&AL2_BOOTSTRAP, "cat <<E | sh\n/etc/eks/bootstrap.sh\nE", "command -v amazon-linux-extras; dnf install a || amazon-linux-extras install a"),
        scripts(&CONTAINERD_DATA, "cp a /var/lib/kubelet\nmount /dev/a /var/lib/containerd", "cd /var/lib/containerd; cp -a . /mnt\nmount /dev/a /var/lib/containerd"),
        scripts(&CONTAINERD_DATA, "mv /var/lib/containerd /var/lib/containerd.bak\nmount /dev/a /var/lib/containerd", "mount -o ro,remount /var/lib/containerd"),
        scripts(&CONTAINERD_DATA, "echo /a /var/lib/containerd none bind | tee -a /etc/fstab", "echo /var/lib/containerd /a none bind | tee -a /etc/fstab"),
        scripts(&CONTAINERD_DATA, "cp -a /var/lib/kubelet/$d /mnt; rm -r /var/lib/containerd", "cp -a /var/lib/$d /mnt; rm -r /var/lib/containerd"),
        scripts(&PROXY_TOO_LATE, "sed -i '$a http_proxy=http://p' /etc/environment", "sed -i 's/^http_proxy=.*//' /etc/environment"),
        pair(&PROXY_TOO_LATE, script(proxy), script(proxy).replacen("spec:\n", in_time, 1)),
        scripts(&PROXY_TOO_LATE, "systemctl set-environment HTTP_PROXY=p", "export HTTPS_PROXY=p; curl a"),
        scripts(&ONE_SHOT_TUNING, "for i in a b; do ip link set dev $i mtu 3498; done", "ip link set wg0 mtu 1400; ip link set ens5 up"),
        scripts(&ONE_SHOT_TUNING, "/sbin/ethtool -G eth0 rx 4096 2>&1", "ethtool -g eth0 # ethtool -G eth0 rx 4096"),
        scripts(&SCRIPT_MISSING_PROGRAM, "sudo docker ps", "dnf install -y docker; docker ps"),
        scripts(&SCRIPT_MISSING_PROGRAM, "A=$(kubectl get nodes)", "curl -O https://a/kubectl; ./kubectl get nodes"),
        scripts(&SCRIPT_TOO_EARLY, "dnf install cri-tools; crictl pull a", "systemctl start containerd; ctr images pull a"),
        scripts(&SCRIPT_TOO_EARLY, "nerdctl pull a", "(sleep 60; nerdctl pull a) &\nctr --version"),
        scripts(&SCRIPT_DEADLOCK, "until systemctl is-active kubelet; do sleep 1; done", "while systemctl is-active kubelet; do sleep 1; done"),
        scripts(&SCRIPT_TOO_EARLY, "until systemctl is-active kubelet; do [ $SECONDS -lt 9 ] || break; done", "systemctl is-active kubelet"),
        scripts(&SCRIPT_DEADLOCK, "while [ ! -S /run/containerd/containerd.sock ]; do :; done", "[ -S /run/containerd/containerd.sock ]"),
        scripts(&SCRIPT_TOO_EARLY, "echo a >/mnt/k8s-disks/0/a", "setup-local-disks raid0; mkdir /mnt/k8s-disks/0/a"),
        edits(&SCRIPT_TOO_EARLY, &script("mkdir /data/0/a"), "spec:\n", "spec:\n  instance: {localStorage: {mountPath: /data}}\n", "spec:\n"),
        scripts(&SCRIPT_TOO_EARLY, "cd /opt; cat >a <<E\nctr images pull a\nE\nbash ./a", "cat >/a <<E\nctr images pull a\nE\ncat >b <<E\nExecStart=/a\nE"),
        scripts(&AL2_PATH, "cat >/a <<E\nrm /etc/sysconfig/kubelet\nE\ncat >b <<E\nExecStart=/bin/sh /a\nE", "cat >/a <<E\nrm /etc/sysconfig/kubelet\nE\nchmod +x /a"),
        parts(&AL2_BOOTSTRAP, (config, "write_files: [{path: /bin/a, content: /etc/eks/bootstrap.sh}]\nruncmd: [a]"), (config, "write_files: [{path: /bin/a, content: /etc/eks/bootstrap.sh}]")),
        parts(&SCRIPT_MISSING_PROGRAM, (config, "runcmd: [docker ps]"), (config, "packages: [docker]\nruncmd: [docker ps]")),
        parts(&CLOUD_CONFIG_SYNTAX, (config, "runcmd: ["), (config, "runcmd: []")),
    ]
}

#[rustfmt::skip]
fn of_launchers() -> Vec<Example> {
    let cluster = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmanagedNodeGroups:\n- name: a\n";
    let group = |fires, misses| pair(&EKSCTL_KEY, format!("{cluster}{fires}"), format!("{cluster}{misses}"));
    let commands = String::from_utf8(read("tests/frozen-output/eksctl-https")).unwrap() + "instanceType: m7g.large";
    let with_object = |command: &str| commands.replace("xdp: native", "program: {object: /opt/lb/lb.o}").replacen("  - |", &format!("  - {command}\n  - |"), 1);
    vec![
        edits(&IMAGE_MISMATCH, &images::class("AL2023", "name: NAME", ""), "NAME", "amazon-eks-node-1.32-*", "alder-1.32-*"),
        group("  kubeletExtraConfig: {}", "  Labels: {any: a}"),
        group("  ssh: {allowed: true}", "  ssh: {allow: true}\n  taints: {a: 'b:NoSchedule'}"),
        group("  amiFamily: AL2023", "  amiFamily: amazonlinux2023"),
        group("preBootstrap: []", "nodeGroups: [{kubeletExtraConfig: {maxPods: 9}}]"),
        pair(&PREJOIN_OBJECT, with_object("mkdir -p /opt/lb; curl -o /tmp/a https://a"), with_object("aws s3 cp s3://a/b /opt/lb/")),
        pair(&PREJOIN_OBJECT, with_object("true"), with_object("tar -C / -xf a")),
        pair(&PREJOIN_OBJECT, with_object("true"), with_object("true") + "\nami: ami-1"),
        edits(&PREJOIN_OBJECT, &with_object("true"), "/opt/lb/lb.o", "/opt/a.o", &format!("'s3://a/lb.o', sha256: {}", "a".repeat(64))),
        specs(&CONTAINERD_CONFIG, "containerd: {config: 'disabled_plugins = [\"cri\"]'}", "containerd: {config: 'disabled_plugins = []'}"),
        edits(&PREJOIN_ARCHITECTURE, &commands, "aarch64) ", "riscv64) ", "aarch64) "),
    ]
}

fn all() -> Vec<Example> {
    [
        of_files,
        of_mime,
        of_node_configs,
        of_values,
        of_prejoin,
        of_scripts,
        of_launchers,
    ]
    .into_iter()
    .flat_map(|of| of())
    .collect()
}

pub fn inputs() -> Vec<Vec<u8>> {
    let broken = fixes::all().into_iter().map(|fix| fix.broken.into_bytes());
    all()
        .into_iter()
        .flat_map(|example| [example.fires, example.misses])
        .chain(broken)
        .collect()
}

#[test]
fn every_rule_has_an_example() {
    let shown: Vec<_> = all()
        .iter()
        .map(|one| one.rule)
        .chain(fixes::all().iter().map(|fix| fix.rule))
        .collect();
    for rule in ALL {
        assert!(shown.contains(&rule), "{}", rule.name);
    }
}

#[test]
fn each_rule_fires_first_on_its_example() {
    for Example { rule, fires, .. } in all() {
        let findings = lint(&fires);
        let first = findings
            .first()
            .map(|found| (found.rule, found.finding.severity));
        assert_eq!(
            first,
            Some((rule.name, rule.severity)),
            "{}\n{findings:#?}",
            fires.escape_ascii()
        );
    }
}

#[test]
fn a_near_miss_raises_no_alarm_at_all() {
    for Example { rule, misses, .. } in all() {
        let findings = lint(&misses);
        assert!(
            alarms(&findings).is_empty() && findings.iter().all(|found| found.rule != rule.name),
            "{}\n{findings:#?}",
            misses.escape_ascii()
        );
    }
}
