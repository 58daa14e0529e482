//! When the daemon makes the reloads of networkd that are owed, by itself or by anyone else.

use std::collections::BTreeMap;
use std::time::Duration;

use prejoin_core::finding::Finding;
use prejoin_core::model::NetworkFile;

use super::Action;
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
        let failed = self.0.values_mut().filter(|reload| reload.state == ReloadState::Failed);
        failed.for_each(|reload| reload.state = ReloadState::Due);
    }

    pub fn start(&mut self, owed: Vec<NetworkFile>, may_disturb: bool, now: Duration) -> Vec<Action> {
        self.0
            .retain(|name, reload| reload.state == ReloadState::Running || owed.iter().any(|file| file.name == *name));
        let start = |file: NetworkFile| {
            let reload = self.0.entry(file.name.clone()).or_default();
            let (state, action) = match reload.state {
                ReloadState::Running | ReloadState::Failed => return None,
                _ if reload.failures.is_backing_off(now) => return None,
                _ if may_disturb || reload.is_allowed => (ReloadState::Running, Action::Reload(file)),
                ReloadState::NeedsConsent => return None,
                ReloadState::Due => {
                    let message =
                        format!("a reload of networkd is still due for {}, and could disturb running pods", file.name);
                    let fix = "run `prejoin apply --allow-disruption`, or set `repair: all`";
                    (ReloadState::NeedsConsent, Action::Report(Finding::warning(message, fix)))
                }
            };
            reload.state = state;
            Some(action)
        };
        owed.into_iter().filter_map(start).collect()
    }

    pub fn end(&mut self, file: &str, has_worked: bool, now: Duration) {
        let reload = self.0.entry(file.to_owned()).or_default();
        reload.state = if has_worked { ReloadState::Due } else { ReloadState::Failed };
        if !has_worked {
            reload.failures.add(now);
        }
    }
}
