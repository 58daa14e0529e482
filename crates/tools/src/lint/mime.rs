//! Reports the faults that the reader has found in MIME, each under its rule.

use super::findings::Findings;
use super::rules::{
    MIME_BLANK_LINE, MIME_BOUNDARY, MIME_CONTENT_TYPE, MIME_HEADER, MIME_LINE_ENDS, MIME_LOST_PART,
    MIME_START, MIME_UNCLOSED,
};
use prejoin_core::source::mime::{MimeFault, MimeFaultKind};
use prejoin_core::text::SourceBytes;

/// Says whether nodeadm stops at the fault.
pub fn report(fault: &MimeFault, source: &SourceBytes, findings: &mut Findings) -> bool {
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
    let added = findings.add(
        rule,
        source.at_offset(fault.offset).showing(&fault.shown),
        &fault.message,
        &fault.fix,
    );
    if matches!(
        fault.kind,
        MimeFaultKind::LostPart {
            is_node_config: true
        }
    ) {
        added.hiding_a_node_config();
    }
    *rule != MIME_LOST_PART
}
