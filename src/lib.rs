//! Prepares a Kubernetes node's network interfaces for XDP before the node joins.
//!
//! The command line is the stable interface; this library exports only its entry point.
//! A module imports only from those above it here, and `tests/layers.rs` holds it to that.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports, reason = "only the Linux half uses some parts"))]

#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
mod pods;

#[cfg(target_os = "linux")]
mod apply;

#[cfg(target_os = "linux")]
mod node;

#[cfg(target_os = "linux")]
mod daemon;

#[cfg(target_os = "linux")]
mod nri;

mod cli;

#[cfg(all(test, target_os = "linux"))]
mod testing;

pub use cli::run;
