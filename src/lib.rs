//! Prepares a Kubernetes node's network cards for XDP before the node joins.
//!
//! The command line is the stable interface; this library exports only its entry point.
//! Data flows one way, and the middle is pure:
//!
//! ```text
//! userdata → config → plan(config, observed links) → apply → read back → probe → cli
//! ```

mod apply;
mod cli;
mod config;
mod cpus;
mod daemon;
mod deadline;
mod demo;
mod explain;
mod file;
mod finding;
mod host;
mod kernel;
mod link;
mod lint;
mod node;
mod plan;
mod setting;
mod status;
mod store;
mod survey;
#[cfg(test)]
mod testing;
mod text;
mod userdata;
mod xdp;

pub use cli::run;
