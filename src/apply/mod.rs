//! Brings links to what a config wants, and back. Start with `pass.rs`, and then `run/mod.rs`.

mod checks;
mod consent;
mod host;
mod instance;
mod machine;
mod metadata;
mod observe;
mod originals;
mod pass;
mod preview;
mod primary;
mod probe;
mod program;
mod refusal;
mod reload;
mod restarts;
mod restore;
mod revert;
mod run;
#[cfg(test)]
mod tests;
mod tune;
mod wanted;
mod write;

pub use self::checks::check_findings;
pub use self::consent::{Consent, NotBegun, is_serving};
pub use self::host::Host;
pub use self::machine::Machine;
pub use self::observe::{indexes_of, read_for_xdp, read_link};
pub use self::originals::forget_links;
pub use self::pass::{Mode, Pass};
pub use self::preview::{Preview, preview};
pub use self::primary::Primary;
pub use self::probe::{not_attached, probe_link};
pub use self::program::changed_objects;
pub use self::reload::reload_and_wait;
pub use self::restarts::noting_restarts;
pub use self::restore::Restored;
pub use self::revert::{Revert, revert};
pub use self::tune::{apply_by_hand, tune};
pub use self::wanted::Wanted;
