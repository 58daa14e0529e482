use proptest::prelude::*;

use super::*;
use crate::launch::generate::{Installer, Payload, Tool, indent};
use prejoin_core::config::Config;
use prejoin_core::source::{Accept, find};
use prejoin_core::testing::cases::{base64, read};

const CONFIG: &str = "onFailure: block\ninterfaces: [{match: {driver: ena}, mtu: 3001}]\n";
const CLASS: &str = "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nmetadata:\n  name: alder\nspec:\n  instanceProfile: node\n  \
    subnetSelectorTerms: []\n  securityGroupSelectorTerms: []\n  amiSelectorTerms: []\n";
const PATCH: &str = "kind: EC2NodeClass\nspec:\n";
const CLUSTER: &str = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmanagedNodeGroups:\n";
const OWN_MIME: &str = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"EDGE\"\n\n\
                        --EDGE\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n# Mine\necho $HOME\n\n--EDGE--\n";

fn installer() -> Installer {
    Installer::new(
        &"s3://bucket/prejoin".parse().unwrap(),
        [("x86_64", "0".repeat(64))].into(),
    )
}

fn edit_with(binary: Binary, text: &str, config: &str, names: &[&str]) -> Result<UserData> {
    let names: Vec<_> = names.iter().map(|name| (*name).to_owned()).collect();
    let config = &Config::parse(config).unwrap();
    edit(
        text,
        &Wanted {
            config,
            binary,
            is_for_a_patch: false,
        },
        &names,
    )
}

fn try_edit(text: &str, config: &str, names: &[&str]) -> Result<String> {
    edit_with(Binary::Fetched(installer()), text, config, names).map(|edited| edited.text)
}

fn config_in(text: &str) -> Config {
    find("", text.as_bytes(), Accept::Anything)
        .unwrap()
        .unwrap()
        .parse()
        .unwrap()
        .config
}

/// Also that a second run changes nothing, and that an update and its undoing lead back to the same bytes.
#[track_caller]
fn edited(text: &str, names: &[&str]) -> String {
    let once = try_edit(text, CONFIG, names).unwrap_or_else(|error| panic!("{error}\n{text}"));
    assert_eq!(config_in(&once), Config::parse(CONFIG).unwrap(), "{once}");
    assert_eq!(try_edit(&once, CONFIG, names).unwrap(), once);
    let updated = try_edit(&once, &CONFIG.replace("3001", "3002"), names).unwrap();
    assert_eq!(updated, once.replace("3001", "3002"));
    assert_eq!(
        edit_with(Binary::Kept, &updated, CONFIG, names)
            .unwrap()
            .text,
        once
    );
    once
}

#[track_caller]
fn assert_only_adds_lines(before: &str, after: &str) {
    let mut lines = after.lines();
    for line in before.lines() {
        assert!(
            lines.any(|kept| kept == line),
            "{line:?} is not in\n{after}"
        );
    }
}

fn class_with(user_data: &str) -> String {
    format!(
        "{CLASS}  userData: |\n{}  role: node\n",
        indent(user_data, 4)
    )
}

#[test]
fn every_line_of_the_users_stays_as_it_was() {
    let crlf_framing = OWN_MIME
        .replace('\n', "\r\n")
        .replace("sh\r\n# Mine\r\n", "sh\n# Mine\n");
    for text in [
        format!(
            "# Top\n---\n{CLASS}  role: node # Why\n  tags:\n  - a\n\n# Next\n---\nkind: NodePool\n"
        ),
        CLASS.replace("\n  ", "\n    ") + "    role: é",
        class_with(OWN_MIME),
        class_with(OWN_MIME)
            .replace('|', "|- # Why")
            .replace("  role", "   # After\n\n  role"),
        class_with("#!/bin/sh\n\techo  \n# Last"),
        class_with("echo without a first line"),
        class_with(
            "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec: {kubelet: {config: {maxPods: 9}}}",
        ),
        format!(
            "kind: List\nitems:\n- {}",
            indent(&class_with(OWN_MIME), 2).trim_start()
        ),
        format!("{CLUSTER}  - name: a # Why\n    labels: {{a: b}}\n\n# Next\niam: {{}}\n"),
        format!(
            "{CLUSTER}- preBootstrapCommands:\n  # First\n  - one\n\n  # Second\n  - |\n    two\n    # Own\n  name: a\n"
        ),
        format!(
            "{CLUSTER}  - name: a\n    preBootstrapCommands: # None yet\n      # - one\n    ssh: {{}}\n"
        ),
        format!("{CLUSTER}  - name: a\n"),
        format!("{CLUSTER}  - name: a"),
        CLASS.replace(
            "amiSelectorTerms: []",
            "amiSelectorTerms:\n  - alias: ${ALIAS}",
        ),
        OWN_MIME.replace(
            "echo $HOME",
            "if [ -x /etc/eks/bootstrap.sh ]; then\n  /etc/eks/bootstrap.sh a\nfi",
        ),
        OWN_MIME.to_owned(),
        crlf_framing,
        "#!/bin/sh\ntrue".to_owned(),
        format!(
            "{PATCH}  userData: |\n    #!/bin/sh\n    cat /etc/prejoin/config.yaml\n    cp a /etc/prejoin/hook\n"
        ),
        class_with("A=${B} docker inspect -f '{{range .Mounts}}{{end}}' a"),
        CLASS.replace("amiSelectorTerms: []", "amiSelectorTerms: [{name: amazon-eks-node-1.31-al2023-own}, {name: al2_a, owner: self}]"),
        class_with("#!/bin/sh\nif [ -f /etc/eks/bootstrap.sh ]; then\n/etc/eks/bootstrap.sh a\nfi"),
        String::new(),
    ] {
        assert_only_adds_lines(&text, &edited(&text, &[]));
    }
}

#[test]
fn an_empty_value_or_a_quoted_one_becomes_a_block() {
    for empty in ["", " ''", " null", " |"] {
        let text = edited(
            &format!("{CLASS}  userData:{empty} # Why\n  role: node\n"),
            &[],
        );
        assert!(
            text.contains("  userData: | # Why\n    MIME")
                && text.ends_with("--//--\n  role: node\n"),
            "{text}"
        );
    }
    let text = edited(
        &format!("{CLASS}  userData: \"#!/bin/sh\\necho\n    one\\n\"\n"),
        &[],
    );
    assert!(text.contains("\n    #!/bin/sh\n    echo one\n"), "{text}");
    assert!(
        edited(&format!("{CLUSTER}- preBootstrapCommands: []\n"), &[])
            .contains("- preBootstrapCommands:\n    - |\n")
    );
}

#[test]
fn line_ends_and_a_byte_order_mark_stay() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(
        edited(&windows(&class_with(OWN_MIME)), &[]),
        windows(&edited(&class_with(OWN_MIME), &[]))
    );
}

#[test]
fn the_installers_of_0_1_are_replaced_even_after_envsubst() {
    let fresh = Payload::new(&Config::parse(CONFIG).unwrap(), Some(&installer()));
    let [mime, eksctl] = [Tool::Mime, Tool::Eksctl].map(|tool| fresh.for_tool(tool).unwrap().text);
    let class = format!(
        "apiVersion: karpenter.k8s.aws/v1\nkind: EC2NodeClass\nspec:\n  userData: |\n{}",
        indent(&mime, 4)
    );
    for (tool, fresh) in [("mime", mime), ("karpenter", class), ("eksctl", eksctl)] {
        for form in [
            "@-https",
            "@-s3-escaped",
            "@-baked",
            "0.1/@-https",
            "0.1/@-s3-escaped",
        ] {
            let old = stored(&form.replace('@', tool));
            let variables = [
                "$gate", "$policy", "$arch", "$file", "$url", "$sum", "$seconds",
            ];
            let emptied = variables
                .iter()
                .fold(old.clone(), |text, variable| text.replace(variable, ""));
            assert_eq!(
                [edited(&old, &[]), edited(&emptied, &[])],
                [fresh.clone(), fresh.clone()],
                "{tool} {form}"
            );
        }
    }
}

fn stored(name: &str) -> String {
    String::from_utf8(read(&format!("tests/frozen-output/{name}"))).unwrap()
}

#[test]
fn with_no_binary_given_each_keeps_its_own_under_the_new_policy() {
    let kept = |text: &str, names| {
        edit_with(Binary::Kept, text, "onFailure: taint", names).map(|kept| kept.text)
    };
    for form in ["mime-https", "mime-s3-escaped", "mime-baked"] {
        let expected = kept(&stored(&format!("2/{form}")), &[]).unwrap();
        assert_eq!(
            expected.contains("--on-failure taint"),
            form != "mime-baked"
        );
        // Installer 1 did not quote a dollar sign against templates.
        assert_eq!(
            kept(&stored(form), &[]).unwrap(),
            expected.replace("$''", "$"),
            "{form}"
        );
    }
    let groups = edited(&format!("{CLUSTER}- name: a\n- name: b\n"), &["a", "b"]);
    let both = kept(
        &groups.replacen("s3://bucket/", "s3://${BUCKET}/", 1),
        &["a", "b"],
    )
    .unwrap();
    assert!(both.contains("'s3://${BUCKET}/prejoin'") && both.contains("'s3://bucket/prejoin'"));
    for without in [OWN_MIME, CLASS, "#!/bin/sh"] {
        assert!(
            kept(without, &[])
                .unwrap_err()
                .message
                .contains("no prejoin yet")
        );
    }
}

#[test]
fn a_file_that_would_grow_past_the_limit_is_refused() {
    let names: Vec<_> = (0..400).map(|number| format!("g{number}")).collect();
    let groups = names.iter().fold(CLUSTER.to_owned(), |text, name| {
        text + "- name: " + name + "\n"
    });
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    assert!(
        try_edit(&groups, CONFIG, &names)
            .unwrap_err()
            .message
            .contains("would be larger")
    );
    assert_eq!(edited(&groups, &names[..150]).matches("3001").count(), 150);
}

#[test]
fn a_comment_on_a_command_of_prejoins_stays() {
    let text = edited(&format!("{CLUSTER}- name: a\n"), &[]).replace("- |\n", "- | # Generated\n");
    assert_eq!(edited(&text, &[]), text);
}

#[test]
fn taking_the_installer_out_is_a_warning() {
    let baked = |text: &str| edit_with(Binary::Baked, text, CONFIG, &[]).unwrap();
    let once = baked(&edited(OWN_MIME, &[]));
    assert!(once.warnings[0].message.contains("takes the installer out"));
    assert!(baked(&once.text).warnings.is_empty());
}

#[test]
fn a_script_after_the_installer_stays_after_it() {
    let own = String::from_utf8(read("tests/frozen-output/mime-https")).unwrap();
    let text = edited(
        &own.replace(
            "--//--",
            "--//\nContent-Type: text/x-shellscript\n\n#!/bin/sh\nlast\n--//--",
        ),
        &[],
    );
    assert!(
        text.ends_with("last\n--//--\n") && text.matches("set -euo").count() == 1,
        "{text}"
    );
}

#[test]
fn among_several_only_those_named_are_edited() {
    let groups = format!(
        "{CLUSTER}- name: a\n- name: b\n  amiFamily: Bottlerocket\nnodeGroups:\n- name: c\n"
    );
    let classes = ["a", "b", "c"]
        .map(|name| class_with(OWN_MIME).replace("alder", name))
        .join("---\n");
    for text in [groups, classes] {
        assert_eq!(
            try_edit(&text, CONFIG, &[])
                .unwrap_err()
                .message
                .split_once(": ")
                .unwrap()
                .1,
            "`a`, `b`, `c`"
        );
        assert!(
            try_edit(&text, CONFIG, &["a", "d"])
                .unwrap_err()
                .message
                .ends_with("group named `d`")
        );
        let both = edited(&text, &["a", "c"]);
        assert_eq!(both.matches("3001").count(), 2);
        assert_eq!(
            both,
            try_edit(&edited(&text, &["c"]), CONFIG, &["a"]).unwrap()
        );

        let different = try_edit(&both, "repair: all", &["c"]).unwrap();
        let error = find("f", different.as_bytes(), Accept::Anything).unwrap_err();
        assert!(
            error.to_string().contains("different prejoin configs"),
            "{error}"
        );
    }
}

#[test]
#[expect(clippy::too_many_lines, reason = "a table of cases")]
fn what_cannot_be_edited_safely_is_refused() {
    let with_prejoin = edited(OWN_MIME, &[]);
    let shared = "- &a\n  name: a\n  preBootstrapCommands:\n  - one\n- <<: *a\n  name: b\n";
    for (text, names, words) in [
        (
            format!("{PATCH}  amiSelectorTerms: [{{alias: bottlerocket@latest}}]\n"),
            &[][..],
            "`bottlerocket`",
        ),
        (format!("{CLASS}  amiFamily: AL2\n"), &[], "`AL2`"),
        (format!("{CLASS}  amiFamily: Custom\n"), &[], "`Custom`"),
        (
            format!("{CLUSTER}- amiFamily: Ubuntu2204\n"),
            &[],
            "`Ubuntu2204`",
        ),
        (
            class_with(&format!("#!/bin/sh\n#{}", "x".repeat(15000))),
            &[],
            "EC2 allows 16384",
        ),
        (
            format!(
                "{CLUSTER}- preBootstrapCommands:\n  - {}\n",
                "x".repeat(15000)
            ),
            &[],
            "EC2 allows 16384",
        ),
        (format!("{PATCH}  {{role: node}}\n"), &[], "flow style"),
        (
            "{\n  \"kind\": \"EC2NodeClass\",\n  \"spec\": {\n    \"userData\": \"\"\n  }\n}\n"
                .to_owned(),
            &[],
            "JSON",
        ),
        (
            format!("{CLUSTER}- preBootstrapCommands: [one]\n"),
            &[],
            "flow style",
        ),
        (format!("{CLUSTER}{shared}"), &["a"], "anchor"),
        (format!("{CLUSTER}{shared}"), &["b"], "anchor"),
        (
            format!("{CLASS}  userData: a\n  userData: b\n"),
            &[],
            "twice",
        ),
        (
            format!("{CLASS}  userData: 'echo a' # Why\n"),
            &[],
            "a comment",
        ),
        (
            format!("{CLASS}  userData: {{a: b}}\n"),
            &[],
            "not a string",
        ),
        (
            format!("{CLASS}  role: a\n  {{{{- if .Values.x }}}}\n"),
            &[],
            "not valid YAML",
        ),
        (format!("{CLASS}  role: a\r\n"), &[], "end alike"),
        (class_with(&base64(OWN_MIME)), &[], "base64"),
        (
            class_with("# Ours\n[settings.kubernetes]\nmax-pods = 9"),
            &[],
            "written for Bottlerocket",
        ),
        (
            OWN_MIME.replace("echo $HOME", "/etc/eks/bootstrap.sh a"),
            &[],
            "written for Amazon Linux 2,",
        ),
        (
            format!("{CLUSTER}- overrideBootstrapCommand: /etc/eks/bootstrap.sh a\n"),
            &[],
            "written for Amazon Linux 2,",
        ),
        (class_with("${indent(4, user_data)}"), &[], "placeholder"),
        (
            class_with("{{- .Values.userData | nindent 4 }}"),
            &[],
            "placeholder",
        ),
        (
            format!("{CLASS}  userData: $USER_DATA\n"),
            &[],
            "placeholder",
        ),
        (
            class_with("apiVersion: node.eks.aws/v1alpha1"),
            &[],
            "`userData` is not MIME",
        ),
        (
            format!("#!/bin/sh\nkubectl apply -f - <<END\n{CLASS}  role: a\nEND\n"),
            &[],
            "a manifest inside",
        ),
        (
            format!("{CLUSTER}- launchTemplate: {{id: lt-1}}\n"),
            &[],
            "`launchTemplate`",
        ),
        (
            format!(
                "{CLUSTER}- preBootstrapCommands:\n{}",
                "  - one\n".repeat(100)
            ),
            &[],
            "EC2 allows 16384",
        ),
        (
            String::from_utf8(read("config/node-config.yaml")).unwrap(),
            &[],
            "that you wrote",
        ),
        (
            with_prejoin.replace("until aws", "until HTTPS_PROXY=p aws"),
            &[],
            "would lose",
        ),
        (
            with_prejoin.replace("'s3://bucket/prejoin'", "'s3://bucket/prejoin' --region r"),
            &[],
            "would lose",
        ),
        (
            OWN_MIME.replace("--EDGE--\n", ""),
            &[],
            "no closing boundary",
        ),
        (format!("\n{OWN_MIME}"), &[], "blank line"),
        (
            with_prejoin.replace("daemon-reload\n", "daemon-reload\nexport https_proxy=p\n"),
            &[],
            "would lose",
        ),
        (
            with_prejoin.replace("kind: NodeConfig\n", "kind: NodeConfig\nspec: {}\n"),
            &[],
            "that you wrote",
        ),
        (OWN_MIME.to_owned(), &["a"], "no node class or group named"),
        (CONFIG.to_owned(), &[], "this is not an EC2NodeClass"),
        (
            "kind: NodePool\nspec:\n  nodeClassRef:\n    kind: EC2NodeClass\n".to_owned(),
            &[],
            "this is not",
        ),
    ] {
        let error = try_edit(&text, CONFIG, names).expect_err(&text).message;
        assert!(error.contains(words), "{error}\n{text}");
    }
}

#[test]
fn what_another_tool_or_script_would_undo_is_refused() {
    let with_script = |script: &str| OWN_MIME.replace("echo $HOME", script);
    let selecting = |term: &str| {
        CLASS.replace(
            "amiSelectorTerms: []",
            &format!("amiSelectorTerms: [{term}]"),
        )
    };
    let mut cases = vec![
        (format!("{PATCH}  role: production\n"), "overlay's patch"),
        (class_with(OWN_MIME) + "sops: {version: 3.9.0}\n", "SOPS"),
        (class_with("{% include 'user-data.mime' %}"), "another tool"),
        (
            format!("{CLASS}  #@ if data.values.tuned:\n  userData: ''\n  #@ end\n"),
            "logic",
        ),
        (
            format!("{CLUSTER}# {{{{- range .Values.groups }}}}\n- name: a\n"),
            "logic",
        ),
        (
            format!("{CLUSTER}- preBootstrapCommands:\n  - cp a /etc/prejoin/config.yaml\n"),
            "would use that",
        ),
        (
            "kind: NodeConfig\nspec: {hybrid: {ssm: {}}}\n".to_owned(),
            "hybrid",
        ),
        (selecting("{name: amazon-eks-node-1.32-*}"), "AL2,"),
        (
            selecting(
                "{ssmParameter: /aws/service/bottlerocket/aws-k8s-1.32/x86_64/latest/image_id}",
            ),
            "Bottlerocket",
        ),
    ];
    for reference in [
        "ENC[AES256_GCM,data:a=,type:str]",
        "ref+vault://a#/b",
        "<path:a#b>",
        "vault:a#b",
        "__USER_DATA__",
    ] {
        cases.push((class_with(reference), "another tool"));
    }
    for logic in [
        "{{- if .Values.a }}\na\n{{ end }}",
        "%{ for a in b ~}\na\n%{ endfor }",
        "{% if a %}",
        "echo a {{ if .Values.a }}",
        "{{ .Values.extra -}}",
    ] {
        cases.extend(
            [with_script(logic), class_with(&with_script(logic))].map(|text| (text, "logic")),
        );
    }
    for script in [
        "cat >/etc/prejoin/config.yaml <<E\nE",
        "cd /etc/prejoin\ncurl -O https://a/config.yaml",
        "prejoin apply -c a --save",
    ] {
        cases.push((with_script(script), "would use that"));
    }
    for (text, words) in cases {
        let error = try_edit(&text, CONFIG, &[]).expect_err(&text).message;
        assert!(error.contains(words), "{error}\n{text}");
    }
}

proptest! {
    #![proptest_config(prejoin_core::testing::seeded())]

    #[test]
    fn whatever_the_layout_an_edit_is_refused_or_whole(
        is_class in any::<bool>(),
        lines in prop::collection::vec(
            "( |  |    |      )?(- )?(# é|a: b|a:|KEY:|KEY: [|>][+2-]?|KEY: &a x|b: \\*a|#!/bin/sh|one|\"é|---|)",
            0..7,
        ),
    ) {
        let (head, key) = if is_class { (CLASS.to_owned(), "userData") } else { (format!("{CLUSTER}- name: a\n"), "preBootstrapCommands") };
        let text = head + &indent(&lines.join("\n"), 2).replace("KEY", key);
        if let Ok(once) = try_edit(&text, CONFIG, &[]) {
            prop_assert_eq!(&try_edit(&once, CONFIG, &[]).unwrap(), &once);
            prop_assert_eq!(config_in(&once), Config::parse(CONFIG).unwrap());
            prop_assert_eq!(once.matches("# é").count(), text.matches("# é").count(), "{}", once);
        }
    }
}
