//! The unit's own timeout is short, to catch a binary that hangs before it has read its config.

use std::path::Path;
use std::time::Duration;

use prejoin_core::file::{remove_file, replace_file};
use sd_notify::NotifyState;

const DROP_IN: &str = "/run/systemd/system/prejoin.service.d/zz-timeout.conf";

/// A longer timeout, for as long as this lives.
#[derive(Debug)]
pub struct UnitTimeout;

impl UnitTimeout {
    /// Does nothing outside the unit. A failure only leaves the shorter timeout.
    pub fn extend(allowed: Duration) -> Option<Self> {
        std::env::var_os("NOTIFY_SOCKET")?;
        // systemd forgets an extension at `daemon-reload`, which hooks often run, and reads the drop-in only then.
        let _ = replace_file(
            Path::new(DROP_IN),
            format!("[Service]\nTimeoutStartSec={}\n", allowed.as_secs()).as_bytes(),
            0o644,
        );
        let _ = sd_notify::notify(&[NotifyState::Custom(&format!(
            "EXTEND_TIMEOUT_USEC={}",
            allowed.as_micros()
        ))]);
        Some(Self)
    }
}

impl Drop for UnitTimeout {
    fn drop(&mut self) {
        let _ = remove_file(Path::new(DROP_IN));
        let _ = Path::new(DROP_IN).parent().map(std::fs::remove_dir);
    }
}
