//! Finds the instance's type, for a config that goes by it.

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;

use super::host::Host;
use super::primary::from_nodeadm_cache;

const FIRMWARE: &str = "/sys/class/dmi/id";

/// The config as it is for this node. The planner says so if the type is needed and not known.
pub fn for_this_node(host: &dyn Host, config: &Config, deadline: Deadline) -> Config {
    let mut config = config.clone();
    if config.interfaces.iter().any(|rule| rule.selector.goes_by_instance_type()) {
        config.instance_type = find(host, deadline);
        tracing::debug!("the instance's type is {}", config.instance_type.as_deref().unwrap_or("not known"));
    }
    config
}

/// Only IMDS can take time, so it is asked last.
fn find(host: &dyn Host, deadline: Deadline) -> Option<String> {
    let firmware = |file| host.text_of(&format!("{FIRMWARE}/{file}"));
    // On Nitro the product is the type. On Xen it is `HVM domU`.
    let from_firmware =
        || firmware("sys_vendor").filter(|name| name.trim() == "Amazon EC2").and(firmware("product_name"));
    let from_imds = || host.instance_metadata("meta-data/instance-type", deadline.within(deadline.left() / 3));
    as_type(from_nodeadm_cache(host, "type")).or_else(|| as_type(from_firmware())).or_else(|| as_type(from_imds()))
}

fn as_type(text: Option<String>) -> Option<String> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let name = text?.trim().to_owned();
    name.split_once('.').is_some_and(|(family, size)| is_word(family) && is_word(size)).then_some(name)
}
