//! One entry of `hooks`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::error::{ConfigError, YamlError};
use super::{Count, Flag, Located, Span, mapping};
use crate::model::{HookName, When};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

mapping! {
    /// A script or a command that runs as root.
    #[schemars(extend("oneOf" = [{"required": ["run"]}, {"required": ["command"]}]))]
    pub struct Hook {
        /// Its output is in the journal under this name.
        pub name: HookName,
        /// After tuning and before the join (the default), once nodeadm-run has succeeded, or for each interface.
        when?: When,
        /// A script. A #! line is honoured; without one it runs in `bash -euo pipefail`.
        run?: String,
        /// A program and its arguments, run without a shell.
        command?: Vec<String>,
        /// For each attempt. Default: 60s.
        timeout?: Span,
        /// Further attempts after a failure. Default: 0.
        retries?: Count,
        /// If false, a failure is only reported. Default: true.
        required?: Flag,
        /// If true, it does not run again on an instance where it has succeeded. Default: false.
        once?: Flag,
    }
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
        match &self.run {
            Some(script) => Action::Script(script),
            None => Action::Command(self.command.as_deref().unwrap_or_default()),
        }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
            .map_or(DEFAULT_TIMEOUT, |Span(timeout)| timeout)
    }

    pub fn attempts(&self) -> u32 {
        self.retries
            .map_or(1, |Count(retries)| retries.saturating_add(1))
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
        return Err(YamlError {
            error: error.into(),
            mark: hook.mark,
        });
    }
    Ok(())
}
