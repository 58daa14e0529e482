//! What the node and the tools share: the config, where it is found, and the planner. It builds for macOS too.
//!
//! A module imports only from those above it here.

#![forbid(unsafe_code)]

pub mod finding;

pub mod text;

pub mod file;

pub mod deadline;

pub mod model;

pub mod driver;

pub mod config;

pub mod source;

pub mod plan;

#[cfg(any(test, feature = "testing"))]
pub mod testing;
