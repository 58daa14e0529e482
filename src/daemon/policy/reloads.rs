//! When the daemon makes the reloads of networkd that are owed, by itself or by anyone else.

use std::collections::BTreeMap;
use std::time::Duration;

use prejoin_core::finding::Finding;
use prejoin_core::model::NetworkFile;

use crate::state::Attempts;

/// By `.network` file.
#[derive(Debug, Default)]
pub struct Reloads(BTreeMap<String, Reload>);

#[derive(Debug, Default)]
struct Reload {
    state: ReloadState,
    /// The daemon wrote the drop-in, and decided then that it may disturb the file's links.
    is_allowed: bool,
    failures: Attempts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum ReloadState {
    #[default]
    Due,
    Running,
    /// Until the next periodic check.
    Failed,
    NeedsConsent,
}

impl Reloads {
    pub fn allow(&mut self, file: &str) {
        self.0.entry(file.to_owned()).or_default().is_allowed = true;
    }

    pub fn allow_retries(&mut self) {
        for reload in self
            .0
            .values_mut()
            .filter(|reload| reload.state == ReloadState::Failed)
        {
            reload.state = ReloadState::Due;
        }
    }

    pub fn choose(
        &mut self,
        owed: &mut Vec<NetworkFile>,
        may_disturb: bool,
        now: Duration,
    ) -> Vec<Finding> {
        self.0.retain(|name, reload| {
            reload.state == ReloadState::Running || owed.iter().any(|file| file.name == *name)
        });
        let mut warnings = Vec::new();
        for file in std::mem::take(owed) {
            let reload = self.0.entry(file.name.clone()).or_default();
            if matches!(reload.state, ReloadState::Running | ReloadState::Failed)
                || reload.failures.is_backing_off(now)
            {
                continue;
            }
            if may_disturb || reload.is_allowed {
                reload.state = ReloadState::Running;
                owed.push(file);
            } else if reload.state == ReloadState::Due {
                reload.state = ReloadState::NeedsConsent;
                warnings.push(Finding::warning(
                    format!(
                        "a reload of networkd is still due for {}, and could disturb running pods",
                        file.name
                    ),
                    "run `prejoin apply --allow-disruption`, or set `repair: all`",
                ));
            }
        }
        warnings
    }

    pub fn end(&mut self, file: &str, has_worked: bool, now: Duration) {
        let reload = self.0.entry(file.to_owned()).or_default();
        reload.state = if has_worked {
            ReloadState::Due
        } else {
            ReloadState::Failed
        };
        if !has_worked {
            reload.failures.add(now);
        }
    }
}
