//! Finds, in a tree of any files, those whose names allow that they are about nodes.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use prejoin_core::file::FileError;

/// Not those of templates, such as `tpl` and `j2`: what they render is what to check.
const EXTENSIONS: [&str; 9] = [
    "yaml",
    "yml",
    "json",
    "template",
    "txt",
    "mime",
    "userdata",
    "user-data",
    "",
];

/// In the order of their names. Hidden entries are left out, and links to directories, which could form a loop.
pub fn files_under(directory: &Path) -> Vec<Result<PathBuf, FileError>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(directory)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(is_users_own)
    {
        match entry {
            Ok(entry) if is_wanted(entry.path()) => files.push(Ok(entry.into_path())),
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(directory).to_owned();
                let cause = error.into_io_error().unwrap_or(ErrorKind::Other.into());
                files.push(Err(FileError {
                    verb: "read",
                    path,
                    cause,
                }));
            }
        }
    }
    files
}

fn is_users_own(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy().to_lowercase();
    !name.starts_with('.') && name != "node_modules" && name != "vendor"
}

fn is_wanted(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    EXTENSIONS
        .iter()
        .any(|wanted| extension.eq_ignore_ascii_case(wanted))
        && path.is_file()
}
