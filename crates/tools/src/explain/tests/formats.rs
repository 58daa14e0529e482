//! The same boot in every form that it is saved in, and what holds for any input.

use std::io::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::{Value, json};

use super::*;
use prejoin_core::testing::cases::{assert_safe_to_print, damaged};
use prejoin_core::testing::seeded;

/// The speaker and the message of each line of a case.
fn rewritten(log: &str, rewrite: impl Fn(&str, &str) -> String) -> String {
    let lines = log.lines().map(|line| {
        line.splitn(5, ' ')
            .last()
            .unwrap()
            .split_once(": ")
            .unwrap()
    });
    lines
        .map(|(speaker, message)| rewrite(speaker, message) + "\n")
        .collect()
}

fn record(speaker: &str, message: impl Into<Value>) -> Value {
    json!({"_BOOT_ID": "5f1e", "SYSLOG_IDENTIFIER": speaker.split('[').next(), "MESSAGE": message.into()})
}

#[test]
fn every_format_gives_the_same_findings() {
    for name in [
        "config-al2-userdata-console",
        "config-name-missing-json",
        "kubelet-forbidden-label",
        "healthy-with-noise",
    ] {
        let log = case(name);
        let stamped = |stamp: &str| {
            rewritten(&log, |speaker, message| {
                format!("{stamp} {speaker}: {message}")
            })
        };
        let console = rewritten(&log, |speaker, message| match speaker {
            "systemd[1]" => format!("[\x1b[0;32m  OK  \x1b[0m] \x1b[0;1;39m{message}\x1b[0m\r"),
            _ => format!("[   12.345678] {speaker}: {message}\r"),
        });
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(log.as_bytes()).unwrap();
        let texts = [
            stamped("2026-03-03T09:00:05+0000 host"),
            stamped("Tue 2026-03-03 09:00:05 UTC host"),
            stamped("Mar  3 09:00:05.123456 host"),
            stamped("1772528405.123456 host"),
            stamped("[    5.123456] host"),
            rewritten(&log, |_, message| message.to_owned()),
            rewritten(&log, |speaker, message| {
                record(speaker, message).to_string()
            }),
            rewritten(&log, |speaker, message| {
                record(speaker, message.as_bytes()).to_string()
            }),
            rewritten(&log, |speaker, message| {
                format!("{:#}", record(speaker, message))
            }),
            format!("{:#}", json!({"InstanceId": "i-1", "Output": console})),
            json!({"Output": BASE64_STANDARD.encode(&console)}).to_string(),
            console.replace('\n', ""),
            console,
            log.replace(' ', "\u{a0}"),
        ];
        let utf16 = format!("\u{feff}{log}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        let marked = format!("\u{feff}{log}").into_bytes();
        for bytes in
            texts
                .map(String::into_bytes)
                .into_iter()
                .chain([gzip.finish().unwrap(), utf16, marked])
        {
            assert_eq!(
                roles(&explain(&bytes)),
                roles(&explain(&log)),
                "{}",
                String::from_utf8_lossy(&bytes)
            );
        }
    }
}

#[test]
fn an_endless_line_is_skipped_and_counted_once() {
    let findings = diagnoses(explain(
        "x ".repeat(400_000) + "\n" + &journal(&[UNAUTHORIZED]),
    ));
    assert_eq!(findings[0].evidence[0].line, 2);
}

#[test]
fn what_a_log_quotes_of_user_data_is_not_shown() {
    for error in [
        "Object 'Kind' is missing in 'export A=hunter2'",
        "malformed MIME header line: login hunter2",
        r#"multipart: unexpected line in Next(): \"hunter2\""#,
        "proxyconnect http://me:hunter2@proxy",
        r#"parse \"http://me:hunter2#x@proxy:3128\": invalid port \":hunter2\" after host"#,
        r#"invalid proxy address \"http://me:12 hunter2@proxy\""#,
        "proxy http://me:hunter2 hunter2@proxy",
        "proxy http://me:hunter2>",
        "mysql -phunter2",
        "bad token hunter2",
        "bad secret hunter2",
        "POST https://hooks.slack.com/services/T0/B0/hunter2",
        "ran a --password hunter2",
        "with DB_TOKEN=hunter2",
        r#"{\"secret\":\"hunter2\"}"#,
        "Authorization: Bearer hunter2",
        "parse me:hunter2@proxy:3128",
        "apiKey: hunter2",
        "token:hunter2",
        "'token':  hunter2",
        "sent Basic hunter2",
        "password = 'my hunter2'",
        "SECRET='my hunter2'",
        "for AKIAhunter2AAAAAAAAAA",
        "mysql -u root -p hunter2",
        "curl -u me:hunter2",
        "Authorization: token hunter2",
        "Cookie: hunter2",
        "the password is hunter2",
        "aws configure set aws_secret_access_key hunter2",
        "GET https://a/b?X-Amz-Signature=hunter2",
        "GET https://a/b?sv=1&sig=hunter2",
        "<password>hunter2</password>",
        "MYSQL_PWD=hunter2",
        "with eyJhbGciOi.hunter2.c2ln",
        "with k8s-aws-v1.hunter2",
        "with wJalrXUtnFEMI/hunter2/bPxRfiCYEXAMPLEKEY",
        "-----BEGIN RSA PRIVATE KEY----- hunter2",
        "cannot unmarshal !!str `hunter2` into a",
        r#"invalid argument \"hunter2\" for \"--max-pods\" flag: strconv.ParseInt: parsing \"hunter2\": invalid syntax"#,
        r#"invalid argument \"hunter2"#,
    ] {
        let line =
            format!(r#"nodeadm: fatal cli/main.go:35 Command failed {{"error": "{error}"}}"#);
        let report = serde_json::to_string(&explain(journal(&[&line]))).unwrap();
        assert!(
            report.contains("Command failed") && !report.contains("hunter2"),
            "{report}"
        );
    }
}

#[test]
fn names_and_reasons_survive_redaction() {
    for line in [
        "getting credentials: exec: executable aws failed with exit code 255",
        "unknown flag: --token-file is not known",
        "--authorization-mode Webhook, --image-credential-provider-config=/etc/eks/a.json",
        "x509: certificate signed by unknown authority: retry",
        "Unauthorized: node i-0123456789abcdef0 in NetworkPluginNotReady, /var/lib/cloud/instance/scripts/part-002",
        r#"unrecognized feature gate: CSIVolumeFSGroupPolicy""#,
        "cannot set feature gate CSIMigrationPortworxV2 to false",
        "the token has expired, and secret a is not found with -port=1",
        r#"Get \"https://[fd00::a]:443/a\": https://a:443: https://b: unix:///a.sock of udev-net-manager@ens6"#,
        "bind: invalid argument while listening",
        r#"err="unknown command false""#,
    ] {
        assert_eq!(prejoin_core::text::redact::log_line(line), line);
    }
    let long = format!(
        r#"kubelet: "command failed" err="{}the reason""#,
        "failed to a: ".repeat(90)
    );
    assert!(
        diagnoses(explain(journal(&[&long])))[0]
            .finding
            .message
            .ends_with("the reason")
    );
}

#[test]
fn nodeadms_dump_of_its_config_is_no_evidence() {
    let dump =
        r#"nodeadm: info init/init.go:70 Loaded configuration {"a": "fatal Command failed"}"#;
    assert_eq!(roles(&explain(journal(&[dump]))), []);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_log_gives_only_findings_that_are_safe_to_print(
        example in select(examples::EXAMPLES),
        edits in prop::collection::vec(any::<(Index, Index)>(), 1..8),
    ) {
        assert_safe_to_print(&diagnoses(explain(damaged(journal(example.2).as_bytes(), &edits))));
    }

    #[test]
    fn noise_is_no_evidence(lines in "((Mar |2026-|Tue |\\[|\\] |\\{|\\}|: |\x1b|\r|[0-9:. é]{1,9}){0,12}\n){40}") {
        prop_assert_eq!(explain(lines).verdict, Verdict::Unknown);
    }
}
