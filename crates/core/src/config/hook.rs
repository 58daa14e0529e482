//! One entry of `hooks`.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::{ConfigError, YamlError};
use super::{Count, Flag, Located, Span, given};
use crate::model::{HookName, When};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A script or a command that runs as root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{"required": ["run"]}, {"required": ["command"]}]))]
pub struct Hook {
    /// Its output is in the journal under this name.
    pub name: HookName,
    /// After tuning and before the join (the default), once nodeadm-run has succeeded, or for each interface.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    when: Option<When>,
    /// A script. A #! line is honoured; without one it runs in `bash -euo pipefail`.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    run: Option<String>,
    /// A program and its arguments, run without a shell.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    command: Option<Vec<String>>,
    /// For each attempt. Default: 60s.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    timeout: Option<Span>,
    /// Further attempts after a failure. Default: 0.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    retries: Option<Count>,
    /// If false, a failure is only reported. Default: true.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    required: Option<Flag>,
    /// If true, it does not run again on an instance where it has succeeded. Default: false.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    once: Option<Flag>,
}

#[derive(Clone, Copy, Debug)]
pub enum Action<'a> {
    Script(&'a str),
    Command(&'a [String]),
}

impl Hook {
    pub fn when(&self) -> When {
        self.when.unwrap_or(When::BeforeKubelet)
    }

    pub fn action(&self) -> Action<'_> {
        self.run.as_deref().map_or_else(|| Action::Command(self.command.as_deref().unwrap_or_default()), Action::Script)
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.map_or(DEFAULT_TIMEOUT, |Span(timeout)| timeout)
    }

    pub fn attempts(&self) -> u32 {
        self.retries.map_or(1, |Count(retries)| retries.saturating_add(1))
    }

    pub fn is_required(&self) -> bool {
        self.required != Some(Flag(false))
    }

    pub fn is_once(&self) -> bool {
        self.once == Some(Flag(true))
    }

    fn has_one_action(&self) -> bool {
        match (&self.run, &self.command) {
            (Some(script), None) => !script.trim().is_empty(),
            (None, Some(command)) => command.first().is_some_and(|program| !program.is_empty()),
            _ => false,
        }
    }
}

/// What no single key can say of itself.
pub(super) fn check(hooks: &[Located<Hook>]) -> Result<(), YamlError> {
    let mut names = BTreeSet::new();
    for hook in hooks {
        let name = hook.name.to_string();
        let error = if !names.insert(name.clone()) {
            ConfigError::DuplicateHook { name }
        } else if !hook.has_one_action() {
            ConfigError::HookAction { name }
        } else if hook.is_once() && hook.when() == When::EachLink {
            ConfigError::OnceForEachLink { name }
        } else {
            continue;
        };
        return Err(YamlError { error: error.into(), mark: hook.mark });
    }
    Ok(())
}
