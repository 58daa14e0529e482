//! Puts prejoin's parts into a file that its user also edits, and changes nothing else in it.
//!
//! The text is edited line by line, since a serializer would lose comments and layout. The result is then parsed
//! again, and is written only if all but prejoin's parts still mean what they did.

mod foreign;
mod lines;
mod manifest;
mod mime;
mod refusal;
mod slots;
#[cfg(test)]
mod tests;

use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use self::refusal::GIVE_THE_MANIFEST;
pub use self::slots::Binary;
use self::slots::Wanted;
use super::generate::{UserData, mentions_installer};
use super::system::starts_as_mime;
use prejoin_core::config::Config;
use prejoin_core::file::{FileError, replace_file};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::source::Source;
use prejoin_core::source::manifest::may_have_carriers;
use prejoin_core::text::MAX_BYTES;

/// An edit that has been worked out and checked, but not yet written.
#[derive(Debug)]
pub struct Edit {
    path: PathBuf,
    before: String,
    after: UserData,
}

impl Edit {
    /// `names` picks among a manifest's node classes or node groups.
    pub fn plan(path: &Path, config: &Config, binary: Binary, names: &[String]) -> Result<Self> {
        let file = path.display().to_string();
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            return Err(
                Finding::error("this is not a regular file", GIVE_THE_MANIFEST).at(&file, None),
            );
        }
        let bytes = Source::File(path.to_owned()).read()?;
        if bytes.len() > MAX_BYTES {
            return Err(refusal::too_large().at(&file, None));
        }
        let Some(before) = String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
        else {
            let fix = "save it as UTF-8, and unpack it if it is compressed";
            return Err(Finding::error("the file is not UTF-8 text", fix).at(&file, None));
        };
        let wanted = Wanted {
            config,
            binary,
            is_for_a_patch: foreign::is_listed_as_patch(path),
        };
        let after = edit(&before, &wanted, names).map_err(|refusal| Finding {
            file: Some(file),
            ..refusal
        })?;
        Ok(Self {
            path: path.to_owned(),
            before,
            after,
        })
    }

    pub fn changes_anything(&self) -> bool {
        self.before != self.after.text
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn text(&self) -> &str {
        &self.after.text
    }

    pub fn warnings(&self) -> &[Finding] {
        &self.after.warnings
    }

    /// In one step. A symbolic link stays one, and the file keeps its mode and its owner.
    pub fn write(&self) -> Result<(), FileError> {
        if !self.changes_anything() {
            return Ok(());
        }

        let path = fs::canonicalize(&self.path).map_err(FileError::of("write", &self.path))?;
        // A rename would get past a mode that forbids writing.
        let writable = fs::File::options().append(true).open(&path);
        let old = writable
            .and_then(|file| file.metadata())
            .map_err(FileError::of("write", &self.path))?;
        replace_file(&path, self.after.text.as_bytes(), old.mode() & 0o7777)?;
        // Only root may give a file away. For anyone else it is as after any editor's save.
        let _ = chown(&path, Some(old.uid()), Some(old.gid()));
        Ok(())
    }
}

fn edit(text: &str, wanted: &Wanted<'_>, names: &[String]) -> Result<UserData> {
    let mut edited = edit_by_kind(text, wanted, names)?;
    if matches!(wanted.binary, Binary::Baked) && installers_in(&edited.text) < installers_in(text) {
        edited.warnings.push(Finding::warning(
            "--baked takes the installer out, so nodes will have prejoin only if their AMI has it",
            "for the stock AMI, give --binary and --sha256 in place of --baked",
        ));
    }
    Ok(edited)
}

fn installers_in(text: &str) -> usize {
    text.lines().filter(|line| mentions_installer(line)).count()
}

fn edit_by_kind(text: &str, wanted: &Wanted<'_>, names: &[String]) -> Result<UserData> {
    if text.starts_with("#!") && may_have_carriers(text) && text.contains("apiVersion") {
        return Err(Finding::error(
            "this is a script with a manifest inside it",
            "move the manifest to a file of its own, and give --into that file",
        ));
    }
    if !starts_as_mime(text)
        && !text.starts_with("#!")
        && let Some(edited) = manifest::edit(text, wanted, names)?
    {
        return Ok(edited);
    }
    if let Some(name) = names.first() {
        return Err(refusal::no_such_name(name, "leave out --name"));
    }
    let edited = mime::edit(text, wanted, false)?;
    foreign::check_has_no_logic(text, &edited.text)?;
    Ok(edited)
}
