//! Styled text, tables and findings, for a terminal.

use std::fmt::{Display, Write as _};
use std::io::Write as _;

use anstyle::{AnsiColor, Style};
use prejoin_core::finding::{Finding, Severity, printable};

use super::wrap;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Styled text. All that is put on it is made printable; anstream drops the styles off a terminal.
#[derive(Debug, Default)]
pub struct Page {
    text: String,
}

pub type Cell = (Style, String);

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
        let _ = write!(
            self.text,
            "{style}{}{style:#}",
            printable(&text.to_string())
        );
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
                let padding = if column + 1 < row.len() {
                    widths[column]
                } else {
                    0
                };
                self.put(PLAIN, "  ")
                    .put(*style, format_args!("{text:padding$}"));
            }
            self.text.push('\n');
        }
        self
    }

    pub fn finding(&mut self, finding: &Finding) -> &mut Self {
        let severity = finding.severity.to_string();
        self.put(style_of(finding.severity), &severity)
            .put(PLAIN, ": ");
        self.paragraph(PLAIN, &finding.message, severity.len() + 2);
        if let Some(place) = finding.place() {
            self.line(PLAIN, format_args!("  at: {place}"));
        }
        if let Some(text) = &finding.kernel {
            self.labelled("  kernel: ", text);
        }
        for line in finding.shown_output() {
            self.line(PLAIN, format_args!("  | {line}"));
        }
        self.labelled("  fix: ", &finding.fix)
    }

    /// A heading with its table, unless that is empty.
    pub fn section(
        &mut self,
        heading: &str,
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> &mut Self {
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
        let Some(width) = wrap::terminal_width() else {
            return self.line(style, text);
        };
        for (number, line) in wrap::lines(text, indent, width).iter().enumerate() {
            self.put(PLAIN, " ".repeat(if number == 0 { 0 } else { indent }))
                .line(style, line);
        }
        self
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn complain(&self) {
        let _ = anstream::stderr().write_all(self.text.as_bytes());
    }
}
