//! Shows a diagnosis as a compiler shows an error.

use prejoin_core::finding::Diagnosis;

use super::page::{BOLD, DIM, PLAIN, Page, style_of};

pub fn describe(diagnosis: &Diagnosis, page: &mut Page) {
    let Diagnosis {
        rule,
        finding,
        effect,
        evidence,
    } = diagnosis;
    let style = style_of(finding.severity);
    let heading = format!("{}[{rule}]", finding.severity);
    page.gap().put(style, &heading).put(BOLD, ": ").paragraph(
        BOLD,
        &finding.message,
        heading.len() + 2,
    );

    let width = evidence
        .iter()
        .map(|excerpt| excerpt.line.to_string().len())
        .max()
        .unwrap_or(1);
    let margin = " ".repeat(width);
    let mut file = finding.file.as_ref();
    if let Some(file) = file {
        let place = finding
            .mark
            .map(|mark| format!(":{}:{}", mark.line, mark.column))
            .unwrap_or_default();
        page.put(DIM, format_args!("{margin}--> "))
            .line(PLAIN, format_args!("{file}{place}"));
    }
    for excerpt in evidence {
        if file.replace(&excerpt.file) != Some(&excerpt.file) {
            page.put(DIM, format_args!("{margin}::: "))
                .line(PLAIN, &excerpt.file);
        }
        page.put(DIM, format_args!("{:width$} | ", excerpt.line))
            .line(PLAIN, &excerpt.text);
        if !excerpt.focus.is_empty() {
            let indent = " ".repeat(excerpt.focus.start);
            let carets = "^".repeat(excerpt.focus.len());
            page.put(DIM, format_args!("{margin} | {indent}"))
                .line(style, carets);
        }
    }
    for (label, text) in [("effect", *effect), ("fix", &finding.fix)] {
        let indent = format!("{margin} = {label}: ").len();
        page.put(DIM, format_args!("{margin} = "))
            .put(BOLD, label)
            .put(PLAIN, ": ")
            .paragraph(PLAIN, text, indent);
    }
}
