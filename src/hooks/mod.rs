//! Runs the operator's hooks.

mod each_link;
mod environment;
mod once;
mod runner;

pub use self::each_link::{lock_state, record_as_failed, run_due_hooks};
pub use self::runner::{Hooks, NO_OVERALL_LIMIT};
