//! Reports the faults that the reader has found in MIME, each under its rule.

use super::findings::Findings;
use super::rules::{
    MIME_BLANK_LINE, MIME_BOUNDARY, MIME_CONTENT_TYPE, MIME_HEADER, MIME_LINE_ENDS, MIME_LOST_PART, MIME_START,
    MIME_UNCLOSED,
};
use prejoin_core::source::mime::{MimeFault, MimeFaultKind};
use prejoin_core::text::SourceText;

/// Whether the author meant `text` to be MIME.
pub fn looks_like(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let mut content = lower.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
    let is_top_header = |line: &str| {
        line.trim_start().starts_with("mime-version") || line.contains("multipart/") && line.contains("boundary")
    };
    let Some(first) = content.next() else { return false };
    if text.trim_ascii_start().starts_with("#!") || text.starts_with("#cloud-") {
        // A script may well write or send MIME further down.
        return first.starts_with("mime-version") || first.starts_with("content-type:");
    }
    // A NodeConfig may hold such a line too, but only indented.
    let is_header =
        |line: &str| line.starts_with("content-type:") || !line.starts_with([' ', '\t']) && is_top_header(line);
    is_top_header(first) && !first.starts_with('{')
        || first.trim_start().starts_with("content-type:")
        || content.any(is_header)
}

/// Says whether nodeadm stops at the fault.
pub fn report(fault: &MimeFault, source: &SourceText<Vec<u8>>, findings: &mut Findings<'_>) -> bool {
    let rule = match fault.kind {
        MimeFaultKind::Start => &MIME_START,
        MimeFaultKind::Header => &MIME_HEADER,
        MimeFaultKind::BlankLine => &MIME_BLANK_LINE,
        MimeFaultKind::ContentType => &MIME_CONTENT_TYPE,
        MimeFaultKind::Boundary => &MIME_BOUNDARY,
        MimeFaultKind::Unclosed => &MIME_UNCLOSED,
        MimeFaultKind::LineEnds => &MIME_LINE_ENDS,
        MimeFaultKind::LostPart { .. } => &MIME_LOST_PART,
    };
    let added = findings.add(rule, source.at_offset(fault.offset).showing(&fault.shown), &fault.message, &fault.fix);
    if matches!(fault.kind, MimeFaultKind::LostPart { is_node_config: true }) {
        added.hiding_a_node_config();
    }
    *rule != MIME_LOST_PART
}
