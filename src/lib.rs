//! Prepares a Kubernetes node's network interfaces for XDP before the node joins.
//!
//! This is the node. The command line is the stable interface, and so the library exports only its entry point.
//! A module imports only from those above it here, and `scripts/check-imports` holds it to that.

#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "nothing else calls the node")
)]

#[cfg(target_os = "linux")]
mod kernel;

#[cfg(target_os = "linux")]
mod system;

#[cfg(target_os = "linux")]
mod bpf;

#[cfg(target_os = "linux")]
mod state;

#[cfg(target_os = "linux")]
mod pods;

#[cfg(target_os = "linux")]
mod apply;

#[cfg(target_os = "linux")]
mod status;

#[cfg(target_os = "linux")]
mod hooks;

#[cfg(target_os = "linux")]
mod publish;

#[cfg(target_os = "linux")]
mod install;

#[cfg(target_os = "linux")]
mod gate;

#[cfg(target_os = "linux")]
mod daemon;

#[cfg(target_os = "linux")]
mod nri;

#[cfg(target_os = "linux")]
mod probe;

#[cfg(target_os = "linux")]
mod demo;

#[cfg(feature = "cli")]
mod cli;

#[cfg(feature = "cli")]
pub use cli::run;
