//! Says from a node's logs why it did not join. Logs stream through: only a few lines for each rule are kept.
//!
//! ```text
//! bundle → reader → entry, snapshot → scan (chain: how far the boot got; causes: what was seen) → boot → judge
//! ```

mod boot;
mod bundle;
mod cause;
mod causes;
mod chain;
mod entry;
mod explanation;
mod judge;
mod live;
mod reader;
mod scan;
mod snapshot;
#[cfg(test)]
mod tests;
mod time;
mod unknown;

use std::path::PathBuf;

pub use self::boot::GateEvidence;
use self::bundle::SavedLogs;
pub use self::chain::{Stage, State};
pub use self::explanation::{Explained, Explanation, Role, StageState, Verdict};
pub use self::live::LiveEvidence;
pub use self::reader::Log;

/// Explains the last boot in one node's saved logs or bundle. `-` is standard input.
pub fn saved_logs(paths: &[PathBuf]) -> Explanation {
    let mut saved = SavedLogs::default();
    for path in paths {
        saved.add(path);
    }
    let mut explanation = judge::judge(&saved.last_boot());
    explanation.add_unread(&saved.unread);
    explanation
}
