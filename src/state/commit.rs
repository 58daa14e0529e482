//! Makes a config active, whole or not at all.
//!
//! That takes two files, since anyone may read `active.json` and only root the text of hooks. The text goes first,
//! beside that of the config in force, and `active.json` says which of them counts.

use prejoin_core::config::Config;
use prejoin_core::finding::{Finding, Result};
use prejoin_core::plan::{Active, HookRuns, LinkHook, SavedConfig};

use super::records::HookTexts;
use super::store::{Lock, State};

impl State {
    /// Fails where [`Self::commit`] is sure to.
    pub fn check_commit(&self) -> Result<()> {
        self.check_replaceable::<HookTexts>()?;
        self.check_replaceable::<Active>()
    }

    /// `config` is that of `active`, with its hooks. After an error or a kill, the earlier config is still in force.
    pub fn commit(&self, _: &Lock, active: &Active, config: &Config) -> Result<()> {
        let config = SavedConfig(config.clone());
        if !active.link_hooks.is_empty() {
            // Text that is damaged is lost to the config in force in any case.
            let mut earlier = self.hook_texts().unwrap_or_default();
            earlier.retain(|earlier| LinkHook::all_of(&earlier.0) != active.link_hooks);
            self.replace(&HookTexts {
                config: config.clone(),
                earlier,
            })?;
        }
        self.replace(active)?;

        // What is left of earlier configs counts for nothing now, and the next commit clears it.
        if active.link_hooks.is_empty() {
            let _ = self.remove::<HookTexts>();
            let _ = self.remove::<HookRuns>();
        } else {
            let _ = self.replace(&HookTexts {
                config,
                earlier: Vec::new(),
            });
        }
        Ok(())
    }

    /// That config with its hooks.
    pub fn with_hooks(&self, active: &Active) -> Result<Config> {
        let mut texts = self.hook_texts()?.into_iter();
        let Some(SavedConfig(saved)) =
            texts.find(|saved| LinkHook::all_of(&saved.0) == active.link_hooks)
        else {
            return Err(Finding::error(
                "the saved hooks do not belong to the active config",
                "run `prejoin apply`",
            ));
        };
        // The rest of it may be from a commit that failed.
        let mut config = active.config.0.clone();
        config.hooks = saved.hooks;
        Ok(config)
    }

    fn hook_texts(&self) -> Result<Vec<SavedConfig>> {
        let Some(HookTexts {
            config,
            mut earlier,
        }) = self.find()?
        else {
            return Ok(Vec::new());
        };
        earlier.insert(0, config);
        Ok(earlier)
    }
}
