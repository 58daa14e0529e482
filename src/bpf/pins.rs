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
use prejoin_core::model::{Link, LinkId, XdpMode};
use serde::{Deserialize, Serialize};

use super::syscall;
use crate::kernel::OsError;
use crate::state::{Record, Store, StoreError};

pub const FILE_SYSTEM: &str = "/sys/fs/bpf";
const ROOT: &str = "/sys/fs/bpf/prejoin";
pub const PASS_REPLIES: &str = "have the program return XDP_PASS for ARP and IPv6 neighbour discovery";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PinnedPrograms {
    pub programs: Vec<PinnedProgram>,
}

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

impl Record for PinnedPrograms {
    const FILE: &str = "programs.json";
}

impl PinnedPrograms {
    pub fn load(store: &Store) -> Self {
        store.load().ok().flatten().unwrap_or_default()
    }

    pub fn labelled(&self, label: &str) -> Option<&PinnedProgram> {
        self.programs.iter().find(|program| program.label == label)
    }

    pub fn on(&self, link: &Link) -> Option<&PinnedProgram> {
        self.programs.iter().find(|program| link.native_program().is_some_and(|running| running.id == program.id))
    }

    /// For undo: what a config did that is not in force must not count against the one that is.
    pub fn put_back_marks(&self, store: &Store) -> Result<(), StoreError> {
        let mut now = Self::load(store);
        for program in &mut now.programs {
            self.labelled(&program.label).inspect(|earlier| program.has_cut_off.clone_from(&earlier.has_cut_off));
        }
        if self.programs.is_empty() { Ok(()) } else { store.save(&now) }
    }

    /// If this cannot be saved, the daemon's back-off still bounds its tries.
    pub fn mark_as_cutting_off(store: &Store, label: &str, link: &str) {
        let mut all = Self::load(store);
        all.programs
            .iter_mut()
            .filter(|each| each.label == label)
            .for_each(|each| each.has_cut_off = Some(link.into()));
        let _ = store.save(&all);
    }
}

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

/// Removes all but the programs that are `wanted` or attached, and points each name at its maps.
pub fn tidy(store: &Store, wanted: &[String]) -> Result<(), StoreError> {
    let root = Path::new(ROOT);
    if !root.exists() {
        return Ok(());
    }
    let mut pinned = PinnedPrograms::load(store);
    let attached = attached_programs().map_err(FileError::of("tidy", root))?;
    pinned.programs.retain(|program| wanted.contains(&program.label) || attached.contains(&program.id));
    pinned.programs.sort_by_key(|program| wanted.contains(&program.label));
    keep_only(&pinned.programs).map_err(FileError::of("tidy", root))?;
    store.save(&pinned)
}

/// Also removes the pins of attaches that have ended.
fn attached_programs() -> io::Result<BTreeSet<u32>> {
    let mut ids = BTreeSet::new();
    for path in entries("links") {
        match syscall::link_info(syscall::open(&path)?)? {
            info if info.index == 0 => fs::remove_file(path)?,
            info => _ = ids.insert(info.program_id),
        }
    }
    Ok(ids)
}

/// Of programs with one name, the last gets it.
fn keep_only(programs: &[PinnedProgram]) -> io::Result<()> {
    let (root, dirs) = (Path::new(ROOT), programs.iter().map(|program| program_dir(&program.label)));
    let names = programs.iter().map(|program| root.join("maps").join(file_name(&program.name)));
    let names: BTreeMap<_, _> = names.zip(dirs.clone().map(|dir| dir.join("maps"))).collect();
    entries("maps").filter(|path| !names.contains_key(path)).try_for_each(fs::remove_file)?;
    for (name, maps) in names.iter().filter(|(name, maps)| !fs::read_link(name).is_ok_and(|found| found == **maps)) {
        // In one step, so that the operator's control plane never finds the path missing.
        let new = root.join("maps/@new");
        fs::create_dir_all(root.join("maps"))?;
        std::os::unix::fs::symlink(maps, &new)?;
        fs::rename(new, name)?;
    }
    entries("programs").filter(|path| dirs.clone().all(|dir| dir != *path)).try_for_each(fs::remove_dir_all)?;
    // Each fails, as it should, if it is not empty.
    ["links", "maps", "programs", ""].iter().for_each(|dir| _ = fs::remove_dir(root.join(dir)));
    Ok(())
}

fn entries(dir: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(Path::new(ROOT).join(dir)).into_iter().flatten().flatten().map(|entry| entry.path())
}
