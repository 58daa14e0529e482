//! The bundle of EKS's log collector, as the real `tar` packs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::*;

const CONFIG_START: &str = "systemd: Starting nodeadm-config.service - EKS Nodeadm Config...";
const REJECTED: &str = r#"nodeadm: fatal cli/main.go:35 Command failed {"error": "Name is missing in cluster configuration"}"#;

fn directory(members: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in members {
        let path = root.path().join("node").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn pack(root: &TempDir, options: &str) -> PathBuf {
    let mut tar = Command::new("tar");
    tar.args(options.split(' '))
        .args(["-f", "bundle", "-C", "node", "."])
        .current_dir(root);
    assert!(tar.status().unwrap().success());
    root.path().join("bundle")
}

fn of(path: &Path) -> Explanation {
    saved_logs(&[path.to_owned()])
}

fn on_day(day: &str, lines: &[&str]) -> String {
    journal(lines).replace("Mar 03", day)
}

fn unread(path: &Path) -> String {
    let explanation = of(path);
    assert_ne!(explanation.verdict, Verdict::Healthy);
    diagnoses(explanation)
        .into_iter()
        .find(|found| found.rule == "unreadable")
        .unwrap()
        .finding
        .message
}

#[test]
fn a_bundle_reads_the_same_packed_or_not_and_its_member_is_cited() {
    let deep = format!("{}/kubelet/kubelet.log", "long-name".repeat(12));
    for (member, options) in [
        ("kubelet/kubelet.log", "-cz"),
        ("kubelet/kubelet.log", "-c --format=pax"),
        (&deep, "-c"),
    ] {
        let root = directory(&[
            (
                "nodeadm/nodeadm-config.log",
                &journal(&[CONFIG_START, CONFIG_DONE]),
            ),
            (member, &journal(&["a: b", "a: b", UNAUTHORIZED])),
            // A pod may log anything.
            (
                "var_log/kube-system_a/a/0.log",
                &journal(&["a: b", "a: b", "a: b", REGISTERED]),
            ),
        ]);
        for path in [root.path().join("node"), pack(&root, options)] {
            let findings = diagnoses(of(&path));
            let cited = &findings[0].evidence[0];
            assert_eq!(
                (findings.len(), findings[0].rule, cited.line),
                (1, "identity-refused", 3)
            );
            assert!(
                cited.file.starts_with(path.to_str().unwrap()) && cited.file.ends_with(member),
                "{cited:?}"
            );
        }
    }
}

#[test]
fn ipamds_log_is_read_and_a_pods_log_of_that_name_is_not() {
    for (member, verdict) in [
        ("var_log/aws-routed-eni/ipamd.log", Verdict::Failed),
        (
            "var_log/pods/var_log/aws-routed-eni/ipamd.log",
            Verdict::Unknown,
        ),
    ] {
        let root = directory(&[(member, examples::IPAMD_NO_API)]);
        assert_eq!(of(&pack(&root, "-c")).verdict, verdict);
    }
}

#[test]
fn a_long_path_is_read_in_every_format_of_tar() {
    let member = format!("{0}/{0}/nodeadm/nodeadm-config.log", "long-name".repeat(6));
    let root = directory(&[
        (&member, &journal(&[REJECTED])),
        ("large", &"a".repeat(3 << 20)),
    ]);
    for format in ["gnu", "pax", "ustar"] {
        let findings = diagnoses(of(&pack(
            &root,
            &format!("-cz --sort=name --format={format}"),
        )));
        assert_eq!(
            (findings.len(), findings[0].rule),
            (1, "nodeadm-config-rejected"),
            "{format}"
        );
        assert!(
            findings[0].evidence[0]
                .file
                .ends_with(&format!(":{member}")),
            "{format}"
        );
    }
}

#[test]
fn a_header_of_any_size_is_not_read_into_memory() {
    for kind in [tar::EntryType::GNULongName, tar::EntryType::XHeader] {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(4 << 30);
        header.set_cksum();
        let root = TempDir::new().unwrap();
        let path = root.path().join("bundle");
        fs::write(
            &path,
            [header.as_bytes(), &vec![b'a'; 2 << 20][..]].concat(),
        )
        .unwrap();
        assert!(unread(&path).contains("headers are too long"), "{kind:?}");
    }
}

#[test]
fn a_log_that_ended_in_an_earlier_boot_is_no_evidence() {
    let joined = on_day("Mar 01", &["a: b", "a: b", REGISTERED, READY]);
    let (first, failed) = (
        on_day("Mar 01", &[CONFIG_START, CONFIG_DONE]),
        journal(&[CONFIG_START, REJECTED]),
    );
    for config in [format!("{first}-- Boot 5f1e --\n{failed}"), failed] {
        let root = directory(&[
            ("nodeadm/nodeadm-config.log", &config),
            ("kubelet/kubelet.log", &joined),
        ]);
        assert_eq!(
            roles(&of(&pack(&root, "-cz"))),
            [("nodeadm-config-rejected", Role::Cause)]
        );
    }
    let old = on_day("Mar 01", &["containerd: containerd: failed to load TOML"]);
    let kubelet = format!(
        "{}-- Boot 5f1e --\n{}",
        on_day("Mar 02", &[UNAUTHORIZED]),
        journal(&["kubelet: a"])
    );
    let root = directory(&[
        ("containerd/containerd-log.txt", &old),
        ("kubelet/kubelet.log", &kubelet),
    ]);
    assert_eq!(roles(&of(root.path())), []);
}

#[test]
fn a_cause_in_one_member_comes_before_its_consequence_in_another() {
    let log = case("captured-containerd-no-cri");
    let by = |program: &str| {
        log.split_inclusive('\n')
            .filter(|line| line.contains(program))
            .collect::<String>()
    };
    let root = directory(&[
        ("kubelet/kubelet.log", &by(" kubelet")),
        ("containerd/containerd-log.txt", &by(" containerd")),
    ]);
    let wanted = [
        ("containerd-plugin", Role::Cause),
        ("kubelet-failed", Role::Consequence),
    ];
    assert_eq!(roles(&of(&pack(&root, "-cz"))), wanted);
}

#[test]
fn a_file_with_a_logs_name_in_another_directory_is_not_read() {
    let (joined, failed) = (
        journal(&[REGISTERED]),
        journal(&["a: b", r#"kubelet: "command failed" err="a""#]),
    );
    for (member, verdict) in [
        ("var_log/messages", Verdict::Failed),
        ("system/messages", Verdict::Healthy),
        ("var_log/pods/messages", Verdict::Healthy),
        ("var_log/kubelet/kubelet.log", Verdict::Healthy),
    ] {
        let root = directory(&[("kubelet/kubelet.log", &joined), (member, &failed)]);
        assert_eq!(
            [of(root.path()).verdict, of(&pack(&root, "-cz")).verdict],
            [verdict; 2],
            "{member}"
        );
    }
}

#[test]
fn a_bundle_that_cannot_be_judged_says_why() {
    let joined = journal(&[REGISTERED]);
    assert!(unread(directory(&[("a.log", &joined)]).path()).contains("none of the logs"));
    let two = directory(&[
        ("a/kubelet/kubelet.log", &joined),
        ("b/kubelet/kubelet.log", &joined),
    ]);
    assert!(
        unread(two.path()).contains("several nodes")
            && unread(&pack(&two, "-cz")).contains("several nodes")
    );

    let root = directory(&[("kubelet/kubelet.log", &(joined + &"line\n".repeat(9999)))]);
    for options in ["-c", "-cz"] {
        let path = pack(&root, options);
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() * 3 / 4]).unwrap();
        assert!(unread(&path).contains("cut short"), "{options}");
    }
    let path = root.path().join("other");
    fs::write(&path, b"PK\x03\x04").unwrap();
    assert!(unread(&path).contains("zip"));

    let mut header = tar::Header::new_gnu();
    header.set_size(9 << 30);
    header.set_cksum();
    fs::write(&path, header.as_bytes()).unwrap();
    assert!(unread(&path).contains("more than 8 GiB"));
}
