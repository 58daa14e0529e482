//! State that outlives a run: one versioned JSON file per record, replaced atomically.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use prejoin_core::deadline::{Deadline, Stopped};
use prejoin_core::file::{FileError, check_replaceable, create_dir, read_if_present, remove_file, replace_file};
use prejoin_core::finding::Explain;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

/// On a tmpfs, so that nothing in it outlives the boot it describes.
const RUN_DIR: &str = "/run/prejoin";
pub const LASTING_DIR: &str = "/var/lib/prejoin";

const VERSION: u32 = 1;
const LOCK_FILE: &str = "lock";
const LOCK_WAIT: Duration = Duration::from_secs(30);

pub trait Record: Serialize + DeserializeOwned {
    const FILE: &str;
    const MODE: u32 = 0o644;
}

#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
}

/// The right to change links and records. The kernel takes it back when the process dies.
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
    #[error("another prejoin {0} is running")]
    IsRunning(&'static str),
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

impl Default for Store {
    fn default() -> Self {
        Self::at(RUN_DIR)
    }
}

impl Store {
    pub fn at(dir: impl Into<PathBuf>) -> Self {
        Self { dir: dir.into() }
    }

    /// The one that outlives a boot.
    pub fn lasting(&self) -> Self {
        Self::at(if self.dir == Path::new(RUN_DIR) { LASTING_DIR.into() } else { self.dir.join("lasting") })
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.join(file)
    }

    pub fn lock(&self, deadline: Deadline) -> Result<Lock, StoreError> {
        self.lock_named(LOCK_FILE, deadline.within(LOCK_WAIT))
    }

    pub fn lock_named(&self, name: &str, deadline: Deadline) -> Result<Lock, StoreError> {
        let locked = deadline.wait_for(|| self.flock(name).transpose());
        locked.map_err(|stopped| StoreError::Busy { path: self.path(name), stopped })?
    }

    pub fn try_lock(&self) -> Result<Option<Lock>, StoreError> {
        self.flock(LOCK_FILE)
    }

    /// Held for as long as that command runs, so that there is only one.
    pub fn lock_for(&self, command: &'static str) -> Result<Lock, StoreError> {
        self.flock(&format!("{command}.lock"))?.ok_or(StoreError::IsRunning(command))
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
        let Some(bytes) = read_unless_newer(&path)? else { return Ok(None) };
        serde_json::from_slice(&bytes).map(Some).map_err(|cause| StoreError::Damaged { path, cause })
    }

    /// Fails if what is in the record's place is not this release's to replace.
    pub fn check_writable<T: Record>(&self) -> Result<(), StoreError> {
        check_replaceable(&self.path(T::FILE))?;
        read_unless_newer(&self.path(T::FILE)).map(drop)
    }

    pub fn save<T: Record>(&self, record: &T) -> Result<(), StoreError> {
        self.check_writable::<T>()?;
        let path = self.path(T::FILE);
        let json = serde_json::to_string(&Versioned { version: VERSION, record }).map_err(io::Error::from);
        replace_file(&path, (json.map_err(FileError::of("write", &path))? + "\n").as_bytes(), T::MODE)?;
        Ok(())
    }

    pub fn remove<T: Record>(&self) -> Result<(), StoreError> {
        self.check_writable::<T>()?;
        Ok(self.remove_plain(T::FILE)?)
    }

    /// A plain file has no version: a shell reads it, or only its name matters.
    pub fn read_plain(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok()
    }

    pub fn write_plain(&self, name: &str, text: &str) -> Result<(), FileError> {
        replace_file(&self.path(name), text.as_bytes(), 0o644).map(drop)
    }

    /// A plain file that only root can read.
    pub fn write_private(&self, name: &str, text: &str) -> Result<(), FileError> {
        replace_file(&self.path(name), text.as_bytes(), 0o600).map(drop)
    }

    pub fn remove_plain(&self, name: &str) -> Result<(), FileError> {
        remove_file(&self.path(name)).map(drop)
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.dir).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    }

    /// Only root can read it, and it goes when it is dropped.
    pub fn temporary(&self, prefix: &str, text: &str) -> io::Result<TempPath> {
        let mut file = tempfile::Builder::new().prefix(prefix).tempfile_in(&self.dir)?;
        file.write_all(text.as_bytes()).map(|()| file.into_temp_path())
    }
}

fn read_unless_newer(path: &Path) -> Result<Option<Vec<u8>>, StoreError> {
    let bytes = read_if_present(path)?;
    match AnyRecord::deserialize(&mut serde_json::Deserializer::from_slice(bytes.as_deref().unwrap_or_default())) {
        Ok(AnyRecord { version }) if version > VERSION => Err(StoreError::TooNew { path: path.to_owned(), version }),
        _ => Ok(bytes),
    }
}

impl Explain for StoreError {
    fn fix(&self) -> String {
        match self {
            Self::File(error) => error.fix(),
            Self::Damaged { path, .. } if path.starts_with(LASTING_DIR) => {
                "restore the file, or remove it to have every `once` hook run again".to_owned()
            }
            Self::Damaged { .. } => "remove the file; a reboot, too, puts the interfaces back and clears it".to_owned(),
            Self::TooNew { .. } => "use the newer prejoin that wrote it".to_owned(),
            Self::IsRunning(command) => format!("stop it first, with `systemctl stop prejoin-{command}`"),
            Self::Busy { .. } => "wait for it to finish; `lslocks` names the process".to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sample {
        answer: u32,
    }

    impl Record for Sample {
        const FILE: &str = "sample.json";
    }

    #[test]
    fn a_record_carries_its_version_and_a_newer_one_is_neither_read_nor_replaced() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::at(dir.path());
        store.save(&Sample { answer: 1 }).unwrap();
        assert_eq!(store.load().unwrap(), Some(Sample { answer: 1 }));
        assert!(fs::read_to_string(store.path(Sample::FILE)).unwrap().contains(r#""version":1"#));

        fs::write(store.path(Sample::FILE), r#"{"version": 2, "other": []}"#).unwrap();
        assert!(matches!(store.load::<Sample>(), Err(StoreError::TooNew { version: 2, .. })));
        assert!(store.save(&Sample { answer: 1 }).is_err() && store.remove::<Sample>().is_err());
        assert!(store.read_plain(Sample::FILE).unwrap().contains("other"));
        fs::write(store.path(Sample::FILE), r#"{"version": 1, "ans"#).unwrap();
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
