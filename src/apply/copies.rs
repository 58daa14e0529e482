//! prejoin's own copies of objects, by checksum: those that it has fetched, so that a reboot needs no network, and those
//! that have worked, so that a reboot after a bad update has one to go back to.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use prejoin_core::config::setting::without_credentials;
use prejoin_core::deadline::Deadline;
use prejoin_core::file::{FileError, remove_file, replace_file};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::text::redact;
use tempfile::TempDir;

use crate::bpf::{MOST_MIB, ObjectFile};
use crate::state::{PRIVATE, State};
use crate::system::process;

const DIR: &str = "objects";
/// For a server that is down or busy. curl does not try again after an answer such as 403 or 404.
const TIME_FOR_RETRIES: Duration = Duration::from_secs(30);

/// A file with the right checksum, which goes when this is dropped.
pub struct Download {
    pub path: String,
    _dir: TempDir,
}

pub fn path_of(sha256: &str) -> String {
    dir().join(format!("{sha256}.o")).display().to_string()
}

pub fn keep(file: &ObjectFile<'_>) -> Result<()> {
    replace_file(Path::new(&path_of(&file.sha256)), &file.bytes, PRIVATE)?;
    Ok(())
}

/// Asks `still_needed` only if there is a copy besides those in `used`.
pub fn remove_all_but(
    used: &BTreeSet<String>,
    still_needed: impl FnOnce() -> Option<BTreeSet<String>>,
) -> Result<()> {
    let mut others: Vec<_> = fs::read_dir(dir())
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    others.retain(|path| used.iter().all(|sha256| *path != path_of(sha256)));
    if !others.is_empty()
        && let Some(needed) = still_needed()
    {
        for path in others
            .iter()
            .filter(|path| needed.iter().all(|sha256| **path != path_of(sha256)))
        {
            remove_file(path)?;
        }
    }
    Ok(())
}

/// With the programs that the installer fetches the binary with, and so with the same credentials and proxy.
pub fn download(url: &str, sha256: &str, deadline: Deadline) -> Result<Download> {
    let shown = without_credentials(url);
    let dir =
        TempDir::new().map_err(FileError::of("make a directory in", &std::env::temp_dir()))?;
    let path = dir.path().join("object").display().to_string();
    let command = command(url, &path, deadline);
    let program = command.get_program().display().to_string();
    tracing::info!("fetching {shown}");

    let mut last_line = String::new();
    if let Err(cause) = process::run(command, deadline, &mut |line| {
        last_line = format!(": {}", redact::log_line(line))
    }) {
        let fix = "check the URL, the node's route to it, and for S3 the node role's permission s3:GetObject";
        let message = format!("cannot fetch {shown}: `{program}` {cause}{last_line}");
        return Err(Finding::error(
            message,
            cause.fix_for_start().unwrap_or(fix),
        ));
    }
    let found = ObjectFile::read(&path, None)?.sha256;
    if found != sha256 {
        return Err(Finding::error(
            format!("{shown} has the sha256 checksum {found}, not {sha256}"),
            "check the URL, or update `sha256` if this is the file that you mean",
        ));
    }
    Ok(Download { path, _dir: dir })
}

fn command(url: &str, path: &str, deadline: Deadline) -> Command {
    if url.starts_with("s3://") {
        let mut aws = Command::new("aws");
        aws.args(["s3", "cp", "--only-show-errors", url, path]);
        return aws;
    }
    let retry_seconds = TIME_FOR_RETRIES.min(deadline.left() / 2).as_secs().max(1);
    let mut curl = Command::new("curl");
    curl.args([
        "-fsSL",
        "--globoff",
        "--proto",
        "=https",
        "--connect-timeout",
        "10",
        "--speed-time",
        "20",
    ]);
    curl.args([
        "--retry",
        "10",
        "--retry-connrefused",
        "--retry-max-time",
        &retry_seconds.to_string(),
    ]);
    curl.args(["--max-filesize", &format!("{MOST_MIB}M"), "-o", path, url]);
    curl
}

fn dir() -> PathBuf {
    State::lasting().path(DIR)
}
