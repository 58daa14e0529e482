//! Results go to stdout, errors and warnings to stderr. With `--json`, all goes to stdout.

use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

use anstyle::{AnsiColor, Style};
use clap::Args;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Severity, any_error, drives_terminal, printable};
use rustix::io::Errno;
use serde::Serialize;

use super::wrap;
use crate::system::log;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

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

/// Styled text. All that is put on it is made printable; anstream drops the styles off a terminal.
#[derive(Debug, Default)]
pub struct Page {
    text: String,
}

pub type Cell = (Style, String);

impl Format {
    pub fn show(self, report: Result<impl Report, impl Into<Failure>>) -> Exit {
        match report {
            Ok(report) => self.show_report(&report),
            Err(failure) => self.show_report(&failure.into()),
        }
    }

    pub fn show_report(self, report: &impl Report) -> Exit {
        flush_log();
        let printed = if self.json {
            print_json(report)
        } else {
            let mut results = Page::default();
            let mut trouble = Page::default();
            report.describe(&mut results);
            for finding in report.findings() {
                let page = if finding.severity == Severity::Note { &mut results } else { &mut trouble };
                page.gap().finding(finding);
            }
            let printed = print(&results.text);
            trouble.complain();
            printed
        };
        if printed == Exit::Done { report.exit() } else { printed }
    }
}

/// What was logged comes before what is printed, and before the process ends.
pub fn flush_log() {
    #[cfg(target_os = "linux")]
    log::flush();
}

pub fn print_json(value: &impl Serialize) -> Exit {
    let mut json = String::new();
    for c in serde_json::to_string_pretty(value).expect("reports have only string keys").chars() {
        // JSON lets a string hold some of these as they are. A line end is always between values.
        let _ =
            if drives_terminal(c) && c != '\n' { write!(json, "\\u{:04x}", u32::from(c)) } else { json.write_char(c) };
    }
    print(&(json + "\n"))
}

/// A reader that has left, or a terminal that has hung up, does not change how the work went.
pub fn print(text: &str) -> Exit {
    let mut stdout = anstream::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe && Errno::from_io_error(&cause) != Some(Errno::IO) => {
            Page::default()
                .finding(&FileError { verb: "write", path: "standard output".into(), cause }.error())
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

pub fn cell(style: Style, text: impl Display) -> Cell {
    (style, text.to_string())
}

pub fn style_of(severity: Severity) -> Style {
    match severity {
        Severity::Error => RED.bold(),
        Severity::Warning => YELLOW.bold(),
        Severity::Note => CYAN.bold(),
    }
}

impl Page {
    pub fn put(&mut self, style: Style, text: impl Display) -> &mut Self {
        let _ = write!(self.text, "{style}{}{style:#}", printable(&text.to_string()));
        self
    }

    pub fn line(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.put(style, text).text.push('\n');
        self
    }

    /// A blank line between two blocks.
    pub fn gap(&mut self) -> &mut Self {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self
    }

    /// Indented rows, with their columns aligned. A row's last cell may run past its column.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Vec<Cell>>) -> &mut Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let mut widths = Vec::new();
        for row in &rows {
            for (column, (_, text)) in row.iter().enumerate().take(row.len().saturating_sub(1)) {
                widths.resize(widths.len().max(column + 1), 0);
                widths[column] = text.chars().count().max(widths[column]);
            }
        }
        for row in rows {
            for (column, (style, text)) in row.iter().enumerate() {
                let padding = if column + 1 < row.len() { widths[column] } else { 0 };
                self.put(PLAIN, "  ").put(*style, format_args!("{text:padding$}"));
            }
            self.text.push('\n');
        }
        self
    }

    pub fn finding(&mut self, finding: &Finding) -> &mut Self {
        let severity = finding.severity.to_string();
        self.put(style_of(finding.severity), &severity).put(PLAIN, ": ");
        self.paragraph(PLAIN, &finding.message, severity.len() + 2);
        if let Some(place) = finding.place() {
            self.line(PLAIN, format_args!("  at: {place}"));
        }
        if let Some(text) = &finding.kernel {
            self.labelled("  kernel: ", text);
        }
        for line in &finding.output {
            self.line(PLAIN, format_args!("  | {line}"));
        }
        self.labelled("  fix: ", &finding.fix)
    }

    /// A heading with its table, unless that is empty.
    pub fn section(&mut self, heading: &str, rows: impl IntoIterator<Item = Vec<Cell>>) -> &mut Self {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            self.line(BOLD, heading).table(rows).gap();
        }
        self
    }

    fn labelled(&mut self, label: &str, text: &str) -> &mut Self {
        self.put(PLAIN, label).paragraph(PLAIN, text, label.len())
    }

    /// Ends a line that already has `indent` columns. On a terminal, further lines are indented to match.
    pub fn paragraph(&mut self, style: Style, text: &str, indent: usize) -> &mut Self {
        let Some(width) = wrap::terminal_width() else { return self.line(style, text) };
        for (number, line) in wrap::lines(text, indent, width).iter().enumerate() {
            self.put(PLAIN, " ".repeat(if number == 0 { 0 } else { indent })).line(style, line);
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    fn complain(&self) {
        let _ = anstream::stderr().write_all(self.text.as_bytes());
    }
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
        Self { findings: vec![finding], exit: Exit::Failed }
    }
}
