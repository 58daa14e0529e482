//! Loads the operator's program, for a trial or to be pinned with its maps.

use std::collections::BTreeMap;
use std::error::Error;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::{fs, io};

use aya::programs::{ProgramError, Xdp};
use aya::{EbpfError, EbpfLoader};
use aya_obj::btf::BtfError;
use aya_obj::{EbpfSectionKind, Object};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};
use prejoin_core::file::{FileError, if_present};
use prejoin_core::finding::{Finding, Result};
use prejoin_core::model::ObjectProgram;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};

use super::errors::{common_fix, load_despite_signals, with_root_cause};
use super::object::ObjectFile;
use super::pins::{self, FILE_SYSTEM, MapDefinition, PinnedProgram};
use super::syscall;

const VERIFIER_LINES: usize = 12;

/// Maps that the object asks to have pinned go in a file system of their own, which ends with this function.
pub fn load_for_a_trial(program: &ObjectProgram) -> Result<OwnedFd> {
    let file = ObjectFile::read(&program.path, Some(&program.sha256))?;
    let private = private_file_system().map_err(|cause| not_loaded(program, &cause))?;
    let mut loader = EbpfLoader::new();
    loader.default_map_pin_directory(format!("/proc/self/fd/{}", private.as_raw_fd()));
    let (descriptor, _) =
        load(&mut loader, &file, program).map_err(|cause| not_loaded(program, &*cause))?;
    Ok(descriptor)
}

/// Takes over from `predecessor` each map whose definition is unchanged. Global data is never taken over, since its
/// layout is the compiler's.
pub fn load_and_pin(
    program: &ObjectProgram,
    predecessor: Option<&PinnedProgram>,
) -> Result<PinnedProgram> {
    if !statfs(FILE_SYSTEM).is_ok_and(|found| found.filesystem_type() == BPF_FS_MAGIC) {
        return Err(Finding::error(
            format!("{FILE_SYSTEM} is not a BPF file system, so the program cannot be pinned"),
            "mount it, as systemd does at boot: `mount -t bpf bpf /sys/fs/bpf`",
        ));
    }
    let file = ObjectFile::read(&program.path, Some(&program.sha256))?;
    let object = file.parse()?;
    let label = program.label();
    let dir = pins::program_dir(&label);
    let maps = definitions(&object);
    pins::make_room(&dir)?;
    if let Some(old) = predecessor {
        for map in maps
            .keys()
            .filter(|map| old.maps.get(*map) == maps.get(*map))
        {
            let from = pins::map_in(&pins::program_dir(&old.label), map);
            if_present(fs::hard_link(&from, pins::map_in(&dir, map)))
                .map_err(FileError::of("keep", &from))?;
        }
    }
    let mut loader = EbpfLoader::new();
    for map in object.maps.keys() {
        loader.map_pin_path(map, pins::map_in(&dir, map));
    }
    let (descriptor, id) =
        load(&mut loader, &file, program).map_err(|cause| not_loaded(program, &*cause))?;
    let path = dir.join("program");
    syscall::pin(descriptor, &path).map_err(|errno| FileError::of("pin", &path)(errno.into()))?;
    Ok(PinnedProgram {
        label,
        name: program.name.clone(),
        id,
        mode: program.mode,
        maps,
        has_cut_off: None,
    })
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

fn definitions(object: &Object) -> BTreeMap<String, MapDefinition> {
    let mut definitions = BTreeMap::new();
    for (name, map) in &object.maps {
        if matches!(
            map.section_kind(),
            EbpfSectionKind::Maps | EbpfSectionKind::BtfMaps
        ) {
            let definition = [
                map.map_type(),
                map.key_size(),
                map.value_size(),
                map.max_entries(),
                map.map_flags(),
            ];
            definitions.insert(name.clone(), definition);
        }
    }
    definitions
}

/// Gives the program and its id.
fn load(
    loader: &mut EbpfLoader<'_>,
    file: &ObjectFile<'_>,
    program: &ObjectProgram,
) -> Result<(OwnedFd, u32), Box<dyn Error>> {
    tracing::debug!("kernel: load program {}", program.label());
    let mut object = loader.allow_unsupported_maps().load(&file.bytes)?;
    let xdp: &mut Xdp = object
        .program_mut(&program.name)
        .ok_or(ProgramError::NotLoaded)?
        .try_into()?;
    load_despite_signals(xdp)?;
    Ok((xdp.fd()?.as_fd().try_clone_to_owned()?, xdp.info()?.id()))
}

fn not_loaded(
    ObjectProgram { path, name, .. }: &ObjectProgram,
    cause: &(dyn Error + 'static),
) -> Finding {
    if let Some(ProgramError::LoadError { verifier_log, .. }) = cause.downcast_ref() {
        let log = verifier_log.to_string();
        if !log.trim().is_empty() {
            let message = format!("the kernel's verifier rejects program {name} of {path}");
            let fix = "fix what the verifier's last lines say, and build the object again";
            return Finding {
                output: last_lines(&log),
                ..Finding::error(message, fix)
            };
        }
    }
    let fix = match cause.downcast_ref() {
        Some(EbpfError::BtfError(BtfError::UnknownSectionSize { section_name }))
            if section_name == ".kconfig" =>
        {
            "remove the `__kconfig` variables, which the loader does not support"
        }
        _ => common_fix(cause)
            .unwrap_or("check that this kernel has the maps and types that the object uses"),
    };
    Finding::error(
        format!(
            "cannot load program {name} of {path}: {}",
            with_root_cause(cause)
        ),
        fix,
    )
}

fn last_lines(log: &str) -> Vec<String> {
    let mut lines: Vec<_> = log.lines().map(str::to_owned).collect();
    lines.retain(|line| !line.starts_with("verification time") && !line.starts_with("stack depth"));
    lines.split_off(lines.len().saturating_sub(VERIFIER_LINES))
}
