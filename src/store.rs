//! State that outlives a run: one versioned JSON file per record, replaced atomically or appended to.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::deadline::{Deadline, Stopped};
use crate::file::{FileError, create_dir, read_if_present, remove_file, replace_file};
use crate::finding::Explain;

/// On a tmpfs, so that nothing in it outlives the boot it describes.
pub const RUN_DIR: &str = "/run/prejoin";

const VERSION: u32 = 1;
const LOCK_FILE: &str = "lock";
const LOCK_WAIT: Duration = Duration::from_secs(30);

pub trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
    const MODE: u32 = 0o644;

    /// Takes in a part that was [appended](Store::append).
    fn take_in(&mut self, later: Self) {
        *self = later;
    }
}

#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
}

/// The right to change cards and records. The kernel takes it back when the process dies.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{} is damaged: {cause}", path.display())]
    Damaged { path: PathBuf, cause: serde_json::Error },
    #[error("{} has format version {version}, and this prejoin reads up to {VERSION}", path.display())]
    TooNew { path: PathBuf, version: u32 },
    #[error("another prejoin holds {}, and {stopped}", path.display())]
    Busy { path: PathBuf, stopped: Stopped },
    #[error("another prejoin daemon is running")]
    DaemonIsRunning,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
struct AnyRecord {}

impl Default for Store {
    fn default() -> Self {
        Self::at(RUN_DIR)
    }
}

impl Store {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn lock(&self, deadline: Deadline) -> Result<Lock, StoreError> {
        let locked = deadline.within(LOCK_WAIT).wait_for(|| self.try_lock().transpose());
        locked.map_err(|stopped| StoreError::Busy { path: self.path(LOCK_FILE), stopped })?
    }

    pub fn try_lock(&self) -> Result<Option<Lock>, StoreError> {
        self.flock(LOCK_FILE)
    }

    /// Held for as long as the daemon runs, so that there is only one.
    pub fn lock_for_daemon(&self) -> Result<Lock, StoreError> {
        self.flock("daemon.lock")?.ok_or(StoreError::DaemonIsRunning)
    }

    fn flock(&self, name: &str) -> Result<Option<Lock>, StoreError> {
        let path = self.path(name);
        create_dir(&self.dir)?;
        // Whoever can open the file can hold the lock, so only root may.
        let file = File::options().create(true).append(true).mode(0o600).open(&path);
        let file = file.map_err(FileError::of("open", &path))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(FileError::of("lock", &path)(cause).into()),
        }
    }

    pub fn load<T: Record>(&self) -> Result<Option<T>, StoreError> {
        let path = self.path(T::FILE);
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        let damaged = |cause| StoreError::Damaged { path: path.clone(), cause };
        let (Versioned::<AnyRecord> { version, .. }, _) = parts(&bytes).map_err(damaged)?;
        if version > VERSION {
            return Err(StoreError::TooNew { path, version });
        }
        let (Versioned::<T> { mut record, .. }, appended) = parts(&bytes).map_err(damaged)?;
        appended.into_iter().for_each(|part| record.take_in(part.record));
        Ok(Some(record))
    }

    pub fn save<T: Record>(&self, record: &T) -> Result<(), StoreError> {
        let path = self.path(T::FILE);
        replace_file(&path, &to_json(record).map_err(FileError::of("write", &path))?, T::MODE)?;
        Ok(())
    }

    /// Adds to what this process has saved, at a cost that does not grow with it. The part outlives the process,
    /// but is not synced, and so may not outlive the machine.
    pub fn append<T: Record>(&self, part: &T) -> Result<(), StoreError> {
        let path = self.path(T::FILE);
        let append = || File::options().append(true).open(&path)?.write_all(&to_json(part)?);
        Ok(append().map_err(FileError::of("write", &path))?)
    }

    pub fn remove<T: Record>(&self) -> Result<(), StoreError> {
        remove_file(&self.path(T::FILE))?;
        Ok(())
    }
}

fn to_json<T: Record>(record: &T) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(&Versioned { version: VERSION, record })?;
    line.push(b'\n');
    Ok(line)
}

/// What was saved, and what was appended to it. A part that SIGKILL cut short was never acted on, and is left out.
fn parts<T: DeserializeOwned>(bytes: &[u8]) -> serde_json::Result<(T, Vec<T>)> {
    let mut reader = serde_json::Deserializer::from_slice(bytes);
    let saved = T::deserialize(&mut reader)?;
    let appended = reader.into_iter().take_while(|part| !part.as_ref().is_err_and(serde_json::Error::is_eof));
    Ok((saved, appended.collect::<Result<_, _>>()?))
}

impl Explain for StoreError {
    fn fix(&self) -> String {
        match self {
            Self::File(error) => error.fix(),
            Self::Damaged { .. } => "remove the file; a reboot, too, puts the cards back and clears it".to_owned(),
            Self::TooNew { .. } => "use the newer prejoin that wrote it, or reboot".to_owned(),
            Self::DaemonIsRunning => "stop it first, with `systemctl stop prejoin-daemon`".to_owned(),
            Self::Busy { .. } => "wait for it to finish; `lslocks` names the process".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        answer: u32,
    }

    impl Record for Sample {
        const FILE: &str = "sample.json";

        fn take_in(&mut self, later: Self) {
            self.answer += later.answer;
        }
    }

    #[test]
    fn a_record_carries_its_version_and_a_newer_one_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(dir.path());
        store.save(&Sample { answer: 1 }).unwrap();
        assert_eq!(store.load().unwrap(), Some(Sample { answer: 1 }));
        assert!(fs::read_to_string(store.path(Sample::FILE)).unwrap().contains(r#""version":1"#));

        fs::write(store.path(Sample::FILE), r#"{"version": 2, "other": []}"#).unwrap();
        assert!(matches!(store.load::<Sample>(), Err(StoreError::TooNew { version: 2, .. })));
        fs::write(store.path(Sample::FILE), r#"{"version": 1, "ans"#).unwrap();
        assert!(matches!(store.load::<Sample>(), Err(StoreError::Damaged { .. })));
    }

    #[test]
    fn appended_parts_count_once_whole_wherever_the_file_is_cut_off() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(dir.path());
        store.save(&Sample { answer: 1 }).unwrap();
        store.append(&Sample { answer: 20 }).unwrap();
        store.append(&Sample { answer: 300 }).unwrap();
        let whole = fs::read_to_string(store.path(Sample::FILE)).unwrap();
        for kept in (0..=whole.len()).map(|length| &whole[..length]) {
            fs::write(store.path(Sample::FILE), kept).unwrap();
            let expected = [None, Some(1), Some(21), Some(321)][kept.matches('}').count()];
            assert_eq!(store.load().ok().flatten(), expected.map(|answer| Sample { answer }), "{kept}");
        }
        fs::write(store.path(Sample::FILE), whole.replace("20", "?")).unwrap();
        assert!(matches!(store.load::<Sample>(), Err(StoreError::Damaged { .. })));
    }

    #[test]
    fn the_wait_for_the_lock_ends() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(dir.path());
        let soon = || Deadline::after(Duration::from_millis(20));
        let held = store.lock(soon()).unwrap();
        assert!(matches!(store.lock(soon()), Err(StoreError::Busy { .. })));
        drop(held);
        store.lock(Deadline::after(LOCK_WAIT)).unwrap();
    }
}
