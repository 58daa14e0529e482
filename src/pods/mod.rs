//! A node's pods, the interfaces that carry their traffic, and the CNI that gives them their MTU.

mod aws_node;
mod cni;
mod network;
mod plugin;

pub use self::cni::Cni;
pub use self::network::{read_network, under_config};
pub use self::plugin::{NRI_SOCKET, await_plugin, is_plugin_needed, start_or_stop_plugin};
