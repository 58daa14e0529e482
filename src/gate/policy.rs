//! Reads the config, and what is to be done about a failure, even from a config that is otherwise invalid.

use std::path::Path;
use std::time::Duration;

use prejoin_core::config::{Config, Flag};
use prejoin_core::model::OnFailure;
use prejoin_core::source::{self, LoadError, Loaded, Source};

use crate::install::installed_policy;
use crate::state::{RELEASED, State};

pub struct BootConfig {
    /// `None` if there is no config anywhere.
    pub loaded: Result<Option<Loaded>, LoadError>,
    pub on_failure: OnFailure,
    pub publish: bool,
    pub timeout: Duration,
}

pub fn read_config(source: Option<&Source>) -> BootConfig {
    let found = match source {
        Some(source) => source.find().map(Some),
        None => source::search(),
    };
    let stated = match &found {
        Ok(found) => found
            .as_ref()
            .map(|found| found.block.stated_policy())
            .unwrap_or_default(),
        Err(error) => error.stated_policy(),
    };
    let loaded = found.and_then(|found| found.map(source::Found::parse).transpose());
    if let Ok(Some(Loaded { config, .. })) = &loaded {
        return BootConfig {
            on_failure: config.on_failure(),
            publish: config.publishes(),
            timeout: config.timeout(),
            loaded,
        };
    }
    BootConfig {
        loaded,
        on_failure: stated
            .on_failure
            .or_else(|| installed_policy(Path::new("/")))
            .unwrap_or(OnFailure::Join),
        publish: stated.publish != Some(Flag(false)),
        timeout: Config::default().timeout(),
    }
}

/// The verdict that stands unless the gate passes. A node that serves has no join left to hold.
pub fn verdict_on_failure(state: &State, on_failure: OnFailure, is_serving: bool) -> OnFailure {
    match on_failure {
        OnFailure::Taint if state.verdict() == Some(OnFailure::Taint) => OnFailure::Taint,
        _ if is_serving => OnFailure::Join,
        OnFailure::Block if state.has_mark(RELEASED) => OnFailure::Join,
        policy => policy,
    }
}
