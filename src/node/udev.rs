//! What udev's database says of a link.

use std::path::Path;
use std::time::Duration;

pub fn is_running() -> bool {
    Path::new("/run/udev/control").exists()
}

/// The time since boot at which udev took the link up. There is none until it has also renamed it.
pub fn initialized_at(index: u32) -> Option<Duration> {
    let entry = std::fs::read_to_string(format!("/run/udev/data/n{index}")).ok()?;
    entry.lines().find_map(|line| line.strip_prefix("I:")?.parse().ok()).map(Duration::from_micros)
}
