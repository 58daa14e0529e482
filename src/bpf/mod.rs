//! XDP programs: prejoin's own probe, and the operator's.

mod attach;
mod carrier;
mod checks;
mod entries;
mod errors;
mod foreign;
mod gateway;
mod guard;
mod load;
mod object;
mod orders;
pub mod pins;
mod probe;
mod requests;
mod sections;
mod shared_maps;
mod socket;
mod solicit;
mod syscall;
mod tidy;

use prejoin_core::model::Link;

pub use self::entries::{MapCopy, Snapshot};
pub use self::foreign::{inspect_pin, pin_again};
pub use self::guard::{Guarded, PASS_REPLIES};
pub use self::load::{load_and_pin, load_for_a_trial};
pub use self::object::{MOST_MIB, ObjectFile};
pub use self::pins::PinnedProgram;
pub use self::probe::{AttachError, Attached, Attachment, ProbeLoader, ProbeTask};
pub use self::shared_maps::users_of;
pub use self::tidy::tidy;

/// Known only with `CAP_SYS_ADMIN`.
pub fn with_program_name(mut link: Link) -> Link {
    if let Some(program) = &mut link.program {
        let loaded = aya::programs::loaded_programs()
            .flatten()
            .find(|loaded| loaded.id() == program.id);
        let name = loaded.as_ref().and_then(|loaded| loaded.name_as_str());
        program.name = name.filter(|name| !name.is_empty()).map(str::to_owned);
    }
    link
}
