//! Drives the real binary against the real kernel. Each test has a network and a mount namespace of its own,
//! and reads its results back with `ip` and `ethtool`. They need root: run them with `tests/run`.

#![cfg(test)]

mod apply;
mod commands;
mod daemon;
mod diagnose;
mod gate;
mod hooks;
mod imds;
mod install;
mod lab;
mod manual;
mod probe;
mod settings;
mod sources;
mod user_data;
