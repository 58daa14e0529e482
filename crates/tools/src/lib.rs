//! What an operator runs away from the node: plans for instance types, `user-data`, `lint` and `explain`.
//!
//! A module imports only from those above it here.

#![forbid(unsafe_code)]

mod table;

pub mod instance;

pub mod launch;

pub mod lint;

pub mod explain;

pub mod cli;
