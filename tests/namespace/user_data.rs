//! `user-data`, read back by other programs: Python, bash, shellcheck and `tofu`. The VM tests boot it.

use crate::lab::*;

pub const SUM: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
pub const URL: &str = "https://example.com/prejoin-{arch}?a=$b&c='d'";
/// A config is written as prejoin has read it, so the samples hold the form of every key too.
pub const EVERY_KEY: &str = include_str!("../frozen-output/2/config.yaml");
pub const SMALL: &str =
    "onFailure: block\ninterfaces:\n  - match: {driver: ena}\n    xdp: native\n";
const TOOLS: [&str; 3] = ["mime", "terraform", "eksctl"];

/// What each layer of quoting could take for its own.
pub const TRICKY: &str = r#"hooks:
  - name: tricky
    run: |
      echo ${HOME} $${HOME} $$${x} %{ if } %%{x} ~} $(id) `id` \n \\ "'" {{ .Values }} # note
      cat <<EOT
      EOT
      EOT_

      --//
      --//--
      @URL@ ---
"#;
pub const NOT_PLAIN: &str = "hooks:\n- name: odd\n  run: |+\n    \techo e\u{301} \u{1f600} \u{2028} \"\\\" ${x}  \n    EOT\n\n\n";

/// Prints the config that a node would get from the output of the tool that is named.
const READER: &str = r#"
import email, json, subprocess, sys, yaml
tool, text = sys.argv[1], sys.stdin.read()
if tool == "eksctl":
    subprocess.run(["bash", "-ec", yaml.safe_load(text)["preBootstrapCommands"][0]], check=True)
    sys.stdout.write(open("/etc/prejoin/config.yaml").read())
    sys.exit()
if tool == "terraform":
    parts = {part["content_type"]: part["content"] for part in json.loads(text)}
else:
    document = yaml.safe_load(text)["spec"]["userData"].replace("\r", "") if tool == "karpenter" else text
    parts = {part.get_content_type(): part.get_payload() for part in email.message_from_string(document).get_payload()}
open("/run/lab/installer", "w").write(parts["text/x-shellscript"])
sys.stdout.write(yaml.safe_load(parts["application/node.eks.aws"])["metadata"]["annotations"]["prejoin/config"])
"#;

const AS_BASE64: &str = "base64encode(jsonencode(var.cloudinit_pre_nodeadm))";

/// `tool` may have further flags after it. For `karpenter`, the output is a node class that `--into` has edited.
pub fn generate(tool: &str, config: &str) -> Run {
    let binary = format!("--binary {URL} --sha256 x86_64={SUM} aarch64={SUM}");
    if tool != "karpenter" {
        return with_config(&format!("user-data --for {tool} {binary}"), config);
    }
    write(
        "/run/lab/class.yaml",
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec:\n  userData: ''\n",
    );
    let edit = with_config(
        &format!("user-data --into /run/lab/class.yaml {binary}"),
        config,
    );
    Run {
        stdout: read("/run/lab/class.yaml"),
        ..edit
    }
}

/// The config that prejoin finds in `source`.
pub fn parsed(source: &str) -> serde_json::Value {
    with_config("config --json", source).exits(0).json()["config"].take()
}

fn read_as(tool: &str, mut output: String) -> String {
    if tool == "terraform" {
        let tofu = option_env!("TOFU").unwrap_or("tofu");
        write(
            "/run/lab/tofu/main.tf",
            "variable \"cloudinit_pre_nodeadm\" {}",
        );
        write("/run/lab/tofu/terraform.tfvars", output);
        sh(&format!(
            "'{tofu}' fmt -check /run/lab/tofu/terraform.tfvars"
        ));
        output = sh(&format!(
            "cd /run/lab/tofu; echo '{AS_BASE64}' | '{tofu}' console | tr -d '\"' | base64 -d"
        ));
    }
    run(
        command("python3").args(["-X", "utf8", "-c", READER, tool]),
        output.as_bytes(),
    )
    .exits(0)
    .stdout
}

fn assert_configs_arrive_unchanged(tool: &str) {
    for config in [SMALL, TRICKY, NOT_PLAIN] {
        assert_eq!(
            parsed(&read_as(tool, generate(tool, config).exits(0).stdout)),
            parsed(config),
            "{tool}"
        );
    }
}

#[test]
fn a_config_reaches_the_node_unchanged_through_mime_yaml_and_bash() {
    enter_empty();
    ["mime", "karpenter", "eksctl"]
        .into_iter()
        .for_each(assert_configs_arrive_unchanged);
}

#[test]
#[ignore = "needs OpenTofu, which tests/run finds on the PATH or installs with micromamba"]
fn a_config_and_the_installer_reach_the_node_unchanged_through_terraform() {
    enter_empty();
    let [through_mime, through_terraform] = ["mime", "terraform"].map(|tool| {
        assert_configs_arrive_unchanged(tool);
        read("/run/lab/installer")
    });
    assert_eq!(through_mime, through_terraform);
}

#[test]
fn prejoin_reads_its_own_user_data_and_lint_has_nothing_against_it() {
    enter_empty();
    for config in [SMALL, TRICKY, NOT_PLAIN] {
        for tool in ["mime", "karpenter", "eksctl"] {
            let generated = generate(tool, config).stdout;
            assert_eq!(parsed(&generated), parsed(config));
            write("/run/lab/generated", generated);
            prejoin("lint --fragment --strict /run/lab/generated").exits(0);
        }
    }
}

#[test]
fn lint_finds_a_slip_in_eksctls_config_and_does_not_misread_terraform() {
    enter_empty();
    let lint = |text: String| run(&mut prejoin_command("lint -"), text.as_bytes());
    let commands = generate("eksctl", SMALL).stdout;
    lint(commands.replace(r#"xdp: "native""#, "mut: 3498"))
        .exits(1)
        .says("unknown key `mut`")
        .says(":9:9");
    // The shell has the last word on these.
    lint(
        commands
            .replace("<<'EOT'", "<<EOT")
            .replace(r#"xdp: "native""#, "mtu: $MTU"),
    )
    .exits(0);
    lint(
        commands
            .replace("cat >/etc", "cat >>/etc")
            .replace("interfaces:", ""),
    )
    .exits(0);
    lint(generate("terraform", SMALL).stdout)
        .exits(1)
        .says("error[nothing-to-check]: this is Terraform");
}

#[test]
fn installer_2_is_the_only_one_and_is_small() {
    enter_empty();
    for tool in TOOLS {
        let plain = generate(tool, SMALL).exits(0).stdout;
        assert!(
            plain.len() < 5000 && plain.contains("# prejoin installer 2"),
            "{plain}"
        );
        assert_eq!(
            generate(&format!("{tool} --installer 2"), SMALL).stdout,
            plain
        );
        assert_eq!(
            generate(&format!("{tool} --installer 1"), SMALL)
                .exits(2)
                .says("only installer 2")
                .stdout,
            ""
        );
    }
}

#[test]
fn the_bytes_do_not_change_unnoticed() {
    enter_empty();
    for tool in TOOLS {
        let print =
            |flags: &str, config| with_config(&format!("user-data --for {tool} {flags}"), config);
        let outputs = [
            ("https", generate(tool, EVERY_KEY)),
            (
                "s3-escaped",
                print(
                    &format!("--binary s3://bucket/prejoin --sha256 aarch64={SUM}"),
                    NOT_PLAIN,
                ),
            ),
            ("baked", print("--baked", TRICKY)),
        ];
        for (form, output) in outputs {
            let frozen = format!("{CHECKOUT}/tests/frozen-output/2/{tool}-{form}");
            assert_eq!(
                output.exits(0).stdout,
                read(&frozen),
                "changed user data replaces a fleet"
            );
        }
    }
}

#[test]
fn plain_user_data_and_its_hooks_come_through_envsubst_and_run_the_same() {
    enter_empty();
    let envsubst = |text: &str| {
        run(&mut command("envsubst"), text.as_bytes())
            .exits(0)
            .stdout
    };
    let first = read(&format!("{CHECKOUT}/tests/frozen-output/mime-https"));
    assert_ne!(envsubst(&first), first);
    for config in [SMALL, TRICKY, NOT_PLAIN] {
        for tool in ["mime", "karpenter", "eksctl"] {
            let generated = generate(tool, config).exits(0).stdout;
            assert_eq!(envsubst(&generated), generated);
            // What Flux, Helm and Terraform act on.
            assert!(
                !["${", "$$", "{{", "%{"]
                    .iter()
                    .any(|sign| generated.contains(sign)),
                "{generated}"
            );
            let hooks = |config: &str| {
                let script =
                    "import sys, yaml; print(ascii(yaml.safe_load(sys.stdin).get('hooks')))";
                run(
                    command("python3").args(["-X", "utf8", "-c", script]),
                    config.as_bytes(),
                )
                .exits(0)
                .stdout
            };
            // Python takes U+2028 for a line break, as YAML 1.1 does, unless it is escaped.
            let arrived = read_as(tool, generated);
            assert!(
                config == NOT_PLAIN || hooks(&arrived) == hooks(config),
                "{arrived}"
            );
            assert_eq!(parsed(&arrived), parsed(config));
        }
    }
}

fn with_a_hook_of(length: usize) -> String {
    format!(
        "{SMALL}hooks: [{{name: long, run: {}}}]\n",
        "x".repeat(length)
    )
}

#[test]
fn advice_and_doubts_go_to_stderr() {
    enter_empty();
    for (config, words) in [
        (
            SMALL.to_owned(),
            "gives the VPC CNI MTU 3498 on this node alone",
        ),
        (format!("cni: leave\n{SMALL}"), "AWS_VPC_ENI_MTU=3498"),
        (
            format!("{SMALL}    mtu: 9001\n"),
            "warning: ENA cannot run native XDP at MTU 9001",
        ),
        (with_a_hook_of(12000), "may not fit"),
        (
            include_str!("../config-sources/node-config.yaml").to_owned(),
            "and nothing around it",
        ),
    ] {
        let generated = generate("mime", &config).exits(0);
        assert!(
            generated.stderr.contains(words) && !generated.stdout.contains(words),
            "{generated:?}"
        );
    }
}

#[test]
fn the_installer_passes_shellcheck() {
    enter_empty();
    read_as("mime", generate("mime", SMALL).stdout);
    // SC2016 is about the `$` that this test has put in the URL.
    sh("shellcheck --exclude=SC2016 /run/lab/installer");
}

/// Runs the installer with stand-ins for systemd's programs and for `aws`, which downloads `served`.
fn install_from_s3(url: &str, served: &str, checksum: &str) -> Run {
    install_with(&format!("cp '{served}' \"$5\""), url, checksum)
}

fn install_with(download: &str, url: &str, checksum: &str) -> Run {
    let aws = "#!/bin/sh\ncat /etc/systemd/system/nodeadm-run.service.d/* >/run/lab/drop-in\necho \"$4\" >/run/lab/url";
    write(
        "/usr/local/sbin/aws",
        format!("{aws}\necho >>/run/lab/tries\n{download}"),
    );
    write("/usr/local/sbin/systemctl", "#!/bin/sh");
    write("/usr/local/sbin/systemd-run", "#!/bin/sh");
    let arguments = format!(
        "user-data --binary {url} --sha256 {}={checksum}",
        std::env::consts::ARCH
    );
    read_as("mime", with_config(&arguments, SMALL).exits(0).stdout);

    let script = "cd /usr/local/sbin; chmod +x aws systemctl systemd-run; PATH=/usr/local/sbin:$PATH bash /run/lab/installer";
    run(command("sh").args(["-c", script]), b"")
}

#[test]
fn an_s3_url_goes_to_aws_as_one_word_after_the_drop_in_is_in_place() {
    enter_empty();
    install_from_s3("s3://b/$(id);'{arch}", "/dev/null", SUM)
        .exits(1)
        .says("the download has the wrong checksum");
    assert_eq!(
        read("/run/lab/url"),
        format!("s3://b/$(id);'{}\n", std::env::consts::ARCH)
    );
    assert!(read("/run/lab/drop-in").contains("PREJOIN_ON_FAILURE=block"));
    assert_eq!(sh("find /usr/local/bin -name '*prejoin*'"), "");
}

#[test]
fn the_installer_fails_if_the_config_was_lost_on_the_way_to_the_node() {
    enter_empty();
    let checksum = sh(&format!("sha256sum '{BINARY}'"));
    install_from_s3("s3://b/p", BINARY, &checksum[..64])
        .exits(1)
        .says("the node has no valid prejoin config");
    assert!(
        sh("cat /etc/systemd/system/nodeadm-run.service.d/*").contains("prejoin is not installed")
    );
}

#[test]
fn a_refusal_or_a_damaged_transfer_gets_three_tries_and_is_tried_again_later() {
    enter_empty();
    let checksum = &sh(&format!("sha256sum '{BINARY}'"))[..64];
    let forbidden =
        "echo 'An error occurred (403) when calling the HeadObject operation' >&2; exit 1";
    for (download, cause) in [
        (forbidden, "missing or forbidden"),
        ("echo half >$5", "wrong checksum"),
    ] {
        write("/run/lab/tries", "");
        install_with(download, "s3://b/p", checksum)
            .exits(1)
            .says(cause);
        assert_eq!(read("/run/lab/tries").len(), 3);
    }

    // With a whole download, the unit's command gets as far as the next step.
    write(
        "/usr/local/sbin/aws",
        format!("#!/bin/sh\ncp '{BINARY}' $5"),
    );
    let unit = "/etc/systemd/system/prejoin-retry.service";
    let retry = format!("PATH=/usr/local/sbin:$PATH; eval \"$(sed -n s/^ExecStart=//p {unit})\"");
    run(command("sh").args(["-c", &retry]), b"")
        .exits(1)
        .says("no valid prejoin config");
    assert_eq!(sh("stat -c %a /etc/prejoin/retry.sh"), "600\n");
    prejoin("install").exits(0);
    assert_eq!(
        sh("find /etc/prejoin /etc/systemd/system -name '*retry*'"),
        ""
    );
}

#[test]
fn a_releases_checksums_are_read_however_the_file_was_saved() {
    enter_empty();
    let other = SUM.replace('0', "f");
    let sums = format!(
        "{other}  prejoin-0.2.0-1.x86_64.rpm\n{SUM}  prejoin-aarch64\n{other}  prejoin-macos-aarch64\n{SUM}  prejoin-x86_64\n"
    );
    let with_file = |url: &str| {
        with_config(
            &format!("user-data --binary {url} --sha256 /run/lab/SHA256SUMS"),
            SMALL,
        )
    };
    for text in [
        sums.clone(),
        format!(
            "\u{feff}{}",
            sums.replace("  ", " *dist/").replace('\n', "\r\n")
        ),
    ] {
        write("/run/lab/SHA256SUMS", text);
        assert_eq!(
            with_file(URL).exits(0).stdout,
            generate("mime", SMALL).stdout
        );
    }
    assert!(
        !with_file("s3://b/prejoin-x86_64")
            .exits(0)
            .stdout
            .contains("aarch64")
    );
    with_file("s3://b/prejoin").exits(2).says("names one file");
    write("/run/lab/SHA256SUMS", sums.replace("\n0", "\n"));
    with_file(URL).exits(2).says("not 64");
    write("/run/lab/SHA256SUMS", format!("{SUM}  other\n"));
    with_file(URL)
        .exits(2)
        .says("no checksum for prejoin-x86_64");
}

#[test]
fn a_failed_download_leaves_a_baked_gate_as_it_is() {
    enter_empty();
    prejoin("install").exits(0);
    let baked = sh("cat /etc/systemd/system/nodeadm-run.service.d/*");
    install_from_s3("s3://b/p", "/dev/null", SUM).exits(1);
    assert_eq!(sh("cat /etc/systemd/system/nodeadm-run.service.d/*"), baked);
}

#[test]
fn what_could_not_work_on_a_node_is_refused_here() {
    enter_empty();
    for (arguments, cause) in [
        (
            format!("--binary http://example.com/p --sha256 x86_64={SUM}"),
            "https:// or s3://",
        ),
        (
            format!("--binary s3://bucket --sha256 x86_64={SUM}"),
            "URL of a file",
        ),
        (
            format!("--binary s3://b/{{ARCH}} --sha256 x86_64={SUM}"),
            "no braces",
        ),
        (
            format!("--binary s3://b/p --sha256 amd64={SUM}"),
            "x86_64=HEX",
        ),
        (
            "--binary s3://b/p --sha256 x86_64=abc".to_owned(),
            "64 digits",
        ),
        (
            format!("--binary s3://b/p --sha256 x86_64={SUM} aarch64={SUM}"),
            "names one file",
        ),
        (
            format!("--binary s3://b/p --sha256 x86_64={SUM} x86_64={SUM}"),
            "two checksums",
        ),
        ("--binary s3://b/p".to_owned(), "--sha256"),
        (
            format!("--baked --binary s3://b/p --sha256 x86_64={SUM}"),
            "cannot be used with",
        ),
        ("--baked --for karpenter".to_owned(), "use --into"),
        ("--for mime".to_owned(), "--binary <URL>\n  --sha256"),
    ] {
        assert_eq!(
            with_config(&format!("user-data {arguments}"), SMALL)
                .exits(2)
                .says(cause)
                .stdout,
            ""
        );
    }
    generate("mime", "mut: 1").exits(2).says("unknown key");
    generate("mime", &with_a_hook_of(16000))
        .exits(2)
        .says("EC2 allows 16384");
    generate("eksctl", &with_a_hook_of(16000))
        .exits(2)
        .says("EC2 allows 16384");
}
