//! Where a config can come from, and the search for one when none is named.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::files::{read_bounded, read_up_to};
use super::found::shadowed;
use super::imds::Imds;
use super::{Accept, CONFIG_FILE, Found, LoadError, Loaded, SAVED_USER_DATA, find};
use crate::file::{FileError, if_present};
use crate::text::MAX_BYTES;

const IMDS_URL: &str = "imds://user-data";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    File(PathBuf),
    Stdin,
    Imds,
}

impl Source {
    pub fn find(&self) -> Result<Found, LoadError> {
        let name = self.to_string();
        find(&name, &self.read()?, Accept::Anything)?.ok_or(LoadError::NotIn(name))
    }

    /// One byte more than the limit, if there is that much.
    pub fn read(&self) -> Result<Vec<u8>, LoadError> {
        self.read_up_to(MAX_BYTES)
    }

    pub fn read_up_to(&self, limit: usize) -> Result<Vec<u8>, LoadError> {
        Ok(match self {
            Self::File(path) => File::open(path)
                .and_then(|file| read_up_to(file, limit))
                .map_err(FileError::of("read", path))?,
            Self::Stdin => read_up_to(std::io::stdin(), limit)
                .map_err(FileError::of("read", Path::new(&self.to_string())))?,
            Self::Imds => Imds::from_environment()?.user_data()?.unwrap_or_default(),
        })
    }
}

/// Reads the named source, or else what the default search finds.
pub fn load(source: Option<&Source>) -> Result<Loaded, LoadError> {
    source
        .map_or_else(|| search()?.ok_or(LoadError::Nowhere), Source::find)?
        .parse()
}

/// The config file, else the extension block of cloud-init's copy of the user data, else that of IMDS's.
pub fn search() -> Result<Option<Found>, LoadError> {
    if let Some(bytes) = read_file(CONFIG_FILE)? {
        let mut found = find(CONFIG_FILE, &bytes, Accept::Anything)?
            .ok_or(LoadError::NotIn(CONFIG_FILE.to_owned()))?;
        // User data that is not used must not fail the run.
        if let Ok(Some(bytes)) = read_file(SAVED_USER_DATA)
            && let Ok(Some(loser)) = find(SAVED_USER_DATA, &bytes, Accept::ExtensionBlockOnly)
        {
            found.warnings.push(shadowed(&found.block, &loser.block));
        }
        return Ok(Some(found));
    }
    // cloud-init leaves an empty file where it had no user data, or could not get it.
    if let Some(bytes) = read_file(SAVED_USER_DATA)?.filter(|bytes| !bytes.is_empty()) {
        return find(SAVED_USER_DATA, &bytes, Accept::ExtensionBlockOnly);
    }
    let Ok(imds) = Imds::from_environment() else {
        return Ok(None);
    };
    imds.user_data()?.map_or(Ok(None), |bytes| {
        find(IMDS_URL, &bytes, Accept::ExtensionBlockOnly)
    })
}

fn read_file(path: &str) -> Result<Option<Vec<u8>>, FileError> {
    if_present(File::open(path).and_then(read_bounded))
        .map_err(FileError::of("read", Path::new(path)))
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once("://") {
            None if text == "-" => Ok(Self::Stdin),
            None => Ok(Self::File(text.into())),
            Some(("file", path)) => Ok(Self::File(path.into())),
            Some(_) if text == IMDS_URL => Ok(Self::Imds),
            Some(_) => Err(format!("give a path, -, file://PATH or {IMDS_URL}")),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Stdin => f.write_str("standard input"),
            Self::Imds => f.write_str(IMDS_URL),
        }
    }
}
