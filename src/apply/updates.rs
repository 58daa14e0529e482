//! What is kept of an update of the operator's program: a copy of one that worked, and a record of one that did not.

use std::collections::BTreeSet;

use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{Applied, Key, ObjectProgram, Objects, Origin};
use prejoin_core::plan::Active;
use prejoin_core::source;

use super::copies;
use crate::bpf::{ObjectFile, inspect_pin};
use crate::state::{State, UndoneUpdate, UndoneUpdates};

/// After a run that left the earlier config in force.
pub fn note_undone(state: &State, wanted: &Objects, applied: &Applied) -> Result<()> {
    let Some((_, failure)) = applied
        .failures
        .iter()
        .find(|(key, _)| *key == Key::Program)
    else {
        return Ok(());
    };
    let Some(active) = state.find::<Active>()? else {
        return Ok(());
    };
    State::lasting().update(|undone: &mut UndoneUpdates| {
        for worked in active.objects.values().flatten() {
            let mut new = wanted.values().flatten();
            if let Some(failed) =
                new.find(|new| new.name == worked.name || new.source() == worked.source())
                && failed.label() != worked.label()
            {
                undone
                    .updates
                    .retain(|earlier| earlier.worked.label() != worked.label());
                undone.updates.push(UndoneUpdate {
                    worked: worked.clone(),
                    failed: failed.clone(),
                    cause: failure.message.clone(),
                });
            }
        }
    })
}

/// After an `apply` that has succeeded.
pub fn forget_undone() -> Result<()> {
    State::lasting().update(|undone: &mut UndoneUpdates| undone.updates.clear())
}

/// Keeps a copy of each object in force, and of each that the next boot's config names by its checksum.
pub fn keep_copies(state: &State) -> Result<()> {
    let mut used = BTreeSet::new();
    let objects = state
        .find::<Active>()?
        .map(|active| active.objects)
        .unwrap_or_default();
    for program in objects.values().flatten() {
        if program.origin == Origin::File {
            copies::keep(&ObjectFile::read(&program.path, Some(&program.sha256))?)?;
        }
        used.insert(program.sha256.clone());
    }
    used.extend(
        undone_updates()
            .into_iter()
            .map(|update| update.worked.sha256),
    );
    copies::remove_all_but(&used, checksums_at_boot)
}

/// `None` if that config cannot be read.
fn checksums_at_boot() -> Option<BTreeSet<String>> {
    let Some(found) = source::search().ok()? else {
        return Some(BTreeSet::new());
    };
    let config = found.parse().ok()?.config;
    let programs = config.interfaces.iter().flat_map(|rule| &rule.program);
    Some(
        programs
            .filter_map(|program| Some(program.sha256.clone()?.0))
            .collect(),
    )
}

/// At boot, the file may still be one whose update was undone. This gives the program that it was to replace.
pub fn one_that_worked(found: &ObjectProgram) -> Option<ObjectProgram> {
    let mut undone = undone_updates().into_iter();
    let update = undone.find(|update| {
        update.failed.label() == found.label() && update.worked.source() == found.source()
    })?;
    let path = copies::path_of(&update.worked.sha256);
    let mut copy = ObjectFile::read(&path, Some(&update.worked.sha256)).ok()?;
    copy.source = found.source();
    copy.program(Some(&update.worked.name)).ok()
}

/// Warns where the config's file or pin now holds another program than the one in force, or an update was undone.
pub fn changed_objects(active: &Active) -> Vec<Finding> {
    let undone = undone_updates();
    let mut warnings = Vec::new();
    for program in active.objects.values().flatten() {
        let label = program.label();
        let now = label_at_the_source(program);
        let update = undone.iter().find(|update| {
            let has_moved_on = update.failed.source() == program.source()
                && now
                    .as_ref()
                    .is_some_and(|now| *now != update.failed.label());
            update.worked.label() == label && !has_moved_on
        });
        if let Some(UndoneUpdate { failed, cause, .. }) = update {
            let fix = if failed.is_from_an_object() {
                "fix the new program, or put the old one back in its place"
            } else {
                "fix the new program, and pin it in place of the bad one; or remove that pin, so that `setup` runs again"
            };
            warnings.push(Finding::warning(
                format!(
                    "the update to {} from {} was undone, and {label} still runs: {cause}",
                    failed.label(),
                    failed.source()
                ),
                fix,
            ));
        } else if now.is_some_and(|now| now != label) {
            let message = format!(
                "{} has changed since program {} was loaded from it",
                program.source(),
                program.name
            );
            warnings.push(Finding::warning(
                message,
                "run `prejoin apply` to swap the new one in",
            ));
        }
    }
    warnings
}

/// `None` for a URL, and for what cannot be read.
fn label_at_the_source(program: &ObjectProgram) -> Option<String> {
    let now = if program.is_from_an_object() {
        ObjectFile::read(program.source(), None).and_then(|file| file.program(Some(&program.name)))
    } else {
        inspect_pin(&program.path, program.mode)
    };
    Some(now.ok()?.label())
}

/// It only adds to what is said and tried, so one that cannot be read counts as empty here.
fn undone_updates() -> Vec<UndoneUpdate> {
    State::lasting()
        .read::<UndoneUpdates>()
        .unwrap_or_default()
        .updates
}
