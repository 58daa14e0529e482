//! Maps that an object pins by name. As with libbpf they are at `/sys/fs/bpf/NAME`, and whoever declares one shares it.
//!
//! Where prejoin made such a pin, it has a second link to it under `shared/`. It replaces or removes no other.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use aya::maps::MapInfo;
use aya::programs::loaded_programs;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::MapDefinition;

use super::pins::{self, FILE_SYSTEM, ROOT};
use super::syscall::Map;

/// The loader sizes these two by the machine.
const PERF_EVENT_ARRAY: u32 = 4;
const RINGBUF: u32 = 27;

/// The one that is pinned now, with its definition. Another loader's must be as `wanted`.
pub fn find(name: &str, wanted: MapDefinition) -> Result<Option<(PathBuf, MapDefinition)>> {
    let path = public(name);
    if !path.exists() {
        return Ok(None);
    }
    let found = Map::open(&path)
        .map_err(|errno| FileError::of("open", &path)(errno.into()))?
        .definition;
    let is_sized_by_the_loader = matches!(wanted.kind, PERF_EVENT_ARRAY | RINGBUF)
        && found.max_entries >= wanted.max_entries;
    // The kernel adds flags of its own to some types.
    let comparable = MapDefinition {
        max_entries: if is_sized_by_the_loader {
            wanted.max_entries
        } else {
            found.max_entries
        },
        flags: found.flags & wanted.flags,
        ..found
    };
    if comparable == wanted || is_ours(name) {
        return Ok(Some((path, comparable)));
    }
    Err(Finding::error(
        format!(
            "the object pins its map {name} by name, and {} is a map with another definition",
            path.display()
        ),
        "give the map the same type and sizes, or another name; or remove that pin",
    ))
}

/// The ids of the programs that use the map of this name. Only root can tell.
pub fn users_of(name: &str) -> Vec<u32> {
    let Ok(map) = MapInfo::from_pin(public(name)) else {
        return Vec::new();
    };
    let mut users = Vec::new();
    for program in loaded_programs().flatten() {
        if matches!(program.map_ids(), Ok(Some(ids)) if ids.contains(&map.id())) {
            users.push(program.id());
        }
    }
    users
}

/// Pins the map by its name, unless one is there.
pub fn offer(name: &str, map: &Path) -> Result<()> {
    let path = public(name);
    if !path.exists() {
        link_both(name, map).map_err(FileError::of("pin", &path))?;
    }
    Ok(())
}

/// After an update, in which the map may have been made anew.
pub fn follow(name: &str, map: &Path) -> io::Result<()> {
    if is_ours(name) {
        link_both(name, map)
    } else {
        Ok(())
    }
}

/// Those of ours that no program has any more.
pub fn remove_unused() -> io::Result<()> {
    for own in pins::entries("shared") {
        let name = own.file_name().unwrap_or_default().to_string_lossy();
        let pin_count = if is_ours(&name) { 2 } else { 1 };
        if own.metadata()?.nlink() <= pin_count {
            if is_ours(&name) {
                fs::remove_file(public(&name))?;
            }
            fs::remove_file(&own)?;
        }
    }
    Ok(())
}

fn link_both(name: &str, map: &Path) -> io::Result<()> {
    fs::create_dir_all(Path::new(ROOT).join("shared"))?;
    pins::link(map, &own(name))?;
    pins::link(map, &public(name))
}

fn is_ours(name: &str) -> bool {
    pins::is_same_pin(&public(name), &own(name))
}

fn public(name: &str) -> PathBuf {
    pins::map_in(Path::new(FILE_SYSTEM), name)
}

fn own(name: &str) -> PathBuf {
    pins::map_in(&Path::new(ROOT).join("shared"), name)
}
