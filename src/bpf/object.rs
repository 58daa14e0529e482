//! The operator's object file, and the program in it. This needs no privilege, and loads nothing.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use aya_obj::programs::XdpAttachType;
use aya_obj::{Object, ParseError, ProgramSection};
use object::Object as _;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Result, list};
use prejoin_core::model::{ObjectProgram, XdpMode};
use prejoin_core::text::hex;
use sha2::{Digest, Sha256};

use super::errors::root_cause;

const MOST_MIB: u64 = 16;
/// `e_machine`, and where it is in a little-endian ELF file.
const EM_BPF: (usize, [u8; 2]) = (18, [247, 0]);
const NAME_THE_OBJECT: &str = "name the file that `clang -target bpf -c` or aya's build writes";
const CHOOSE_ONE: &str = "choose one, with `name` in the config or with --program";

pub struct ObjectFile<'a> {
    path: &'a str,
    pub bytes: Vec<u8>,
    sha256: String,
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
            bytes,
            sha256,
        })
    }

    /// The one with this name, or else the only one.
    pub fn program(self, name: Option<&str>) -> Result<ObjectProgram> {
        let path = self.path.to_owned();
        let mut modes = BTreeMap::new();
        for (name, program) in self.parse()?.programs {
            if let ProgramSection::Xdp {
                frags,
                attach_type: XdpAttachType::Interface,
            } = program.section
            {
                modes.insert(
                    name,
                    if frags {
                        XdpMode::Frags
                    } else {
                        XdpMode::Native
                    },
                );
            }
        }
        let Some(first) = modes.keys().next() else {
            return Err(Finding::error(
                format!("{path} has no XDP program for an interface"),
                "put the program in the section `xdp` or `xdp.frags`, as in SEC(\"xdp\")",
            ));
        };
        let names = list(modes.keys());
        if name.is_none() && modes.len() > 1 {
            return Err(Finding::error(
                format!("{path} has several XDP programs: {names}"),
                CHOOSE_ONE,
            ));
        }
        let name = name.unwrap_or(first).to_owned();
        let Some(&mode) = modes.get(&name) else {
            return Err(Finding::error(
                format!("{path} has no XDP program named {name}; it has {names}"),
                CHOOSE_ONE,
            ));
        };
        Ok(ObjectProgram {
            path,
            name,
            sha256: self.sha256,
            mode,
        })
    }

    pub fn parse(&self) -> Result<Object> {
        let Self { path, bytes, .. } = self;
        let (offset, machine) = EM_BPF;
        if !bytes.starts_with(b"\x7fELF") || bytes.get(offset..offset + 2) != Some(&machine) {
            return Err(Finding::error(
                format!("{path} is not a little-endian BPF object"),
                NAME_THE_OBJECT,
            ));
        }
        // Those entries are the only relocations that the section of maps can have.
        if object::File::parse(&bytes[..])
            .is_ok_and(|file| file.section_by_name(".rel.maps").is_some())
        {
            return Err(Finding::error(
                format!("{path} fills a map with `.values`, which the loader would leave empty"),
                "remove `.values`, and have your control plane fill the pinned map",
            ));
        }
        Object::parse(bytes).map_err(|cause| malformed(path, &cause))
    }
}

fn unreadable(path: &str, cause: io::Error) -> Finding {
    let is_missing = cause.kind() == io::ErrorKind::NotFound;
    let mut finding = FileError::of("read", Path::new(path))(cause).error();
    if is_missing {
        finding.fix =
            "check the path; at boot the file must be in the image, or be fetched by a script in the user data".into();
    }
    finding
}

fn malformed(path: &str, cause: &ParseError) -> Finding {
    let fix = match cause {
        ParseError::InvalidProgramSection { .. } => {
            "put an XDP program in the section `xdp` or `xdp.frags`, and a tc program in `classifier`; \
             move programs of other kinds to an object of their own"
        }
        _ => "check that the file is whole, and build it with `clang -O2 -g -target bpf`",
    };
    Finding::error(
        format!(
            "{path} cannot be read as a BPF object: {}",
            root_cause(cause)
        ),
        fix,
    )
}
