//! Takes "ready" out of the metrics of a daemon that has stopped writing them. A collector cannot tell their age.

use std::fs;
use std::path::PathBuf;

use prejoin_core::file::{remove_file, replace_file};
use prejoin_core::finding::Result;

use crate::state::{METRICS_FILE, PUBLIC, RepairHistory, State};

const READY: &str = "\nprejoin_ready 1\n";
const NOT_READY: &str = "\nprejoin_ready 0\n";

/// The other metrics stay, so that `prejoin_last_check_timestamp_seconds` says how old they are.
pub fn withdraw_ready(state: &State) -> Result<()> {
    let path = match state.find::<RepairHistory>() {
        Ok(Some(history)) => history.metrics_file,
        _ => PathBuf::from(METRICS_FILE),
    };
    let text = fs::read_to_string(&path).unwrap_or_default();
    // A full file system still lets a file go.
    if text.contains(READY)
        && replace_file(&path, text.replace(READY, NOT_READY).as_bytes(), PUBLIC).is_err()
    {
        remove_file(&path)?;
    }
    Ok(())
}
