//! Drives the real binary against the real kernel. Each test has a network and a mount namespace of its own,
//! and reads its results back with `ip` and `ethtool`. They need root: run them with `tests/run`.

#![cfg(test)]

mod apply;
mod cluster;
mod commands;
mod consent;
mod containerd;
mod daemon;
mod data_path;
mod diagnose;
mod drop_ins;
mod evidence;
mod fetch;
mod files;
mod fixes;
mod gate;
mod hooks;
mod imds;
mod install;
mod instance_type;
mod kubelet;
mod kubelet_lint;
mod lab;
mod launching;
mod link_hooks;
mod loading;
mod logs;
mod manual;
mod networkd;
mod nri;
mod offline;
mod pods;
mod probe;
mod program;
mod publish;
mod ready;
mod released;
mod settings;
mod side_effects;
mod sources;
mod state;
mod state_faults;
mod terraform;
mod update;
mod user_data;
mod watched;
