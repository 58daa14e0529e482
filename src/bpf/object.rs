//! The operator's object file, and the program in it. This needs no privilege, and loads nothing.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use aya_obj::{EbpfSectionKind, Object};
use object::{Object as _, ObjectSection, ObjectSymbol, SectionIndex, SymbolKind};
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Result, list};
use prejoin_core::model::{MapDefinition, ObjectProgram, Origin, XdpMode};
use prejoin_core::text::hex;
use sha2::{Digest, Sha256};

use super::errors::{USE_PINNED, root_cause};
use super::sections;

pub const MOST_MIB: u64 = 16;
/// `e_machine`, and where it is in a little-endian ELF file.
const EM_BPF: (usize, [u8; 2]) = (18, [247, 0]);
const FRAGS_SECTION: &str = "xdp.frags";
const NAME_THE_OBJECT: &str = "name the file that `clang -target bpf -c` or aya's build writes";
const CHOOSE_ONE: &str = "choose one, with `name` in the config or with --program";

pub struct ObjectFile<'a> {
    path: &'a str,
    /// What messages call it.
    pub source: &'a str,
    pub bytes: Vec<u8>,
    pub sha256: String,
}

/// An object with one section of programs left, which aya has parsed.
pub struct Prepared {
    pub bytes: Vec<u8>,
    pub object: Object,
}

impl<'a> ObjectFile<'a> {
    pub fn read(path: &'a str, wanted_sha256: Option<&str>) -> Result<Self> {
        // Opening a pipe would wait for ever.
        if !fs::metadata(path)
            .map_err(|cause| unreadable(path, cause))?
            .is_file()
        {
            return Err(Finding::error(
                format!("{path} is not a regular file"),
                NAME_THE_OBJECT,
            ));
        }
        let mut bytes = Vec::new();
        let size = File::open(path)
            .and_then(|file| file.take((MOST_MIB << 20) + 1).read_to_end(&mut bytes));
        if size.map_err(|cause| unreadable(path, cause))? as u64 > MOST_MIB << 20 {
            return Err(Finding::error(
                format!("{path} is larger than {MOST_MIB} MiB, which is the limit for an object"),
                "check the path, or remove the debug information with `llvm-strip -g`",
            ));
        }
        let sha256 = hex(&Sha256::digest(&bytes));
        if let Some(wanted) = wanted_sha256.filter(|wanted| *wanted != sha256) {
            return Err(Finding::error(
                format!("{path} has the sha256 checksum {sha256}, not {wanted}"),
                "fetch the file again, or update `sha256` if this is the one that you mean",
            ));
        }
        Ok(Self {
            path,
            source: path,
            bytes,
            sha256,
        })
    }

    /// The one with this name, or else the only one.
    pub fn program(&self, name: Option<&str>) -> Result<ObjectProgram> {
        let source = self.source;
        let programs = self.xdp_programs()?;
        let Some(first) = programs.keys().next() else {
            return Err(Finding::error(
                format!("{source} has no XDP program for an interface"),
                "put the program in a section whose name starts with `xdp`, as in SEC(\"xdp\")",
            ));
        };
        let names = list(programs.keys());
        if name.is_none() && programs.len() > 1 {
            return Err(Finding::error(
                format!("{source} has several XDP programs: {names}"),
                CHOOSE_ONE,
            ));
        }
        let name = name.unwrap_or(first);
        let Some(&(_, mode)) = programs.get(name) else {
            return Err(Finding::error(
                format!("{source} has no XDP program named {name}; it has {names}"),
                CHOOSE_ONE,
            ));
        };
        Ok(ObjectProgram {
            path: self.path.to_owned(),
            name: name.to_owned(),
            sha256: self.sha256.clone(),
            mode,
            origin: if source == self.path {
                Origin::File
            } else {
                Origin::CopyOf(source.to_owned())
            },
            maps: declared_maps(&self.prepare(name)?.object),
            setup: None,
        })
    }

    pub fn prepare(&self, program: &str) -> Result<Prepared> {
        let source = self.source;
        if let Some(feature) = self.feature_that_aya_lacks()? {
            return Err(Finding::error(
                format!("{source} {feature}, which prejoin's loader, aya, does not support"),
                USE_PINNED,
            ));
        }
        let place = self.xdp_programs()?.remove(program);
        let bytes = place.and_then(|(section, mode)| {
            let name = if mode == XdpMode::Frags {
                FRAGS_SECTION
            } else {
                "xdp"
            };
            sections::with_only(&self.bytes, section, name)
        });
        let bytes = bytes.ok_or_else(|| self.malformed("its sections are damaged"))?;
        match Object::parse(&bytes) {
            Ok(object) => Ok(Prepared { bytes, object }),
            Err(cause) => Err(Finding::error(
                format!(
                    "prejoin's loader, aya, cannot read {source}: {}",
                    root_cause(&cause)
                ),
                USE_PINNED,
            )),
        }
    }

    /// By name, with their sections.
    fn xdp_programs(&self) -> Result<BTreeMap<String, (SectionIndex, XdpMode)>> {
        let file = self.elf()?;
        let mut programs = BTreeMap::new();
        for symbol in file
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text)
        {
            if let Some(section) = symbol
                .section_index()
                .and_then(|index| file.section_by_index(index).ok())
                && sections::has_programs(&section)
                && let Some(mode) = section.name().ok().and_then(mode_of_section)
                && let Ok(name) = symbol.name()
            {
                programs.insert(name.to_owned(), (section.index(), mode));
            }
        }
        Ok(programs)
    }

    /// Completes "The object …".
    fn feature_that_aya_lacks(&self) -> Result<Option<String>> {
        let file = self.elf()?;
        // Those entries are the only relocations that the section of maps can have.
        if file.section_by_name(".rel.maps").is_some() {
            return Ok(Some("fills a map with `.values`".to_owned()));
        }
        if file.section_by_name(".addr_space.1").is_some() {
            return Ok(Some("has `__arena` variables".to_owned()));
        }
        let undefined = file.symbols().filter(ObjectSymbol::is_undefined);
        let externs: Vec<_> = undefined
            .flat_map(|symbol| symbol.name())
            .filter(|name| !name.is_empty())
            .collect();
        if externs.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!(
            "uses a kfunc, or a `__kconfig` or `__ksym` variable ({})",
            list(externs)
        )))
    }

    fn elf(&self) -> Result<object::File<'_>> {
        let (offset, machine) = EM_BPF;
        if !self.bytes.starts_with(b"\x7fELF\x02")
            || self.bytes.get(offset..offset + 2) != Some(&machine)
        {
            return Err(Finding::error(
                format!("{} is not a little-endian BPF object", self.source),
                NAME_THE_OBJECT,
            ));
        }
        object::File::parse(&self.bytes[..]).map_err(|cause| self.malformed(cause))
    }

    fn malformed(&self, cause: impl Display) -> Finding {
        Finding::error(
            format!("{} cannot be read as a BPF object: {cause}", self.source),
            "check that the file is whole, and build it with `clang -O2 -g -target bpf`",
        )
    }
}

/// As libxdp and `ip` have it, any name that starts with `xdp` will do, and so will `ip`'s default, `prog`.
fn mode_of_section(name: &str) -> Option<XdpMode> {
    let kinds = ["/devmap", "/cpumap", "xdp_devmap/", "xdp_cpumap/"];
    let is_for_a_map = kinds
        .iter()
        .any(|kind| name.ends_with(kind) || name.starts_with(kind));
    if is_for_a_map || !name.starts_with("xdp") && name != "prog" {
        None
    } else if name.starts_with(FRAGS_SECTION) {
        Some(XdpMode::Frags)
    } else {
        Some(XdpMode::Native)
    }
}

fn declared_maps(object: &Object) -> BTreeMap<String, MapDefinition> {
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
            definitions.insert(name.clone(), definition.into());
        }
    }
    definitions
}

fn unreadable(path: &str, cause: io::Error) -> Finding {
    let is_missing = cause.kind() == io::ErrorKind::NotFound;
    let mut finding = FileError::of("read", Path::new(path))(cause).error();
    if is_missing {
        finding.fix =
            "check the path; at boot the file must be in the image, or be fetched by a script in the user data; or give a URL".into();
    }
    finding
}
