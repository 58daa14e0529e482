//! The main job, whole: gathers what the planner needs of this node, and holds the lock around `apply`.

use super::serving::Consent;
use super::{Active, Node, NodeError, SavedConfig, primary};
use crate::apply::{self, Applied, OnError, Proofs, Restored};
use crate::config::Config;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity, any_error};
use crate::kernel;
use crate::link::LinkId;
use crate::plan::{self, Plan};
use crate::store::Lock;
use crate::userdata::Loaded;

/// The primary card, if the config needs it, or why it is not known.
type Primary = Result<Option<LinkId>, Box<Finding>>;

impl Node {
    pub fn plan(&self, config: &Config) -> Result<Plan, NodeError> {
        self.plan_with(config, &self.primary_for(config))
    }

    /// An `Err` has changed nothing.
    pub fn apply(
        &self,
        loaded: &Loaded,
        on_error: OnError,
        consent: Consent,
        deadline: Deadline,
    ) -> Result<Applied, NodeError> {
        // IMDS can be slow, so it is asked before the lock is taken.
        let primary = self.primary_for(&loaded.config);
        let lock = self.lock(deadline)?;
        let plan = self.plan_with(&loaded.config, &primary)?;
        if on_error == OnError::KeepWhatWorks || !any_error(&plan.findings) {
            consent.check(&self.store, plan.disruptions())?;
        }

        let mut applied = apply::apply(&self.machine, &self.store, &lock, &plan, on_error, deadline);
        if applied.succeeded() || on_error == OnError::KeepWhatWorks {
            let config = SavedConfig::of(&loaded.config.without_hooks());
            let active = Active { source: loaded.source.clone(), config, primary: primary.ok().flatten() };
            applied.findings.extend(self.store.save(&active).err().map(|error| error.warning()));
        }
        Ok(applied)
    }

    /// Fails where [`Self::revert`] would before it changes anything.
    pub fn check_revert(&self, consent: Consent) -> Result<(), NodeError> {
        kernel::check_privilege()?;
        Ok(consent.check(&self.store, apply::disruptions_of_revert(&self.machine, &self.store)?)?)
    }

    pub fn revert(&self, consent: Consent) -> Result<Restored, NodeError> {
        let lock = self.lock(Deadline::after(Config::default().timeout()))?;
        self.check_revert(consent)?;
        // First, or the daemon would take what follows for drift.
        self.store.remove::<Active>()?;
        Ok(apply::revert(&self.machine, &self.store, &lock)?)
    }

    fn lock(&self, deadline: Deadline) -> Result<Lock, NodeError> {
        kernel::check_privilege()?;
        Ok(self.store.lock(deadline)?)
    }

    fn primary_for(&self, config: &Config) -> Primary {
        let by_role = || config.interfaces.iter().filter(|rule| rule.selector.role.is_some());
        let Some(first) = by_role().next() else { return Ok(None) };
        primary::find(&self.machine.kernel).map(|link| Some(link.id)).map_err(|error| {
            let severity = Severity::of_failure(by_role().any(|rule| rule.is_required()));
            error.finding(severity).at(&config.file, first.mark).into()
        })
    }

    pub fn plan_with(&self, config: &Config, primary: &Primary) -> Result<Plan, NodeError> {
        let id = primary.as_ref().ok().copied().flatten();
        let observed = self.machine.as_host().observe(config, id, Proofs::load(&self.store).conditions())?;
        let mut plan = plan::plan(config, &observed);
        plan.findings.splice(..0, primary.clone().err().map(|finding| *finding));
        Ok(plan)
    }
}
