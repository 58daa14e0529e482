//! Loads the operator's program, for a trial or to be pinned with its maps.

use std::error::Error;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::{fs, io};

use aya::EbpfLoader;
use aya::maps::MapData;
use aya::programs::{ProgramError, Xdp};
use aya_obj::EbpfSectionKind;
use aya_obj::maps::PinningType;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::{Entries, ObjectProgram};
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::entries::MapCopy;
use super::errors::{USE_PINNED, common_fix, load_despite_signals, with_root_cause};
use super::object::{ObjectFile, Prepared};
use super::pins::{self, PinnedProgram};
use super::shared_maps;

const VERIFIER_LINES: usize = 12;

/// Its maps go in a file system of their own, which ends with this function.
pub fn load_for_a_trial(program: &ObjectProgram) -> Result<OwnedFd> {
    let private = private_file_system().map_err(|cause| not_loaded(program, &cause))?;
    let maps = format!("/proc/self/fd/{}", private.as_raw_fd());
    load(&prepare(program)?, program, Path::new(&maps))
        .map_err(|cause| not_loaded(program, &*cause))
}

/// A map whose definition is unchanged is taken over from `predecessor`, and the entries of another are copied where
/// they fit. Global data starts afresh, since its layout is the compiler's. `others` may have a map that it shares.
pub fn load_and_pin(
    program: &ObjectProgram,
    predecessor: Option<&PinnedProgram>,
    others: &[PinnedProgram],
) -> Result<(PinnedProgram, Vec<MapCopy>)> {
    let prepared = prepare(program)?;
    let by_name = prepared
        .object
        .maps
        .iter()
        .filter(|(_, map)| map.pinning() == PinningType::ByName);
    let shared: Vec<_> = by_name.map(|(name, _)| name.clone()).collect();
    let label = program.label();
    pins::make_room(&label)?;
    let maps = pins::maps_of(&label);
    fs::create_dir(&maps).map_err(FileError::of("create", &maps))?;

    let mut to_copy = Vec::new();
    for (name, &definition) in &program.maps {
        let mut earlier = Vec::from_iter(predecessor.and_then(|old| old.map(name)));
        if shared.contains(name) {
            earlier.extend(shared_maps::find(name, definition)?);
            earlier.extend(
                others
                    .iter()
                    .filter(|other| other.shared.contains(name))
                    .filter_map(|other| other.map(name)),
            );
        }
        let own = pins::map_in(&maps, name);
        if let Some((same, _)) = earlier.iter().find(|(_, old)| *old == definition) {
            fs::hard_link(same, own).map_err(FileError::of("keep", same))?;
        } else if let Some((old, _)) = earlier
            .into_iter()
            .find(|(_, old)| old.has_entries_like(definition))
        {
            to_copy.push((old, own));
        }
    }

    let descriptor =
        load(&prepared, program, &maps).map_err(|cause| not_loaded(program, &*cause))?;
    let mut copies = Vec::new();
    for (old, new) in to_copy {
        copies.push(
            MapCopy::make(&old, &new)
                .map_err(|errno| FileError::of("copy the entries of", &old)(errno.into()))?,
        );
    }
    for name in &shared {
        shared_maps::offer(name, &pins::map_in(&maps, name))?;
    }
    let pinned = pins::pin_program(&label, &program.name, program.mode, &descriptor)?;
    let mut sections = prepared
        .object
        .maps
        .values()
        .map(aya_obj::Map::section_kind);
    let has_variables =
        sections.any(|kind| matches!(kind, EbpfSectionKind::Bss | EbpfSectionKind::Data));
    Ok((
        PinnedProgram {
            has_variables,
            maps: program.maps.clone(),
            shared,
            ..pinned
        },
        copies,
    ))
}

fn prepare(program: &ObjectProgram) -> Result<Prepared> {
    let mut file = ObjectFile::read(&program.path, Some(&program.sha256))?;
    file.source = program.source();
    file.prepare(&program.name)
}

fn private_file_system() -> io::Result<OwnedFd> {
    let context = fsopen("bpf", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_create(&context)?;
    Ok(fsmount(
        &context,
        FsMountFlags::FSMOUNT_CLOEXEC,
        MountAttrFlags::empty(),
    )?)
}

/// aya uses each map that is pinned in `maps` already, and pins the others there.
fn load(
    prepared: &Prepared,
    program: &ObjectProgram,
    maps: &Path,
) -> Result<OwnedFd, Box<dyn Error>> {
    tracing::debug!("kernel: load program {}", program.label());
    // aya would make their values 8 bytes, whatever the object says.
    for (name, map) in &program.maps {
        let path = pins::map_in(maps, name);
        if map.entries() == Some(Entries::Redirects) && !path.exists() {
            let declared = aya_obj::Map::new_from_params(
                map.kind,
                map.key_size,
                map.value_size,
                map.max_entries,
                map.flags,
            );
            MapData::create(declared, name, None)?.pin(path)?;
        }
    }
    let mut loader = EbpfLoader::new();
    for name in prepared.object.maps.keys() {
        loader.map_pin_path(name, pins::map_in(maps, name));
    }
    let mut object = loader.allow_unsupported_maps().load(&prepared.bytes)?;
    let xdp: &mut Xdp = object
        .program_mut(&program.name)
        .ok_or(ProgramError::NotLoaded)?
        .try_into()?;
    load_despite_signals(xdp)?;
    Ok(xdp.fd()?.as_fd().try_clone_to_owned()?)
}

fn not_loaded(program: &ObjectProgram, cause: &(dyn Error + 'static)) -> Finding {
    let what = format!("program {} of {}", program.name, program.source());
    if let Some(ProgramError::LoadError { verifier_log, .. }) = cause.downcast_ref() {
        let output = last_lines(&verifier_log.to_string());
        // The kernel has no errno for this. It is how a lock, a timer or a pointer in global data fails.
        let lacks_btf = output.iter().any(|line| {
            line.contains("BTF") && (line.contains("map '") || line.contains("missing btf"))
        });
        if lacks_btf {
            let message = format!(
                "{what} needs BTF for its global data or a map, which prejoin's loader, aya, does not give it"
            );
            return Finding {
                output,
                ..Finding::error(message, USE_PINNED)
            };
        }
        if !output.is_empty() {
            let fix = "fix what the verifier's last lines say; if libbpf loads the same object, use `program.pinned`";
            return Finding {
                output,
                ..Finding::error(format!("the kernel's verifier rejects {what}"), fix)
            };
        }
    }
    Finding::error(
        format!(
            "prejoin's loader, aya, cannot load {what}: {}",
            with_root_cause(cause)
        ),
        common_fix(cause).map_or_else(|| format!("if libbpf can, {USE_PINNED}"), str::to_owned),
    )
}

fn last_lines(log: &str) -> Vec<String> {
    let mut lines: Vec<_> = log.trim().lines().map(str::to_owned).collect();
    lines.retain(|line| !line.starts_with("verification time") && !line.starts_with("stack depth"));
    lines.split_off(lines.len().saturating_sub(VERIFIER_LINES))
}
