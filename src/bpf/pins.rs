//! What prejoin keeps in the BPF file system:
//!
//! - `programs/LABEL/program` and `programs/LABEL/maps/MAP`, for each object that is loaded;
//! - `maps/NAME`, a directory with the maps of the program in force, which stays the same from object to object;
//! - `shared/MAP`, for each map that prejoin has pinned by name;
//! - `links/NAMESPACE-INDEX`, for each attach.
//!
//! Only root can look there, so the programs are also on record, for `status`.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};
use prejoin_core::file::{FileError, if_present};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{LinkId, MapDefinition, XdpMode};
use serde::{Deserialize, Serialize};

use super::syscall;
use crate::kernel::OsError;

pub const FILE_SYSTEM: &str = "/sys/fs/bpf";
pub const ROOT: &str = "/sys/fs/bpf/prejoin";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PinnedProgram {
    pub label: String,
    pub name: String,
    pub id: u32,
    pub mode: XdpMode,
    /// Those that a later object may take over.
    pub maps: BTreeMap<String, MapDefinition>,
    /// Those of them that the object pins by name.
    #[serde(default)]
    pub shared: Vec<String>,
    /// Whether it has global data that can be written.
    #[serde(default)]
    pub has_variables: bool,
    /// A hash of the `setup` that has succeeded for it, by the rule's position.
    #[serde(default)]
    pub setups: BTreeMap<usize, String>,
    /// The interface that it has cut off. The daemon then attaches it nowhere.
    pub has_cut_off: Option<String>,
}

impl PinnedProgram {
    pub fn map(&self, name: &str) -> Option<(PathBuf, MapDefinition)> {
        let path = map_in(&maps_of(&self.label), name);
        Some((path, *self.maps.get(name)?)).filter(|(path, _)| path.exists())
    }
}

/// The file system refuses a dot in a name, and a name from an object must not lead elsewhere.
fn file_name(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '@', "_")
}

pub fn program_dir(label: &str) -> PathBuf {
    Path::new(ROOT).join("programs").join(file_name(label))
}

pub fn maps_of(label: &str) -> PathBuf {
    program_dir(label).join("maps")
}

/// Those that have another name too, and so may be in use.
pub fn linked_maps_of(label: &str) -> Vec<PathBuf> {
    let maps = fs::read_dir(maps_of(label)).into_iter().flatten().flatten();
    let linked = maps.filter(|map| map.metadata().is_ok_and(|pin| pin.nlink() > 1));
    linked.map(|map| map.path()).collect()
}

pub fn map_in(maps: &Path, map: &str) -> PathBuf {
    maps.join(file_name(map))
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

pub fn open_link(link: LinkId) -> Result<OwnedFd, OsError> {
    Ok(syscall::open(&link_path(link))?)
}

/// Removing the pin alone would detach only some time later.
pub fn detach(link: LinkId) -> Result<(), OsError> {
    match open_link(link) {
        Err(error) if error.errno == Errno::ENOENT => Ok(()),
        bpf_link => {
            syscall::detach_link(bpf_link?)?;
            Ok(fs::remove_file(link_path(link))?)
        }
    }
}

/// In one step, which restarts no queue.
pub fn swap(link: LinkId, label: &str) -> Result<(), OsError> {
    Ok(syscall::update_link(
        open_link(link)?,
        open_program(label)?,
    )?)
}

/// That of the program on the link, by the pins alone.
pub fn label_on(link: LinkId) -> Option<String> {
    let info = syscall::link_info(open_link(link).ok()?)
        .ok()
        .filter(|info| info.index != 0)?;
    let mut labels =
        entries("programs").filter_map(|dir| dir.file_name()?.to_str().map(str::to_owned));
    labels.find(|label| is_among(label, &[info.program_id].into()))
}

pub fn is_attached(label: &str) -> bool {
    attached_programs().is_ok_and(|attached| is_among(label, &attached))
}

/// Clears what a load that failed or was killed has left. The maps of a program that runs are never cleared.
pub fn make_room(label: &str) -> Result<()> {
    if !statfs(FILE_SYSTEM).is_ok_and(|found| found.filesystem_type() == BPF_FS_MAGIC) {
        return Err(Finding::error(
            format!("{FILE_SYSTEM} is not a BPF file system, so the program cannot be pinned"),
            "mount it, as systemd does at boot: `mount -t bpf bpf /sys/fs/bpf`",
        ));
    }
    let dir = program_dir(label);
    let attached = attached_programs().map_err(FileError::of("read", Path::new(ROOT)))?;
    if is_among(label, &attached) {
        let message = format!(
            "the program in {} is attached, but is missing from prejoin's record",
            dir.display()
        );
        return Err(Finding::error(
            message,
            "take it off with `prejoin revert`, or reboot the node",
        ));
    }
    if_present(fs::remove_dir_all(&dir)).map_err(FileError::of("remove", &dir))?;
    Ok(fs::create_dir_all(&dir).map_err(FileError::of("create", &dir))?)
}

/// In the room that was made for it.
pub fn pin_program(
    label: &str,
    name: &str,
    mode: XdpMode,
    program: &OwnedFd,
) -> Result<PinnedProgram> {
    let path = program_dir(label).join("program");
    let pinned = syscall::pin(program, &path).and_then(|()| syscall::program_info(program));
    Ok(PinnedProgram {
        label: label.to_owned(),
        name: name.to_owned(),
        id: pinned
            .map_err(|errno| FileError::of("pin", &path)(errno.into()))?
            .id,
        mode,
        maps: BTreeMap::new(),
        shared: Vec::new(),
        has_variables: false,
        setups: BTreeMap::new(),
        has_cut_off: None,
    })
}

/// Makes `to` another pin of what `from` is, in one step.
pub(super) fn link(from: &Path, to: &Path) -> io::Result<()> {
    if is_same_pin(from, to) {
        return Ok(());
    }
    let new = Path::new(ROOT).join("@new");
    if_present(fs::remove_file(&new))?;
    fs::hard_link(from, &new)?;
    fs::rename(new, to)
}

pub(super) fn is_same_pin(one: &Path, other: &Path) -> bool {
    matches!((one.metadata(), other.metadata()), (Ok(one), Ok(other)) if one.ino() == other.ino())
}

/// Also removes the pins of attaches that have ended.
pub(super) fn attached_programs() -> io::Result<BTreeSet<u32>> {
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

pub(super) fn is_among(label: &str, ids: &BTreeSet<u32>) -> bool {
    let info = syscall::open(&program_dir(label).join("program")).and_then(syscall::program_info);
    info.is_ok_and(|info| ids.contains(&info.id))
}

pub(super) fn entries(dir: &str) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(Path::new(ROOT).join(dir))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
