//! Files that are replaced in one step, and errors that keep the path.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use crate::finding::Explain;

#[derive(Debug, thiserror::Error)]
#[error("cannot {verb} {}: {cause}", path.display())]
pub struct FileError {
    pub verb: &'static str,
    pub path: PathBuf,
    pub cause: io::Error,
}

/// Gives `path` this content and mode in one step, and says whether that changed anything.
pub fn replace_file(path: &Path, content: &[u8], mode: u32) -> Result<bool, FileError> {
    if has_already(path, content, mode) {
        return Ok(false);
    }
    check_replaceable(path)?;
    let dir = path.parent().unwrap_or(Path::new("/"));
    create_dir(dir)?;
    write_and_rename(dir, path, content, mode).map_err(FileError::of("write", path))?;
    Ok(true)
}

fn has_already(path: &Path, content: &[u8], mode: u32) -> bool {
    let Ok(metadata) = fs::metadata(path) else {
        return false;
    };
    metadata.is_file()
        && metadata.permissions().mode() & 0o7777 == mode
        && metadata.len() == content.len() as u64
        && fs::read(path).is_ok_and(|present| present == content)
}

fn write_and_rename(dir: &Path, path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut file = tempfile::Builder::new()
        .prefix(".prejoin")
        .tempfile_in(dir)?;
    file.write_all(content)?;
    file.as_file()
        .set_permissions(Permissions::from_mode(mode))?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The file is in place, so no caller must take this for a write that did not happen.
    let _ = File::open(dir).and_then(|dir| dir.sync_all());
    Ok(())
}

/// A rename would take the place of a device, a pipe or a symbolic link just as well.
pub fn check_replaceable(path: &Path) -> Result<(), FileError> {
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        let cause = io::Error::new(ErrorKind::AlreadyExists, "it is not a regular file");
        return Err(FileError::of("replace", path)(cause));
    }
    Ok(())
}

/// Says whether there was a file to remove.
pub fn remove_file(path: &Path) -> Result<bool, FileError> {
    Ok(if_present(fs::remove_file(path))
        .map_err(FileError::of("remove", path))?
        .is_some())
}

pub fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    if_present(fs::read(path)).map_err(FileError::of("read", path))
}

pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Creates what is missing of `dir` with mode 0755, whatever the umask: networkd is not root.
pub fn create_dir(dir: &Path) -> Result<(), FileError> {
    let missing: Vec<_> = dir
        .ancestors()
        .take_while(|dir| !dir.as_os_str().is_empty() && !dir.exists())
        .collect();
    for dir in missing.into_iter().rev() {
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(dir)
            .and_then(|()| fs::set_permissions(dir, Permissions::from_mode(0o755)))
            .map_err(FileError::of("create", dir))?;
    }
    Ok(())
}

impl FileError {
    pub fn of(verb: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self {
            verb,
            path: path.to_owned(),
            cause,
        }
    }
}

impl Explain for FileError {
    fn fix(&self) -> String {
        let own = match self.cause.kind() {
            ErrorKind::NotFound | ErrorKind::InvalidFilename => "check the path",
            ErrorKind::IsADirectory => "name a file, not a directory",
            ErrorKind::NotADirectory | ErrorKind::AlreadyExists => {
                "move away what is in the way, or name another path"
            }
            _ => "check that path, and the file system it is on",
        };
        fix_for(&self.cause).unwrap_or(own).to_owned()
    }
}

/// For the errors that mean the same whatever the call was.
pub fn fix_for(error: &io::Error) -> Option<&'static str> {
    Some(match error.kind() {
        ErrorKind::PermissionDenied if !rustix::process::geteuid().is_root() => {
            "run prejoin as root, for example with sudo"
        }
        ErrorKind::PermissionDenied => {
            "root is refused too: check its mode, `lsattr`, SELinux's log and the unit's sandbox"
        }
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space on that file system",
        ErrorKind::ReadOnlyFilesystem => {
            "mount that file system writable; under systemd, add the path to the unit's BindPaths="
        }
        ErrorKind::OutOfMemory => "free some memory, or raise the unit's limit on it",
        _ if matches!(
            Errno::from_io_error(error),
            Some(Errno::MFILE | Errno::NFILE)
        ) =>
        {
            "raise the limit on open files"
        }
        _ => return None,
    })
}
