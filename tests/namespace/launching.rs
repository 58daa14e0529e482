//! The manual's way to a linted node group with Karpenter and with eksctl, and `user-data --into` on real files.

use crate::lab::*;
use crate::manual::{at_home, enter_as_a_reader};
use crate::user_data::{SMALL, parsed};

/// Prints each script that the nodes named `workers` would run, as Python's own YAML and MIME readers find them.
const SCRIPTS: &str = r#"
import email, sys, yaml
root = yaml.safe_load(sys.stdin)
if root["kind"] == "ClusterConfig":
    print(*root["managedNodeGroups"][0]["preBootstrapCommands"], sep="\n")
    assert "preBootstrapCommands" not in root["managedNodeGroups"][1]
else:
    print(*(part.get_payload() for part in email.message_from_string(root["spec"]["userData"]).get_payload()))
"#;
const INTO: &str = "prejoin user-data -c prejoin.yaml --baked --into";

/// The first block of `language` under that heading of the page on launching.
pub fn from_the_manual(heading: &str, language: &str) -> String {
    let page = read(&format!("{CHECKOUT}/docs/launching.md"));
    let section = page.split_once(&format!("# {heading}\n")).unwrap().1;
    section
        .split_once(&format!("```{language}\n"))
        .unwrap()
        .1
        .split_once("```")
        .unwrap()
        .0
        .to_owned()
}

pub const NEED_TWO_QUEUES: &str = "sed -i 's/xdp: native/queues: {combined: 2}/' prejoin.yaml";

/// Takes the steps that all tools share. Returns the checksums of the two binaries.
pub fn start_from_the_readme() -> Vec<String> {
    enter_as_a_reader();
    assert!(read(&format!("{CHECKOUT}/README.md")).contains("](docs/launching.md#terraform)"));
    at_home("cd dist; echo one >prejoin-x86_64; echo two >prejoin-aarch64; sha256sum prejoin-* >SHA256SUMS").exits(0);
    for step in ["1. Host the release", "2. Write the config"] {
        at_home(&from_the_manual(step, "sh")).exits(0);
    }
    read("/run/home/dist/SHA256SUMS")
        .lines()
        .map(|line| line[..64].to_owned())
        .collect()
}

/// `types_file` names the nodes' instance types.
fn follow_the_manual(tool: &str, manifest: &str, types_file: &str) {
    let checksums = start_from_the_readme();
    let (path, step) = (format!("/run/home/{manifest}"), from_the_manual(tool, "sh"));
    let before = read(&path);
    at_home(&step)
        .exits(0)
        .says("has been updated")
        .says("0 errors and 0 warnings")
        .says(r#""Action":"s3:GetObject","Resource":["arn:aws:s3:::my-bucket/0.2.0/prejoin-aarch64","#);

    let after = read(&path);
    let mut lines = after.lines();
    assert!(
        before.lines().all(|line| lines.any(|kept| kept == line)),
        "{after}"
    );
    let scripts = run(command("python3").args(["-c", SCRIPTS]), after.as_bytes())
        .exits(0)
        .says("the user's own");
    assert!(
        checksums.iter().all(|sum| scripts.stdout.contains(sum))
            && scripts.stdout.contains(r#"xdp: "native""#)
    );
    let rendered = at_home(&format!("CLUSTER_NAME=orchard envsubst <{manifest}"))
        .exits(0)
        .stdout;
    assert_eq!(rendered, after.replace("${CLUSTER_NAME}", "orchard"));

    at_home(&format!("echo '# A comment' >>prejoin.yaml\n{step}"))
        .exits(0)
        .says("is up to date");
    let only_the_config = step
        .split(" --binary")
        .next()
        .unwrap()
        .trim_end_matches([' ', '\\', '\n']);
    at_home(&format!(
        "echo 'onFailure: block' >>prejoin.yaml\n{only_the_config}"
    ))
    .exits(0)
    .says("has been updated");
    at_home(&step).exits(0).says("is up to date");
    assert_eq!(parsed(&read(&path)), parsed(SMALL));
    let on_one_queue =
        format!("sed -i s/m5n.xlarge/c7g.medium/ {types_file}\n{NEED_TWO_QUEUES}\n{step}");
    at_home(&on_one_queue).exits(0).says("on c7g.medium: ");
}

#[test]
fn the_manual_leads_to_a_linted_node_class_for_karpenter() {
    follow_the_manual("Karpenter", "nodeclass.yaml", "nodepool.yaml");
}

#[test]
fn the_manual_leads_to_a_linted_node_group_for_eksctl() {
    follow_the_manual("eksctl", "cluster.yaml", "cluster.yaml");
}

/// The manual's step, with the real program, must render a node class that has the user's script and the config.
fn render_by_the_manual(tool: &str) {
    start_from_the_readme();
    let programs = option_env!("MANIFESTS_BIN").unwrap_or("/usr/local/bin");
    let step = from_the_manual(tool, "sh");
    at_home(&format!("set -o pipefail; PATH='{programs}':$PATH\n{step}")).exits(0);
    let rendered = read("/run/home/rendered.yaml");
    run(
        command("python3").args(["-c", SCRIPTS]),
        rendered.as_bytes(),
    )
    .exits(0)
    .says("the user's own")
    .says("prejoin installer 2");
    assert_eq!(parsed(&rendered), parsed(&read("/run/home/prejoin.yaml")));
}

#[test]
#[ignore = "needs kustomize and Helm, which tests/run installs with micromamba"]
fn the_recipes_for_kustomize_and_helm_keep_the_users_script() {
    std::thread::scope(|scope| {
        scope.spawn(|| {
            render_by_the_manual("kustomize");
            assert!(read("/run/home/rendered.yaml").contains("role: production"));
            // Even a patch that looks whole would replace the base's user data.
            at_home("sed '/userData/,/motd/d' nodeclass.yaml >overlay/patches/patch.yaml").exits(0);
            at_home(&format!("{INTO} overlay/patches/patch.yaml"))
                .exits(2)
                .says("overlay's patch");
        });
        scope.spawn(|| {
            let line = from_the_manual("Helm", "yml");
            render_by_the_manual("Helm");
            assert!(read("/run/home/chart/templates/nodeclass.yaml").contains(&line));
        });
    });
}

#[test]
fn check_writes_nothing_and_an_edit_keeps_the_mode_the_owner_and_a_link() {
    enter_as_a_reader();
    at_home("chmod 640 nodeclass.yaml; chown 1234:5678 nodeclass.yaml; ln -s nodeclass.yaml link")
        .exits(0);
    let before = read("/run/home/link");
    at_home(&format!("{INTO} link --check"))
        .exits(1)
        .says("link is out of date");
    assert_eq!(read("/run/home/link"), before);

    let listing = || at_home("stat -c '%n %F %a %u %g' * .*").stdout;
    let files = listing();
    at_home(&format!("{INTO} link; {INTO} nodeclass.yaml --check"))
        .exits(0)
        .says("nodeclass.yaml is up to date");
    assert_eq!(listing(), files);
}

#[test]
fn an_edit_that_is_refused_or_cannot_be_written_changes_nothing() {
    enter_as_a_reader();
    at_home("sed s/al2023/bottlerocket/ nodeclass.yaml >other.yaml").exits(0);
    let files = || at_home("find . -type f | sort | xargs sha256sum").stdout;
    let before = files();
    for (arguments, words) in [
        ("cluster.yaml", "`workers`, `system`"),
        ("cluster.yaml --name worker", "did you mean `workers`?"),
        ("other.yaml", "only on Amazon Linux 2023"),
        ("nodepool.yaml", "this is not an EC2NodeClass"),
        ("nodeclass.yaml --installer 1", "only installer 2"),
        ("dist", "not a regular file"),
        ("missing.yaml", "missing.yaml"),
    ] {
        at_home(&format!("{INTO} {arguments}")).exits(2).says(words);
    }
    assert_eq!(files(), before);

    sh(
        "mkdir /run/full; mount -t tmpfs -o size=4k tmpfs /run/full; cp /run/home/nodeclass.yaml /run/full",
    );
    at_home(&format!("{INTO} /run/full/nodeclass.yaml"))
        .exits(1)
        .says("No space left");
    sh(
        "cmp /run/home/nodeclass.yaml /run/full/nodeclass.yaml; [ $(ls -A /run/full) = nodeclass.yaml ]",
    );
}

#[test]
fn apply_takes_its_config_from_an_edited_manifest() {
    enter_as_a_reader();
    write(
        "/run/home/prejoin.yaml",
        "interfaces: [{match: {name: ens5}, mtu: 3001}]",
    );
    at_home(&format!(
        "{INTO} nodeclass.yaml; prejoin apply -c nodeclass.yaml"
    ))
    .exits(0);
    assert_eq!(link("ens5")["mtu"], 3001);
    at_home(&format!(
        "sed -i s/3001/3002/ prejoin.yaml; {INTO} cluster.yaml --name system"
    ))
    .exits(0);
    at_home("prejoin plan -c cluster.yaml; prejoin apply -c cluster.yaml").exits(0);
    assert_eq!(link("ens5")["mtu"], 3002);
}
