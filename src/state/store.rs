//! One JSON file for each record, with a version of its own, replaced atomically.
//!
//! There is one rule. A record that is missing is empty. One that is damaged or newer is an error, and is never
//! updated. Only a writer that has the whole of a record anew may replace a damaged one, and none a newer one.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use prejoin_core::deadline::Deadline;
use prejoin_core::file::{
    FileError, check_replaceable, create_dir, if_present, read_if_present, remove_file,
    replace_file,
};
use prejoin_core::finding::{Finding, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

/// On a tmpfs, so that nothing in it outlives the boot it describes.
const RUN_DIR: &str = "/run/prejoin";
/// Where the metrics are written unless the daemon is told otherwise.
pub const METRICS_FILE: &str = "/run/prejoin/metrics/prejoin.prom";
pub const LASTING_DIR: &str = "/var/lib/prejoin";

const LOCK_FILE: &str = "lock";
const LOCK_WAIT: Duration = Duration::from_secs(30);
pub const PUBLIC: u32 = 0o644;
pub const PRIVATE: u32 = 0o600;

pub trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
    const VERSION: u32;
    const MODE: u32;
    const FIX_IF_DAMAGED: &str =
        "reboot the node, which clears it; or remove the file, and run `prejoin apply`";
}

#[derive(Clone, Debug)]
pub struct State {
    dir: PathBuf,
}

/// The right to change links and records. The kernel takes it back when the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
struct AnyRecord {
    version: u32,
}

impl Default for State {
    fn default() -> Self {
        Self::at(RUN_DIR)
    }
}

impl State {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The one that outlives a boot.
    pub fn lasting() -> Self {
        Self::at(LASTING_DIR)
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn find<T: Record>(&self) -> Result<Option<T>> {
        let Some(bytes) = self.read_unless_newer(T::FILE, T::VERSION)? else {
            return Ok(None);
        };
        serde_json::from_slice(&bytes)
            .map(Some)
            .map_err(|cause| self.damaged::<T>(&cause))
    }

    pub fn read<T: Record + Default>(&self) -> Result<T> {
        Ok(self.find()?.unwrap_or_default())
    }

    /// Writes nothing if `change` leaves the record as it is.
    pub fn update<T: Record + Default>(&self, change: impl FnOnce(&mut T)) -> Result<()> {
        let mut record = self.read()?;
        let before = to_json(&record);
        change(&mut record);
        if to_json(&record) == before {
            Ok(())
        } else {
            self.replace(&record)
        }
    }

    pub fn replace<T: Record>(&self, record: &T) -> Result<()> {
        self.check_replaceable::<T>()?;
        self.write_plain(T::FILE, &to_json(record), T::MODE)
    }

    pub fn remove<T: Record>(&self) -> Result<()> {
        self.check_replaceable::<T>()?;
        self.remove_plain(T::FILE)
    }

    /// Fails if what is in the record's place is not this release's to replace.
    pub fn check_replaceable<T: Record>(&self) -> Result<()> {
        check_replaceable(&self.path(T::FILE))?;
        self.read_unless_newer(T::FILE, T::VERSION).map(drop)
    }

    /// A plain file has no version: a shell reads it, or only its name matters.
    pub fn read_plain(&self, name: &str) -> Result<Option<String>> {
        let path = self.path(name);
        Ok(if_present(fs::read_to_string(&path)).map_err(FileError::of("read", &path))?)
    }

    pub fn write_plain(&self, name: &str, text: &str, mode: u32) -> Result<()> {
        replace_file(&self.path(name), text.as_bytes(), mode)?;
        Ok(())
    }

    pub fn remove_plain(&self, name: &str) -> Result<()> {
        remove_file(&self.path(name))?;
        Ok(())
    }

    pub fn mark(&self, name: &str) -> Result<()> {
        self.write_plain(name, "", PUBLIC)
    }

    pub fn has_mark(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.dir)
            .into_iter()
            .flatten()
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    /// Only root can read it, and it goes when it is dropped.
    pub fn temporary(&self, prefix: &str, text: &str) -> io::Result<TempPath> {
        let mut file = tempfile::Builder::new()
            .prefix(prefix)
            .tempfile_in(&self.dir)?;
        file.write_all(text.as_bytes())?;
        Ok(file.into_temp_path())
    }

    pub fn lock(&self, deadline: Deadline) -> Result<Lock> {
        self.lock_named(LOCK_FILE, deadline.within(LOCK_WAIT))
    }

    pub fn lock_named(&self, name: &str, deadline: Deadline) -> Result<Lock> {
        deadline
            .wait_for(|| self.flock(name).transpose())
            .map_err(|stopped| {
                let message = format!(
                    "another prejoin holds {}, and {stopped}",
                    self.path(name).display()
                );
                Finding::error(
                    message,
                    "wait for it to finish; `lslocks` names the process",
                )
            })?
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        self.flock(LOCK_FILE)
    }

    /// Held for as long as that command runs, so that there is only one.
    pub fn lock_for(&self, command: &str) -> Result<Lock> {
        self.flock(&format!("{command}.lock"))?.ok_or_else(|| {
            let fix = format!("stop it first, with `systemctl stop prejoin-{command}`");
            Finding::error(format!("another prejoin {command} is running"), fix)
        })
    }

    fn flock(&self, name: &str) -> Result<Option<Lock>> {
        let path = self.path(name);
        create_dir(&self.dir)?;
        // Whoever can open the file can hold the lock, so only root may.
        let file = File::options()
            .create(true)
            .append(true)
            .mode(PRIVATE)
            .open(&path);
        let file = file.map_err(FileError::of("open", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(FileError::of("lock", &path)(cause).into()),
        }
    }

    fn read_unless_newer(&self, file: &str, known: u32) -> Result<Option<Vec<u8>>> {
        let path = self.path(file);
        let Some(bytes) = read_if_present(&path)? else {
            return Ok(None);
        };
        match serde_json::from_slice(&bytes) {
            Ok(AnyRecord { version }) if version > known => Err(Finding::error(
                format!(
                    "{} has format version {version}, and this prejoin reads up to {known}",
                    path.display()
                ),
                "use the newer prejoin that wrote it",
            )),
            _ => Ok(Some(bytes)),
        }
    }

    fn damaged<T: Record>(&self, cause: &serde_json::Error) -> Finding {
        let message = format!("{} is damaged: {cause}", self.path(T::FILE).display());
        Finding::error(message, T::FIX_IF_DAMAGED)
    }
}

fn to_json<T: Record>(record: &T) -> String {
    serde_json::to_string(&Versioned {
        version: T::VERSION,
        record,
    })
    .expect("records have only text for keys")
        + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
    struct Sample {
        answer: u32,
    }

    impl Record for Sample {
        const FILE: &str = "sample.json";
        const VERSION: u32 = 3;
        const MODE: u32 = PUBLIC;
    }

    #[test]
    fn a_missing_record_is_empty_and_is_written_only_for_a_change_with_its_own_version() {
        let dir = tempfile::tempdir().unwrap();
        let state = State::at(dir.path());
        state
            .update(|sample: &mut Sample| sample.answer *= 2)
            .unwrap();
        assert_eq!(
            (state.read(), state.names().count()),
            (Ok(Sample { answer: 0 }), 0)
        );
        state
            .update(|sample: &mut Sample| sample.answer += 1)
            .unwrap();
        assert_eq!(
            fs::read_to_string(state.path(Sample::FILE)).unwrap(),
            "{\"version\":3,\"answer\":1}\n"
        );
    }

    #[test]
    fn an_unreadable_record_is_never_updated_and_a_newer_one_is_never_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let state = State::at(dir.path());
        for (text, is_newer) in [
            ("", false),
            (r#"{"version":3,"ans"#, false),
            (r#"{"version":4,"answer":1}"#, true),
        ] {
            fs::write(state.path(Sample::FILE), text).unwrap();
            assert!(state.read::<Sample>().is_err());
            assert!(
                state
                    .update(|sample: &mut Sample| sample.answer += 1)
                    .is_err()
            );
            assert_eq!(fs::read_to_string(state.path(Sample::FILE)).unwrap(), text);
            assert_eq!(state.replace(&Sample { answer: 1 }).is_err(), is_newer);
            assert_eq!(state.remove::<Sample>().is_err(), is_newer);
        }
    }

    #[test]
    fn the_wait_for_the_lock_ends() {
        let dir = tempfile::tempdir().unwrap();
        let state = State::at(dir.path());
        let soon = || Deadline::after(Duration::from_millis(20));
        let held = state.lock(soon()).unwrap();
        assert!(
            state
                .lock(soon())
                .unwrap_err()
                .message
                .starts_with("another prejoin holds")
        );
        drop(held);
        state.lock(Deadline::after(LOCK_WAIT)).unwrap();
    }
}
