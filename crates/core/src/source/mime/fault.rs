//! What is wrong with a MIME document's framing.

/// A flaw in the framing.
#[derive(Debug)]
pub struct MimeFault {
    pub kind: MimeFaultKind,
    pub offset: usize,
    /// What may be shown of the line.
    pub shown: String,
    pub message: String,
    pub fix: String,
}

#[derive(Clone, Copy, Debug)]
pub enum MimeFaultKind {
    Start,
    Header,
    BlankLine,
    ContentType,
    Boundary,
    Unclosed,
    LineEnds,
    /// What was meant for a part and is none. Only here does nodeadm go on.
    LostPart {
        is_node_config: bool,
    },
}

impl MimeFaultKind {
    pub(super) fn at(
        self,
        offset: usize,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> MimeFault {
        MimeFault {
            kind: self,
            offset,
            shown: String::new(),
            message: message.into(),
            fix: fix.into(),
        }
    }
}

impl MimeFault {
    pub(super) fn showing(self, shown: &str) -> Self {
        Self {
            shown: shown.to_owned(),
            ..self
        }
    }
}
