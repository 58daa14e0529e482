//! A config, with all that has to be found out on this node before it can be planned.

use prejoin_core::config::Config;
use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, Severity};
use prejoin_core::model::{LinkId, Objects};
use prejoin_core::plan::Active;
use prejoin_core::source::Loaded;

use super::instance::for_this_node;
use super::machine::Machine;
use super::primary::Primary;
use super::program::{Purpose, inspect_objects, objects_in_force};
use crate::state::LinkRecords;

pub struct Wanted {
    pub source: String,
    pub config: Config,
    /// Only if the config goes by role, or has checks.
    pub primary: Result<Option<LinkId>>,
    pub objects: Objects,
}

impl Wanted {
    /// IMDS and a download can be slow, so this comes before the lock is taken.
    pub fn new(
        machine: &Machine,
        loaded: &Loaded,
        primary: &Primary,
        purpose: Purpose,
        deadline: Deadline,
    ) -> Self {
        let Machine { kernel, state, .. } = machine;
        let config = for_this_node(&loaded.config, deadline);
        Self {
            source: loaded.source.clone(),
            primary: if_needed(&config, || Ok(primary.get(kernel, deadline)?.id)),
            objects: inspect_objects(state, &config, purpose, deadline),
            config,
        }
    }

    /// As it was found out when the config was made active. It has no hooks.
    pub fn in_force(active: &Active, records: &LinkRecords) -> Self {
        let config = active.config.0.clone();
        let unknown = Finding::error(
            "the primary interface was not known when the config was applied",
            "run `prejoin apply`",
        );
        let objects = match &records.programs {
            Ok(pinned) => objects_in_force(active, pinned),
            Err(_) => active.objects.clone(),
        };
        Self {
            source: active.source.clone(),
            primary: if_needed(&config, || active.primary.ok_or(unknown)),
            objects,
            config,
        }
    }

    pub fn known_primary(&self) -> Option<LinkId> {
        self.primary.clone().unwrap_or(None)
    }

    pub fn to_active(&self) -> Active {
        Active::new(
            &self.source,
            &self.config,
            self.known_primary(),
            self.objects.clone(),
        )
    }
}

/// The primary's being unknown matters as much as the rules do that go by role.
fn if_needed(config: &Config, primary: impl FnOnce() -> Result<LinkId>) -> Result<Option<LinkId>> {
    let by_role = config
        .interfaces
        .iter()
        .filter(|rule| rule.selector.role.is_some() && config.applies(rule));
    let by_role: Vec<_> = by_role.collect();
    let Some(first) = by_role.first() else {
        // Where it is not known, checks are required of every interface.
        let has_checks = config
            .interfaces
            .iter()
            .any(|rule| !rule.checks().is_empty());
        return Ok(if has_checks { primary().ok() } else { None });
    };
    let severity = Severity::of_failure(by_role.iter().any(|rule| rule.is_required()));
    primary()
        .map(Some)
        .map_err(|unknown| unknown.graded(severity).at(&config.file, first.mark))
}
