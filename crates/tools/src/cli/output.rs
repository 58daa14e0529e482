//! Results go to stdout, errors and warnings to stderr. With `--json`, all goes to stdout.

use std::fmt::Write as _;
use std::io::{self, Write as _};

use clap::Args;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Severity, any_error, drives_terminal};
use rustix::io::Errno;
use serde::Serialize;

use super::page::Page;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Invalid = 2,
    NeedsConsent = 3,
}

impl Exit {
    pub fn unless(failed: bool) -> Self {
        if failed { Self::Failed } else { Self::Done }
    }
}

#[derive(Clone, Copy, Debug, Args)]
pub struct Format {
    /// Print one JSON object for programs to read
    #[arg(long)]
    pub json: bool,
}

pub trait Report: Serialize {
    fn describe(&self, page: &mut Page);

    /// Those that are not on the page.
    fn findings(&self) -> &[Finding] {
        &[]
    }

    fn exit(&self) -> Exit {
        Exit::unless(any_error(self.findings()))
    }
}

/// A command that did not get as far as its report.
#[derive(Debug, Serialize)]
pub struct Failure {
    pub findings: Vec<Finding>,
    #[serde(skip)]
    pub exit: Exit,
}

impl Format {
    pub fn show(self, report: Result<impl Report, impl Into<Failure>>) -> Exit {
        match report {
            Ok(report) => self.show_report(&report),
            Err(failure) => self.show_report(&failure.into()),
        }
    }

    pub fn show_report(self, report: &impl Report) -> Exit {
        let printed = if self.json {
            print_json(report)
        } else {
            let mut results = Page::default();
            let mut trouble = Page::default();
            report.describe(&mut results);
            for finding in report.findings() {
                let page = if finding.severity == Severity::Note {
                    &mut results
                } else {
                    &mut trouble
                };
                page.gap().finding(finding);
            }
            let printed = print(results.as_str());
            trouble.complain();
            printed
        };
        if printed == Exit::Done {
            report.exit()
        } else {
            printed
        }
    }
}

pub fn print_json(value: &impl Serialize) -> Exit {
    let mut json = String::new();
    for c in serde_json::to_string_pretty(value)
        .expect("reports have only string keys")
        .chars()
    {
        // JSON lets a string hold some of these as they are. A line end is always between values.
        let _ = if drives_terminal(c) && c != '\n' {
            write!(json, "\\u{:04x}", u32::from(c))
        } else {
            json.write_char(c)
        };
    }
    print(&(json + "\n"))
}

/// A reader that has left, or a terminal that has hung up, does not change how the work went.
pub fn print(text: &str) -> Exit {
    let mut stdout = anstream::stdout();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(cause)
            if cause.kind() != io::ErrorKind::BrokenPipe
                && Errno::from_io_error(&cause) != Some(Errno::IO) =>
        {
            Page::default()
                .finding(
                    &FileError {
                        verb: "write",
                        path: "standard output".into(),
                        cause,
                    }
                    .error(),
                )
                .complain();
            Exit::Failed
        }
        _ => Exit::Done,
    }
}

/// For a command whose stdout is a file's content.
pub fn complain(findings: &[Finding]) {
    let mut page = Page::default();
    for finding in findings {
        page.finding(finding);
    }
    page.complain();
}

impl Report for Failure {
    fn describe(&self, _: &mut Page) {}

    fn findings(&self) -> &[Finding] {
        &self.findings
    }

    fn exit(&self) -> Exit {
        self.exit
    }
}

impl From<Finding> for Failure {
    fn from(finding: Finding) -> Self {
        Self {
            findings: vec![finding],
            exit: Exit::Failed,
        }
    }
}
