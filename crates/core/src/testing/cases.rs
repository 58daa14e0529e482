//! What the tests of the reader, `lint` and `explain` share.

use std::io::Write;
use std::path::{Path, PathBuf};

use base64::Engine;
use proptest::sample::Index;

use crate::finding::{Diagnosis, DiagnosticRule, Severity, printable};

/// A row of `tests/cases/cases.tsv`.
pub struct Case {
    pub file: String,
    pub bytes: Vec<u8>,
    pub severity: String,
    rule: String,
    words: String,
}

pub fn in_checkout(path: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

pub fn read(path: &str) -> Vec<u8> {
    std::fs::read(in_checkout(path)).unwrap()
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    base64::prelude::BASE64_STANDARD.encode(bytes)
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn cases(folder: &str) -> Vec<Case> {
    let table = String::from_utf8(read("tests/cases/cases.tsv")).unwrap();
    let rows = table
        .lines()
        .filter(|row| row.starts_with(folder))
        .map(|row| {
            let mut cells = row.split('\t').map(str::to_owned);
            let [file, severity, rule, words] = std::array::from_fn(|_| cells.next().unwrap());
            Case {
                bytes: read(&format!("tests/cases/{file}")),
                file,
                severity,
                rule,
                words,
            }
        });
    let cases: Vec<_> = rows.collect();
    assert_eq!(
        cases.len(),
        std::fs::read_dir(in_checkout(format!("tests/cases/{folder}")))
            .unwrap()
            .count()
    );
    cases
}

impl Case {
    pub fn assert_is_met_by(&self, findings: &[Diagnosis]) {
        let context = format!("{}: {findings:#?}", self.file);
        if self.severity == "ok" {
            assert!(
                findings
                    .iter()
                    .all(|found| found.finding.severity == Severity::Note),
                "{context}"
            );
        } else {
            let first = &findings[0];
            let severity = if self.severity == "unknown" {
                "warning"
            } else {
                &self.severity
            };
            assert_eq!(
                (first.rule, &*first.finding.severity.to_string()),
                (&*self.rule, severity),
                "{context}"
            );
            assert!(first.finding.message.contains(&self.words), "{context}");
        }
    }
}

/// The rows of the page's rule tables are the rules, in order and with their severities.
pub fn assert_documented<'a>(page: &str, rules: impl IntoIterator<Item = &'a DiagnosticRule>) {
    let page = String::from_utf8(read(page)).unwrap();
    let (_, tables) = page.split_once("\n## Rules\n").unwrap();
    let rows = tables
        .lines()
        .take_while(|line| !line.starts_with("## "))
        .filter(|line| line.starts_with("| `"));
    let listed: Vec<_> = rows
        .map(|row| row.split(" | ").take(2).collect::<Vec<_>>().join(" "))
        .collect();
    let wanted: Vec<_> = rules
        .into_iter()
        .map(|rule| format!("| `{}` {}", rule.name, rule.severity))
        .collect();
    assert_eq!(listed, wanted);
}

/// `input` with each edit made: a place, and what to put there in place of one byte.
pub fn damaged(input: &[u8], edits: &[(Index, Index)]) -> Vec<u8> {
    let text = "|\n|\r|\r\n|\t| |:|\"|'|-|[|{|${|\n---\n|\0|\x1b[2J|é|\u{9b}|\u{202e}";
    let pieces: Vec<_> = text
        .split('|')
        .map(str::as_bytes)
        .chain([&b"\xff"[..]])
        .collect();
    let mut bytes = input.to_vec();
    for (place, piece) in edits {
        let start = place.index(bytes.len() + 1);
        bytes.splice(
            start..bytes.len().min(start + 1),
            piece.get(&pieces).iter().copied(),
        );
    }
    bytes
}

pub fn assert_safe_to_print(findings: &[Diagnosis]) {
    for Diagnosis {
        finding, evidence, ..
    } in findings
    {
        assert!(!finding.fix.is_empty());
        for text in [&finding.message, &finding.fix]
            .into_iter()
            .chain(evidence.iter().map(|excerpt| &excerpt.text))
        {
            assert_eq!(*text, printable(text));
        }
    }
}
