//! A program that the operator's own loader has pinned. prejoin pins it once more, and never touches that first pin.

use std::fs;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use nix::errno::Errno;
use prejoin_core::file::FileError;
use prejoin_core::finding::{Explain, Finding, Result};
use prejoin_core::model::{ObjectProgram, Origin, XdpMode};
use prejoin_core::text::hex;

use super::pins::{self, PinnedProgram};
use super::syscall::{self, PROGRAM_TYPE_XDP, ProgramInfo};

const NAME_THE_PIN: &str =
    "name the pin of an XDP program, such as `bpftool prog load FILE PIN type xdp` makes";

/// The kernel does not say whether a program takes frags, so `mode` is the rule's.
pub fn inspect_pin(path: &str, mode: XdpMode) -> Result<ObjectProgram> {
    let (_, info) = open(path)?;
    let name = String::from_utf8_lossy(&info.name)
        .trim_end_matches('\0')
        .replace('.', "_");
    Ok(ObjectProgram {
        path: path.to_owned(),
        name: if name.is_empty() {
            "pinned".to_owned()
        } else {
            name
        },
        sha256: hex(&info.tag),
        mode,
        origin: Origin::Pinned(info.id),
        maps: [].into(),
        setup: None,
    })
}

pub fn pin_again(program: &ObjectProgram) -> Result<PinnedProgram> {
    let (descriptor, info) = open(&program.path)?;
    if program.origin != Origin::Pinned(info.id) {
        return Err(Finding::error(
            format!("{} has changed since the plan", program.path),
            "run prejoin again",
        ));
    }
    let label = program.label();
    pins::make_room(&label)?;
    pins::pin_program(&label, &program.name, program.mode, &descriptor)
}

fn open(path: &str) -> Result<(OwnedFd, ProgramInfo)> {
    let pin = Path::new(path);
    if pin
        .canonicalize()
        .is_ok_and(|real| real.starts_with(pins::ROOT))
    {
        let message = format!(
            "{path} is among prejoin's own pins, which it removes when it has no use for them"
        );
        return Err(Finding::error(
            message,
            format!("pin the program outside {}", pins::ROOT),
        ));
    }
    let descriptor = match syscall::open(pin) {
        Ok(descriptor) => descriptor,
        Err(Errno::ENOENT) => {
            let fix =
                "check the path, and have `setup`, or a unit that comes before prejoin's, pin it";
            return Err(Finding::error(
                format!("no program is pinned at {path}"),
                fix,
            ));
        }
        // What the kernel answers for a file that is no pin.
        Err(Errno::EACCES) if pin.exists() && nix::unistd::geteuid().is_root() => {
            return Err(Finding::error(format!("{path} is not a pin"), NAME_THE_PIN));
        }
        Err(errno) => return Err(FileError::of("open", pin)(errno.into()).error()),
    };
    let kind = fs::read_link(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
    let is_program = kind.is_ok_and(|kind| kind == Path::new("anon_inode:bpf-prog"));
    match syscall::program_info(&descriptor) {
        Ok(info) if is_program && info.kind == PROGRAM_TYPE_XDP => Ok((descriptor, info)),
        _ => Err(Finding::error(
            format!("what is pinned at {path} is not an XDP program"),
            NAME_THE_PIN,
        )),
    }
}
