use proptest::prelude::*;

use super::*;
use crate::config::Config;
use crate::finding::{Explain, Finding, Mark};
use crate::testing::cases::{self, gzip};
use crate::testing::seeded;
use crate::text::MAX_BYTES;

const BARE: &str = include_str!("../../../../tests/config-sources/bare.yaml");
const NODE_CONFIG: &str = include_str!("../../../../tests/config-sources/node-config.yaml");
const SHAPES: [&str; 6] = [
    BARE,
    NODE_CONFIG,
    include_str!("../../../../tests/config-sources/terraform.txt"),
    include_str!("../../../../tests/config-sources/eksctl.txt"),
    include_str!("../../../../tests/config-sources/karpenter.txt"),
    include_str!("../../../../tests/config-sources/managed-node-group.txt"),
];

fn read(bytes: impl AsRef<[u8]>) -> Result<Loaded, Finding> {
    let found = find("input", bytes.as_ref(), Accept::Anything);
    found
        .and_then(|found| found.ok_or(LoadError::NotIn("input".to_owned()))?.parse())
        .map_err(|error| error.error())
}

fn base64(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    cases::base64(bytes)
        .as_bytes()
        .chunks(76)
        .flat_map(|line| [line, b"\r\n"])
        .flatten()
        .copied()
        .collect()
}

fn mime(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut document = b"Content-Type: multipart/mixed; boundary=B\n\n".to_vec();
    for (header, body) in parts {
        document.extend(
            [
                b"--B\nContent-Type: Application/Node.EKS.aws; x=y\n",
                header.as_bytes(),
                b"\n",
                body,
                b"\n",
            ]
            .concat(),
        );
    }
    [&document[..], b"--B--\n"].concat()
}

/// The ways in which one text gets saved, by whether its lines can still be counted in the file.
fn as_saved(text: &str) -> Vec<(Vec<u8>, bool)> {
    let utf16 =
        |text: String, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    vec![
        (text.into(), true),
        (format!("\u{feff}{text}").into(), true),
        (
            text.replace("\r\n", "\n").replace('\n', "\r\n").into(),
            true,
        ),
        (text.trim_end().into(), true),
        (utf16(format!("\u{feff}{text}"), u16::to_le_bytes), true),
        (utf16(format!("\u{feff}{text}"), u16::to_be_bytes), true),
        (gzip(text), false),
        (base64(text), false),
        (base64(gzip(text)), false),
        (base64(base64(text)), false),
    ]
}

fn place_of(word: &str, text: &str) -> Mark {
    let (line, at) = text
        .lines()
        .enumerate()
        .find_map(|(index, line)| Some((index, line[..line.find(word)?].chars().count())))
        .unwrap();
    Mark {
        line: line + 1,
        column: at + 1,
    }
}

#[test]
fn every_shape_gives_the_same_config_however_it_was_saved() {
    let expected = Config::parse(BARE).unwrap().interfaces;
    for (bytes, _) in SHAPES.iter().flat_map(|shape| as_saved(shape)) {
        assert_eq!(
            read(&bytes).unwrap().config.interfaces,
            expected,
            "{}",
            String::from_utf8_lossy(&bytes)
        );
    }
}

#[test]
fn a_part_may_have_an_encoding_of_its_own() {
    let quoted_printable = NODE_CONFIG
        .replace("3498", "34=\n=39=38")
        .replace("dGU=", "dGU=3D");
    for part in [
        (
            "Content-Transfer-Encoding: base64\n",
            &base64(NODE_CONFIG)[..],
        ),
        ("", &base64(NODE_CONFIG)),
        ("", &gzip(NODE_CONFIG)),
        (
            "Content-Transfer-Encoding: BASE64\n",
            &base64(gzip(NODE_CONFIG)),
        ),
        (
            "Content-Transfer-Encoding: quoted-printable\n",
            quoted_printable.as_bytes(),
        ),
    ] {
        let loaded = read(mime(&[part])).unwrap();
        assert_eq!(
            loaded.config.interfaces,
            Config::parse(BARE).unwrap().interfaces
        );
        assert_eq!(
            loaded.source,
            "input (part 1, decoded), prejoin/config at line 6"
        );
    }
}

#[test]
fn errors_count_lines_and_columns_in_the_users_own_file() {
    for shape in SHAPES {
        let text = shape.replace("mtu:", "mut:");
        for (bytes, is_plain) in as_saved(&text) {
            let error = read(bytes).unwrap_err();
            assert_eq!(error.mark, Some(place_of("mut:", &text)), "{text}");
            assert_eq!(
                error.file.unwrap(),
                if is_plain { "input" } else { "input (decoded)" }
            );
        }
        let rule = &read(shape).unwrap().config.interfaces[0];
        assert_eq!(
            rule.mtu.as_ref().unwrap().mark,
            Some(place_of("3498", shape))
        );
    }
}

#[test]
fn errors_are_placed_inside_an_annotation_of_any_style() {
    for annotation in [
        r#""interfaces:\n- match: {name: \"\u00e9\\\\\"}\n  mut: 1""#,
        "'{interfaces: [{match: {name: ''é''},\n      mut: 1}]}'",
        ">-\n      {interfaces:\n      [{match: {name: 'a'},\n\n      mut: 1}]}",
        "|2+ # é\n\n      \"interfaces\":\n      - match: {name: a}\n        mut: 1\n",
    ] {
        let text = format!(
            "kind: NodeConfig # é\nmetadata:\n  annotations:\n    prejoin/config: {annotation}\n"
        );
        assert_eq!(
            read(&text).unwrap_err().mark,
            Some(place_of("mut:", &text)),
            "{text}"
        );
    }
}

#[test]
fn the_last_block_wins_whole_and_the_others_are_named() {
    let loaded = read(mime(&[
        ("", NODE_CONFIG.replace("mtu", "broken").as_bytes()),
        ("", NODE_CONFIG.as_bytes()),
    ]))
    .unwrap();
    assert_eq!(loaded.source, "input, prejoin/config at line 31");
    assert!(
        loaded.warnings[0]
            .message
            .starts_with("the config in input, prejoin/config at line 11 is not used")
    );
}

#[test]
fn what_nodeadm_puts_up_with_does_not_hide_the_block() {
    let mapping = "kind: NodeConfig\nspec:\n  kubelet: {a: 1, a: 2}\n  prejoin:\n    version: 1\n";
    for text in [
        format!("{NODE_CONFIG}spec: {{}}\n"),
        format!("# a\n---\n{NODE_CONFIG}---\n{{{{"),
        mapping.to_owned(),
    ] {
        read(text).unwrap();
    }
    read(mime(&[("", b"{{ not yaml"), ("", NODE_CONFIG.as_bytes())])).unwrap();
    read([b"# caf\xe9\n", BARE.as_bytes()].concat()).unwrap();
    assert!(
        read(format!("{mapping}    version: 1\n"))
            .unwrap_err()
            .message
            .contains("twice")
    );
}

#[test]
fn framing_that_nodeadm_refuses_is_read_where_its_meaning_is_plain() {
    let valid = String::from_utf8(mime(&[("", NODE_CONFIG.as_bytes())])).unwrap();
    for (from, to) in [
        (
            "Content-Type: multi",
            "\n \n# a comment\nContent-Type: multi",
        ),
        ("boundary=B", "a; boundary=A;; boundary=B"),
        ("boundary=B", "boundary*0*=utf-8''%42"),
        ("--B\n", "--B and more\r\n"),
        ("x=y\n", "x=/\nno header\n"),
        ("--B--\n", ""),
        ("--B--\n", "--B-\n"),
    ] {
        assert_eq!(
            read(valid.replacen(from, to, 1)).unwrap().config,
            read(&valid).unwrap().config,
            "{to}"
        );
    }
}

#[test]
fn a_stray_byte_changes_nothing_in_a_comment_and_is_an_error_in_a_value() {
    let config = "{hooks: [{name: a, run: /data/über}]} # one";
    let annotation = format!(
        "kind: NodeConfig\nmetadata:\n  annotations:\n    prejoin/config: |\n      {config}"
    );
    for text in [
        config.to_owned(),
        annotation,
        format!("kind: NodeConfig\nspec:\n  prejoin: {config}"),
    ] {
        let loaded = read([text.as_bytes(), b"\xe9\n# caf\xe9\n"].concat()).unwrap();
        assert_eq!(
            loaded.config.fingerprint(),
            Config::parse(config).unwrap().fingerprint()
        );
        assert!(loaded.config.to_yaml().contains("/data/über") && loaded.warnings.is_empty());

        let latin_1: Vec<_> = text.chars().map(|c| u8::try_from(c).unwrap()).collect();
        let error = read(latin_1).unwrap_err();
        assert_eq!(error.mark, Some(place_of("/data", &text)));
        assert!(error.message.contains("not UTF-8") && !error.to_string().contains("/data"));
    }
}

#[test]
fn utf_16_without_a_mark_is_refused_by_its_name() {
    for shape in SHAPES {
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            let bytes: Vec<_> = shape.encode_utf16().flat_map(order).collect();
            assert!(
                read(bytes)
                    .unwrap_err()
                    .message
                    .contains("UTF-16 without a byte-order mark")
            );
        }
    }
}

#[test]
fn user_data_that_is_not_for_prejoin_is_no_error_in_the_search() {
    let no_block = SHAPES[2].replace("prejoin/config", "other/config");
    for bytes in [
        &b"#!/bin/sh\nprejoin install"[..],
        b"#cloud-config\nruncmd: [prejoin]",
        b"\0\x01",
        b"[settings]",
        no_block.as_bytes(),
    ] {
        assert!(
            find("input", bytes, Accept::ExtensionBlockOnly)
                .unwrap()
                .is_none()
        );
    }
}

#[test]
fn bad_input_is_refused_by_its_cause() {
    let large = vec![b'#'; MAX_BYTES + 1];
    let both = format!("{NODE_CONFIG}  prejoin: {{}}\n");
    let layers = (0..5).fold(BARE.as_bytes().to_vec(), |bytes, _| gzip(bytes));
    for (bytes, cause) in [
        (&b"\x7fELF\x02\x01\x01\0\0"[..], "binary data"),
        (b"", "holds no prejoin config"),
        (b"# only a comment\n", "holds no prejoin config"),
        (&large, "larger than the limit of 1 MiB"),
        (&gzip(&large), "larger than the limit of 1 MiB"),
        (
            &mime(&[("", &gzip(&large))]),
            "larger than the limit of 1 MiB",
        ),
        (
            &mime(&[("", &gzip(&large[MAX_BYTES / 4..])[..]); 2]),
            "larger than the limit of 1 MiB",
        ),
        (
            &mime(
                &[(
                    "",
                    &gzip([base64(NODE_CONFIG), vec![b'\n'; MAX_BYTES / 2]].concat())[..],
                ); 40],
            ),
            "larger than",
        ),
        (
            &mime(
                &[(
                    "",
                    format!(
                        "prejoin: [&a [{}], {}]",
                        "1,".repeat(300),
                        "*a,".repeat(300)
                    )
                    .as_bytes(),
                ); 4],
            ),
            "grows too much",
        ),
        (&gzip(BARE)[..30], "gzip data is damaged"),
        (&layers, "more than 4 layers"),
        (&SHAPES[2].as_bytes()[1..], "looks like MIME"),
        (
            SHAPES[4].replace("--//", "--other").as_bytes(),
            "has no parts",
        ),
        (both.as_bytes(), "has both"),
        (
            b"kind: NodeConfig\nmetadata: {annotations: {prejoin/config: {a: 1}}}",
            "must be text",
        ),
        (
            b"kind: NodeConfig\nmetadata: {annotations: {prejoin/config: ''}}",
            "is empty",
        ),
        (b"kind: NodeConfig\nspec:\n  prejoin:\n", "is empty"),
        (
            b"kind: NodeConfig\nmetadata: {annotations: {prejoin/config: '# later'}}",
            "is empty",
        ),
        (
            SHAPES[2]
                .replace("prejoin/config", "prejoin/confg")
                .as_bytes(),
            "misspelt or not where",
        ),
        (
            SHAPES[4].replace("spec:", "Spec:").as_bytes(),
            "misspelt or not where",
        ),
        (
            format!("kind: NodeConfig\n---\n{NODE_CONFIG}").as_bytes(),
            "misspelt or not where",
        ),
    ] {
        let error = read(bytes).unwrap_err();
        assert!(error.message.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn the_policy_is_read_even_where_the_rest_is_broken() {
    use crate::model::OnFailure::{Block, Join, Taint};
    for (text, expected) in [
        ("mut: 1\nonFailure: block", Some(Block)),
        (
            "interfaces: [{{\n\t\"onFailure\": 'block' # hold it",
            Some(Block),
        ),
        ("{\"version\": 2, \"onFailure\": \"join\"}", Some(Join)),
        (
            "kind: NodeConfig\nspec:\n  prejoin: {onFailure: block, mut: 1}",
            Some(Block),
        ),
        ("# onFailure: block\nmut: 1", None),
        ("onFailure: halt", None),
        ("publish: perhaps\nonFailure: taint", Some(Taint)),
        ("hooks:\n- name: a\n  onFailure: block", None),
        (
            "hooks:\n- name: a\n  onFailure: block\nonFailure: join\n[",
            Some(Join),
        ),
        (
            "kind: NodeConfig\nspec: {prejoin: {hooks: [{onFailure: join}], onFailure: block}}",
            Some(Block),
        ),
    ] {
        assert_eq!(
            find("input", text.as_bytes(), Accept::Anything)
                .unwrap()
                .unwrap()
                .block
                .stated_policy()
                .on_failure,
            expected,
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn damage_never_panics_the_reader_nor_shows_a_script(
        shape in prop::sample::select(&SHAPES[..]),
        at in any::<prop::sample::Index>(),
        lost in 0..40_usize,
        junk in prop::collection::vec(prop::sample::select(&b"\n\r\t -:\"'\\|>{[&*!#=a\xff\xc3"[..]), 0..5),
    ) {
        let mut bytes = shape.as_bytes().to_vec();
        let start = at.index(bytes.len());
        bytes.splice(start..(start + lost).min(bytes.len()), junk);
        let shown = read(bytes).map_or_else(|error| error.to_string(), |loaded| loaded.config.to_yaml());
        prop_assert!(!shown.contains("hunter2"), "{shown}");
    }
}
