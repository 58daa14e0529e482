//! Finds the instance's type, for a config that goes by it.

use std::fs;

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;

use super::metadata::{from_imds, from_nodeadm_cache};

/// The config as it is for this node. The planner says so if the type is needed and not known.
pub fn for_this_node(config: &Config, deadline: Deadline) -> Config {
    let mut config = config.clone();
    if config
        .interfaces
        .iter()
        .any(|rule| rule.selector.goes_by_instance_type())
    {
        // Only IMDS can take time, so it is asked last.
        config.instance_type = as_type(from_nodeadm_cache("type"))
            .or_else(|| as_type(from_firmware()))
            .or_else(|| as_type(from_imds("meta-data/instance-type", deadline)));
        tracing::debug!(
            "the instance's type is {}",
            config.instance_type.as_deref().unwrap_or("not known")
        );
    }
    config
}

/// On Nitro the product is the type. On Xen it is `HVM domU`.
fn from_firmware() -> Option<String> {
    if fs::read_to_string("/sys/class/dmi/id/sys_vendor")
        .ok()?
        .trim()
        != "Amazon EC2"
    {
        return None;
    }
    fs::read_to_string("/sys/class/dmi/id/product_name").ok()
}

fn as_type(text: Option<String>) -> Option<String> {
    let name = text?.trim().to_owned();
    let (family, size) = name.split_once('.')?;
    if is_word(family) && is_word(size) {
        Some(name)
    } else {
        None
    }
}

fn is_word(word: &str) -> bool {
    !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}
