//! XDP programs: prejoin's own probe, and the operator's.

mod attach;
mod carrier;
mod checks;
mod gateway;
pub mod object;
mod orders;
pub mod pins;
mod probe;
mod socket;
mod solicit;
mod syscall;

use std::error::Error;
use std::io;

use aya::programs::{ProgramError, Xdp};

pub use self::object::ObjectError;
pub use self::pins::{PASS_REPLIES, PinnedPrograms};
pub use self::probe::{Attached, Attachment, ProbeError, ProbeLoader, ProbeTask};
use crate::kernel::OsError;

pub fn program_name(id: u32) -> Option<String> {
    let program = aya::programs::loaded_programs().flatten().find(|program| program.id() == id)?;
    program.name_as_str().filter(|name| !name.is_empty()).map(str::to_owned)
}

/// The verifier gives up with EAGAIN whenever a signal is pending.
fn load_despite_signals(program: &mut Xdp) -> Result<(), ProgramError> {
    for _ in 0..4 {
        match program.load() {
            Err(ProgramError::LoadError { io_error, .. }) if io_error.kind() == io::ErrorKind::WouldBlock => {}
            other => return other,
        }
    }
    program.load()
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    error.source().map_or(error, root_cause)
}

/// For a failure that has nothing to do with the program, such as a lack of privilege.
fn common_fix(error: &(dyn Error + 'static)) -> Option<&'static str> {
    let errno = root_cause(error).downcast_ref::<io::Error>()?.raw_os_error()?;
    OsError::from(io::Error::from_raw_os_error(errno)).fix()
}
