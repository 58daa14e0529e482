//! What files say of the machine, where their absence is an answer too.

use std::fs;
use std::path::Path;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

pub fn since_boot() -> Duration {
    clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from)
}

/// Since it was last written.
pub fn age_of(path: impl AsRef<Path>) -> Option<Duration> {
    let written = fs::metadata(path).ok()?.modified().ok()?;
    Some(written.elapsed().unwrap_or_default())
}

/// Takes a path or a pattern.
pub fn exists(pattern: &str) -> bool {
    Path::new(pattern).exists() || !paths_matching(pattern).is_empty()
}

/// In the order of a walk by name.
pub fn paths_matching(pattern: &str) -> Vec<String> {
    let mut paths: Vec<_> = glob::glob(pattern)
        .into_iter()
        .flatten()
        .flatten()
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| path.display().to_string())
        .collect()
}

/// Whether this process is still one that runs this command of prejoin's.
pub fn is_running(pid: u32, command: &str) -> bool {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split('\0').any(|word| word == command)
}
