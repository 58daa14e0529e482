//! Brings the pins into line with the programs that are in use.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, io};

use prejoin_core::file::{FileError, if_present};
use prejoin_core::finding::Result;

use super::pins::{self, PinnedProgram, ROOT, attached_programs, entries};
use super::shared_maps;

/// Removes all but the programs that are `wanted` or attached, and gives each name its maps.
pub fn tidy(programs: &mut Vec<PinnedProgram>, wanted: &[String]) -> Result<()> {
    let root = Path::new(ROOT);
    if root.exists() {
        let attached = attached_programs().map_err(FileError::of("tidy", root))?;
        programs
            .retain(|program| wanted.contains(&program.label) || attached.contains(&program.id));
        programs.sort_by_key(|program| {
            (
                attached.contains(&program.id),
                wanted.contains(&program.label),
            )
        });
        name_maps(programs).map_err(FileError::of("tidy", root))?;
        remove_others(programs, &attached).map_err(FileError::of("tidy", root))?;
    }
    Ok(())
}

/// Of programs with one name, the last gets it.
fn name_maps(programs: &[PinnedProgram]) -> io::Result<()> {
    let with_maps = programs
        .iter()
        .filter(|program| pins::maps_of(&program.label).exists());
    let last_of_each: BTreeMap<_, _> = with_maps.map(|program| (&program.name, program)).collect();
    for (name, program) in last_of_each {
        let maps = pins::maps_of(&program.label);
        mirror(&maps, &pins::map_in(&Path::new(ROOT).join("maps"), name))?;
        for name in &program.shared {
            shared_maps::follow(name, &pins::map_in(&maps, name))?;
        }
    }
    Ok(())
}

/// A pod may have mounted `named`, so it stays the same directory, and each map in it is replaced in one step.
fn mirror(maps: &Path, named: &Path) -> io::Result<()> {
    if named.is_symlink() {
        fs::remove_file(named)?;
    }
    fs::create_dir_all(named)?;
    for map in fs::read_dir(maps)? {
        let map = map?;
        pins::link(&map.path(), &named.join(map.file_name()))?;
    }
    for map in fs::read_dir(named)? {
        let map = map?;
        if !maps.join(map.file_name()).exists() {
            fs::remove_file(map.path())?;
        }
    }
    Ok(())
}

/// It is the kernel that says what is attached, so a record that has been lost costs no running program its maps.
fn remove_others(kept: &[PinnedProgram], attached: &BTreeSet<u32>) -> io::Result<()> {
    let mut names = BTreeSet::new();
    for dir in entries("programs") {
        let label = dir.file_name().unwrap_or_default().to_string_lossy();
        let is_kept = kept
            .iter()
            .any(|program| pins::program_dir(&program.label) == dir);
        if !is_kept && !pins::is_among(&label, attached) {
            fs::remove_dir_all(&dir)?;
        } else if pins::maps_of(&label).exists() {
            names.extend(label.rsplit_once('@').map(|(name, _)| name.to_owned()));
        }
    }
    for named in entries("maps") {
        if !names.contains(&*named.file_name().unwrap_or_default().to_string_lossy()) {
            if_present(fs::remove_dir_all(named))?;
        }
    }
    shared_maps::remove_unused()?;
    for dir in ["links", "maps", "programs", "shared", ""] {
        // Fails, as it should, if it is not empty.
        let _ = fs::remove_dir(Path::new(ROOT).join(dir));
    }
    Ok(())
}
