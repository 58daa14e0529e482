//! What prejoin keeps in the BPF file system:
//!
//! - `programs/LABEL/program` and `programs/LABEL/maps/MAP`, for each object that is loaded;
//! - `maps/NAME`, a symbolic link to the maps of the program in force, which stays the same from object to object;
//! - `links/NAMESPACE-INDEX`, for each attach.
//!
//! Only root can look there, so the programs are also on record, for `status`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use prejoin_core::file::{FileError, if_present};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{LinkId, XdpMode};
use serde::{Deserialize, Serialize};

use super::syscall;
use crate::kernel::OsError;

pub const FILE_SYSTEM: &str = "/sys/fs/bpf";
const ROOT: &str = "/sys/fs/bpf/prejoin";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedProgram {
    pub label: String,
    pub name: String,
    pub id: u32,
    pub mode: XdpMode,
    /// Those that a later object may take over.
    pub maps: BTreeMap<String, MapDefinition>,
    /// The interface that it has cut off from its gateway. The daemon then attaches it nowhere.
    pub has_cut_off: Option<String>,
}

/// The type, the sizes of a key and a value, the most entries, and the flags.
pub type MapDefinition = [u32; 5];

/// The file system refuses a dot in a name, and a name from an object must not lead elsewhere.
fn file_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '@', "_")
}

pub fn program_dir(label: &str) -> PathBuf {
    Path::new(ROOT).join("programs").join(file_name(label))
}

pub fn map_in(program_dir: &Path, map: &str) -> PathBuf {
    program_dir.join("maps").join(file_name(map))
}

fn link_path(link: LinkId) -> PathBuf {
    Path::new(ROOT).join(format!("links/{}-{}", link.namespace, link.index))
}

pub fn open_program(label: &str) -> Result<OwnedFd, OsError> {
    Ok(syscall::open(&program_dir(label).join("program"))?)
}

/// Takes the place of a pin that was left when someone else detached the program.
pub fn pin_link(link: LinkId, bpf_link: &OwnedFd) -> Result<(), OsError> {
    fs::create_dir_all(Path::new(ROOT).join("links"))?;
    if_present(fs::remove_file(link_path(link)))?;
    Ok(syscall::pin(bpf_link, &link_path(link))?)
}

/// From here on the attach lasts only as long as the descriptor.
pub fn take_link(link: LinkId) -> Result<OwnedFd, OsError> {
    let bpf_link = syscall::open(&link_path(link))?;
    fs::remove_file(link_path(link))?;
    Ok(bpf_link)
}

/// Removing the pin alone would detach only some time later.
pub fn detach(link: LinkId) -> Result<(), OsError> {
    match take_link(link) {
        Err(error) if error.errno == Errno::ENOENT => Ok(()),
        bpf_link => Ok(syscall::detach_link(bpf_link?)?),
    }
}

/// Clears what a load that failed or was killed has left. The maps of a program that runs are never cleared.
pub fn make_room(dir: &Path) -> Result<()> {
    let attached = attached_programs().map_err(FileError::of("read", Path::new(ROOT)))?;
    if is_among(dir, &attached) {
        let message = format!(
            "the program in {} is attached, but is missing from prejoin's record",
            dir.display()
        );
        return Err(Finding::error(
            message,
            format!("reboot the node, or remove {ROOT}, which detaches it"),
        ));
    }
    if_present(fs::remove_dir_all(dir)).map_err(FileError::of("remove", dir))?;
    Ok(fs::create_dir_all(dir.join("maps")).map_err(FileError::of("create", dir))?)
}

/// Removes all but the programs that are `wanted` or attached, and points each name at its maps.
pub fn tidy(programs: &mut Vec<PinnedProgram>, wanted: &[String]) -> Result<()> {
    let root = Path::new(ROOT);
    if root.exists() {
        let attached = attached_programs().map_err(FileError::of("tidy", root))?;
        programs
            .retain(|program| wanted.contains(&program.label) || attached.contains(&program.id));
        programs.sort_by_key(|program| wanted.contains(&program.label));
        name_maps(programs).map_err(FileError::of("tidy", root))?;
        remove_others(programs, &attached).map_err(FileError::of("tidy", root))?;
    }
    Ok(())
}

/// Also removes the pins of attaches that have ended.
fn attached_programs() -> io::Result<BTreeSet<u32>> {
    let mut ids = BTreeSet::new();
    for path in entries("links") {
        let info = syscall::link_info(syscall::open(&path)?)?;
        if info.index == 0 {
            fs::remove_file(path)?;
        } else {
            ids.insert(info.program_id);
        }
    }
    Ok(ids)
}

fn is_among(program_dir: &Path, ids: &BTreeSet<u32>) -> bool {
    syscall::open(&program_dir.join("program"))
        .and_then(syscall::id_of)
        .is_ok_and(|id| ids.contains(&id))
}

/// Of programs with one name, the last gets it.
fn name_maps(programs: &[PinnedProgram]) -> io::Result<()> {
    let names = Path::new(ROOT).join("maps");
    let last_of_each: BTreeMap<_, _> = programs
        .iter()
        .map(|program| (&program.name, &program.label))
        .collect();
    for (name, label) in last_of_each {
        let name = names.join(file_name(name));
        let maps = program_dir(label).join("maps");
        if !fs::read_link(&name).is_ok_and(|found| found == maps) {
            // In one step, so that the operator's control plane never finds the path missing.
            let new = names.join("@new");
            fs::create_dir_all(&names)?;
            if_present(fs::remove_file(&new))?;
            std::os::unix::fs::symlink(maps, &new)?;
            fs::rename(new, name)?;
        }
    }
    Ok(())
}

/// It is the kernel that says what is attached, so a record that has been lost costs no running program its maps.
fn remove_others(kept: &[PinnedProgram], attached: &BTreeSet<u32>) -> io::Result<()> {
    for dir in entries("programs") {
        if kept
            .iter()
            .all(|program| program_dir(&program.label) != dir)
            && !is_among(&dir, attached)
        {
            fs::remove_dir_all(dir)?;
        }
    }
    for dangling in entries("maps").filter(|name| !name.exists()) {
        fs::remove_file(dangling)?;
    }
    for dir in ["links", "maps", "programs", ""] {
        // Fails, as it should, if it is not empty.
        let _ = fs::remove_dir(Path::new(ROOT).join(dir));
    }
    Ok(())
}

fn entries(dir: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(Path::new(ROOT).join(dir))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
