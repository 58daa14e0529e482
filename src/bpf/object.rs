//! The operator's object file: finding its program, loading it, and pinning it with its maps.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use aya::EbpfLoader;
use aya::programs::{ProgramError, Xdp};
use aya_obj::programs::XdpAttachType;
use aya_obj::{EbpfSectionKind, Object, ParseError, ProgramSection};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};
use object::Object as _;
use prejoin_core::file::{FileError, if_present};
use prejoin_core::finding::{Explain, list};
use prejoin_core::model::{ObjectProgram, XdpMode};
use prejoin_core::text::hex;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags, fsconfig_create, fsmount, fsopen};
use sha2::{Digest, Sha256};

use super::pins::{self, FILE_SYSTEM, MapDefinition, PinnedProgram, PinnedPrograms};
use super::{common_fix, load_despite_signals, root_cause, syscall};
use crate::state::{Store, StoreError};

const MOST_MIB: u64 = 16;
const VERIFIER_LINES: usize = 12;
/// `e_machine`, and where it is in a little-endian ELF file.
const EM_BPF: (usize, [u8; 2]) = (18, [247, 0]);

#[derive(Debug, thiserror::Error)]
pub enum ObjectError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0} is not a regular file")]
    NotAFile(String),
    #[error("{0} is larger than {MOST_MIB} MiB, which is the limit for an object")]
    TooLarge(String),
    #[error("{path} has the sha256 checksum {found}, not {wanted}")]
    WrongChecksum { path: String, found: String, wanted: String },
    #[error("{0} is not a little-endian BPF object")]
    NotBpf(String),
    #[error("{path} cannot be read as a BPF object: {}", root_cause(cause))]
    Malformed { path: String, cause: ParseError },
    #[error("{0} fills a map with `.values`, which the loader would leave empty")]
    FilledMap(String),
    #[error("{0} has no XDP program for an interface")]
    NoProgram(String),
    #[error("{path} has several XDP programs: {}", list(names))]
    SeveralPrograms { path: String, names: Vec<String> },
    #[error("{path} has no XDP program named {name}; it has {}", list(names))]
    NoSuchProgram { path: String, name: String, names: Vec<String> },
    #[error("{FILE_SYSTEM} is not a BPF file system, so the program cannot be pinned")]
    NoFileSystem,
    #[error("the kernel's verifier rejects program {name} of {path}")]
    Rejected { path: String, name: String, log: String },
    #[error("cannot load program {name} of {path}: {}", with_root_cause(cause.as_ref()))]
    Load { path: String, name: String, cause: Box<dyn Error> },
}

/// Needs no privilege, and loads nothing.
pub fn inspect(path: &str, name: Option<&str>, sha256: Option<&str>) -> Result<ObjectProgram, ObjectError> {
    let (bytes, sha256) = read(path, sha256)?;
    let mode = |section: &ProgramSection| match section {
        ProgramSection::Xdp { frags, attach_type: XdpAttachType::Interface } => {
            Some(if *frags { XdpMode::Frags } else { XdpMode::Native })
        }
        _ => None,
    };
    let programs = parse(path, &bytes)?.programs.into_iter();
    let modes: BTreeMap<_, _> = programs.filter_map(|(name, program)| Some((name, mode(&program.section)?))).collect();
    let (path, names) = (path.to_owned(), modes.keys().cloned().collect::<Vec<_>>());
    let name = match (name, &names[..]) {
        (_, []) => return Err(ObjectError::NoProgram(path)),
        (Some(name), _) => name.to_owned(),
        (None, [only]) => only.clone(),
        (None, _) => return Err(ObjectError::SeveralPrograms { path, names }),
    };
    match modes.get(&name) {
        Some(&mode) => Ok(ObjectProgram { path, name, sha256, mode }),
        None => Err(ObjectError::NoSuchProgram { path, name, names }),
    }
}

/// Maps that the object asks to have pinned go in a file system of their own, which ends with this function.
pub fn load_for_a_trial(program: &ObjectProgram) -> Result<OwnedFd, ObjectError> {
    let (bytes, _) = read(&program.path, Some(&program.sha256))?;
    let mount = || {
        let context = fsopen("bpf", FsOpenFlags::FSOPEN_CLOEXEC)?;
        fsconfig_create(&context)?;
        fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::empty())
    };
    let private = mount().map_err(|errno| failed(program, io::Error::from(errno).into()))?;
    let mut loader = EbpfLoader::new();
    loader.default_map_pin_directory(format!("/proc/self/fd/{}", private.as_raw_fd()));
    Ok(load(&mut loader, &bytes, program)?.0)
}

/// Takes over each map whose definition is unchanged from the `replaced` program, or else from one of the same name.
/// Global data is never taken over, since its layout is the compiler's.
pub fn load_and_pin(store: &Store, program: &ObjectProgram, replaced: Option<&str>) -> Result<(), ObjectError> {
    let (mut pinned, label) = (PinnedPrograms::load(store), program.label());
    let known = pinned.programs.iter_mut().find(|known| known.label == label);
    if let Some(known) = known.filter(|_| pins::open_program(&label).is_ok()) {
        known.has_cut_off = None;
        return Ok(store.save(&pinned)?);
    }
    if !statfs(FILE_SYSTEM).is_ok_and(|found| found.filesystem_type() == BPF_FS_MAGIC) {
        return Err(ObjectError::NoFileSystem);
    }
    let (bytes, _) = read(&program.path, Some(&program.sha256))?;
    let (object, dir) = (parse(&program.path, &bytes)?, pins::program_dir(&label));
    if_present(fs::remove_dir_all(&dir)).map_err(FileError::of("remove", &dir))?;
    fs::create_dir_all(dir.join("maps")).map_err(FileError::of("create", &dir))?;

    let maps = definitions(&object);
    let namesake = || pinned.programs.iter().rfind(|known| known.name == program.name);
    if let Some(old) = replaced.and_then(|label| pinned.labelled(label)).or_else(namesake) {
        for map in maps.keys().filter(|map| old.maps.get(*map) == maps.get(*map)) {
            let from = pins::map_in(&pins::program_dir(&old.label), map);
            if_present(fs::hard_link(&from, pins::map_in(&dir, map))).map_err(FileError::of("keep", &from))?;
        }
    }
    let mut loader = EbpfLoader::new();
    object.maps.keys().for_each(|map| _ = loader.map_pin_path(map, pins::map_in(&dir, map)));
    let (descriptor, id) = load(&mut loader, &bytes, program)?;
    let path = dir.join("program");
    syscall::pin(descriptor, &path).map_err(|errno| FileError::of("pin", &path)(errno.into()))?;

    pinned.programs.retain(|known| known.label != label);
    pinned.programs.push(PinnedProgram {
        label,
        name: program.name.clone(),
        id,
        mode: program.mode,
        maps,
        has_cut_off: None,
    });
    Ok(store.save(&pinned)?)
}

fn definitions(object: &Object) -> BTreeMap<String, MapDefinition> {
    let is_declared = |kind| matches!(kind, EbpfSectionKind::Maps | EbpfSectionKind::BtfMaps);
    let declared = object.maps.iter().filter(|(_, map)| is_declared(map.section_kind()));
    declared
        .map(|(name, map)| {
            (name.clone(), [map.map_type(), map.key_size(), map.value_size(), map.max_entries(), map.map_flags()])
        })
        .collect()
}

/// Gives the program and its id.
fn load(loader: &mut EbpfLoader<'_>, bytes: &[u8], program: &ObjectProgram) -> Result<(OwnedFd, u32), ObjectError> {
    tracing::debug!("kernel: load program {}", program.label());
    let mut load = || -> Result<_, Box<dyn Error>> {
        let mut object = loader.allow_unsupported_maps().load(bytes)?;
        let xdp: &mut Xdp = object.program_mut(&program.name).ok_or(ProgramError::NotLoaded)?.try_into()?;
        load_despite_signals(xdp)?;
        Ok((xdp.fd()?.as_fd().try_clone_to_owned()?, xdp.info()?.id()))
    };
    load().map_err(|cause| failed(program, cause))
}

fn failed(program: &ObjectProgram, cause: Box<dyn Error>) -> ObjectError {
    let (path, name) = (program.path.clone(), program.name.clone());
    match cause.downcast_ref() {
        Some(ProgramError::LoadError { verifier_log, .. }) if !verifier_log.to_string().trim().is_empty() => {
            ObjectError::Rejected { path, name, log: verifier_log.to_string() }
        }
        _ => ObjectError::Load { path, name, cause },
    }
}

/// Gives the bytes and their checksum.
fn read(path: &str, wanted: Option<&str>) -> Result<(Vec<u8>, String), ObjectError> {
    let (file, mut bytes) = (PathBuf::from(path), Vec::new());
    // Opening a pipe would wait for ever.
    if !fs::metadata(&file).map_err(FileError::of("read", &file))?.is_file() {
        return Err(ObjectError::NotAFile(path.to_owned()));
    }
    let size = File::open(&file).and_then(|opened| opened.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes));
    if size.map_err(FileError::of("read", Path::new(path)))? as u64 > MOST_MIB << 20 {
        return Err(ObjectError::TooLarge(path.to_owned()));
    }
    let found = hex(&Sha256::digest(&bytes));
    match wanted.filter(|wanted| *wanted != found) {
        Some(wanted) => Err(ObjectError::WrongChecksum { path: path.to_owned(), found, wanted: wanted.to_owned() }),
        None => Ok((bytes, found)),
    }
}

fn parse(path: &str, bytes: &[u8]) -> Result<Object, ObjectError> {
    let (offset, machine) = EM_BPF;
    if !bytes.starts_with(b"\x7fELF") || bytes.get(offset..offset + 2) != Some(&machine) {
        return Err(ObjectError::NotBpf(path.to_owned()));
    }
    // Those entries are the only relocations that the section of maps can have.
    if object::File::parse(bytes).is_ok_and(|file| file.section_by_name(".rel.maps").is_some()) {
        return Err(ObjectError::FilledMap(path.to_owned()));
    }
    Object::parse(bytes).map_err(|cause| ObjectError::Malformed { path: path.to_owned(), cause })
}

fn with_root_cause(error: &(dyn Error + 'static)) -> String {
    let (whole, root) = (error.to_string(), root_cause(error).to_string());
    let whole = whole.lines().next().unwrap_or_default();
    if whole.contains(&root) {
        whole.to_owned()
    } else {
        format!("{whole}: {}", root.lines().next().unwrap_or_default())
    }
}

impl Explain for ObjectError {
    fn fix(&self) -> String {
        match self {
            Self::File(error) if error.cause.kind() == io::ErrorKind::NotFound => {
                "check the path; at boot the file must be in the image, or be fetched by a script in the user data"
            }
            Self::File(error) => return error.fix(),
            Self::Store(error) => return error.fix(),
            Self::NotAFile(_) | Self::NotBpf(_) => "name the file that `clang -target bpf -c` or aya's build writes",
            Self::TooLarge(_) => "check the path, or remove the debug information with `llvm-strip -g`",
            Self::WrongChecksum { .. } => "fetch the file again, or update `sha256` if this is the one that you mean",
            Self::FilledMap(_) => "remove `.values`, and have your control plane fill the pinned map",
            Self::NoProgram(_) => "put the program in the section `xdp` or `xdp.frags`, as in SEC(\"xdp\")",
            Self::Malformed { cause: ParseError::InvalidProgramSection { .. }, .. } => {
                "put an XDP program in the section `xdp` or `xdp.frags`, and a tc program in `classifier`; \
                 move programs of other kinds to an object of their own"
            }
            Self::Malformed { .. } => "check that the file is whole, and build it with `clang -O2 -g -target bpf`",
            Self::SeveralPrograms { .. } | Self::NoSuchProgram { .. } => {
                "choose one, with `name` in the config or with --program"
            }
            Self::NoFileSystem => "mount it, as systemd does at boot: `mount -t bpf bpf /sys/fs/bpf`",
            Self::Rejected { .. } => "fix what the verifier's last lines say, and build the object again",
            Self::Load { cause, .. } if with_root_cause(cause.as_ref()).contains(".kconfig") => {
                "remove the `__kconfig` variables, which the loader does not support"
            }
            Self::Load { cause, .. } => common_fix(cause.as_ref())
                .unwrap_or("check that this kernel has the maps and types that the object uses"),
        }
        .to_owned()
    }

    fn output(&self) -> Vec<String> {
        let Self::Rejected { log, .. } = self else { return Vec::new() };
        let is_statistic =
            |line: &str| ["verification time", "stack depth"].iter().any(|start| line.starts_with(start));
        let mut lines: Vec<_> = log.lines().rev().filter(|line| !is_statistic(line)).take(VERIFIER_LINES).collect();
        lines.reverse();
        lines.into_iter().map(str::to_owned).collect()
    }
}
