//! What a setting has to say when it cannot simply be resolved.

use crate::finding::Finding;

#[derive(Debug)]
pub struct SettingIssue {
    pub impact: Impact,
    pub finding: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impact {
    /// A refusal, after which a probe would only be refused as well.
    RulesOutXdp,
    Refusal,
    Warning,
    /// The setting waits for something, and fails nothing meanwhile.
    Wait,
}

impl SettingIssue {
    pub fn new(impact: Impact, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            impact,
            finding: Finding::error(message, fix),
        }
    }

    /// For a setting that can only be made once the interface is up.
    pub fn waiting(message: String) -> Self {
        Self::new(
            Impact::Wait,
            message,
            "none is needed: the daemon sets it then",
        )
    }

    pub fn refusal(message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self::new(Impact::Refusal, message, fix)
    }
}
