//! What aya's errors mean.

use std::error::Error;
use std::io;

use aya::programs::{ProgramError, Xdp};

use crate::kernel::OsError;

pub const USE_PINNED: &str = "load and pin the program in `program.setup`, with `bpftool prog load` or your own loader, and name that pin as \
     `program.pinned`";

/// The verifier gives up with EAGAIN whenever a signal is pending.
pub fn load_despite_signals(program: &mut Xdp) -> Result<(), ProgramError> {
    for _ in 0..4 {
        match program.load() {
            Err(ProgramError::LoadError { io_error, .. })
                if io_error.kind() == io::ErrorKind::WouldBlock => {}
            other => return other,
        }
    }
    program.load()
}

pub fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// For a failure that has nothing to do with the program, such as a lack of privilege.
pub fn common_fix(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let errno = root_cause(error)
        .downcast_ref::<io::Error>()?
        .raw_os_error()?;
    OsError::from(io::Error::from_raw_os_error(errno)).fix()
}

/// On one line. Some of aya's errors repeat their cause, and others leave it out.
pub fn with_root_cause(error: &(dyn Error + 'static)) -> String {
    let whole = first_line(error);
    let root = first_line(root_cause(error));
    if whole.contains(&root) {
        whole
    } else {
        format!("{whole}: {root}")
    }
}

fn first_line(error: &dyn Error) -> String {
    error
        .to_string()
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}
