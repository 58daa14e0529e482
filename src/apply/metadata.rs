//! What nodeadm and IMDS know of the instance.

use std::fs;

use prejoin_core::deadline::Deadline;
use prejoin_core::source::imds::Imds;

/// Written by nodeadm since v20251023.
pub const NODEADM_CACHE: &str = "/run/eks/nodeadm/config.json";

pub fn from_nodeadm_cache(field: &str) -> Option<String> {
    let cache: serde_json::Value = serde_json::from_slice(&fs::read(NODEADM_CACHE).ok()?).ok()?;
    cache["status"]["instance"][field]
        .as_str()
        .map(str::to_owned)
}

/// A silent IMDS must leave most of the time for the work that needs the answer.
pub fn from_imds(path: &'static str, deadline: Deadline) -> Option<String> {
    let deadline = deadline.within(deadline.left() / 3);
    match Imds::from_environment().and_then(|imds| imds.get(path, deadline)) {
        Ok(answer) => String::from_utf8(answer?).ok(),
        Err(error) => {
            tracing::debug!("{error}");
            None
        }
    }
}
