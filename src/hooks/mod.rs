//! Runs the operator's hooks.

pub mod each_link;
mod environment;
mod runner;

pub use self::each_link::{excusing_probe, run_due};
pub use self::runner::{Hooks, NO_OVERALL_LIMIT};
