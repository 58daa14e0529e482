//! The main job, whole: gathers what the planner needs of this node, and takes the lock around `apply`.

use std::time::Duration;

use super::primary;
use crate::apply::{self, Applied, Proofs, Restored};
use crate::config::Config;
use crate::deadline::Deadline;
use crate::finding::{Explain, Finding, Severity};
use crate::host::Machine;
use crate::kernel::{self, KernelError};
use crate::link::LinkId;
use crate::plan::{self, Plan};
use crate::store::{Lock, Store, StoreError};

const TIME_ALLOWED: Duration = Duration::from_secs(300);

pub struct Node {
    pub machine: Machine,
    pub store: Store,
}

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The primary card, if the config needs it, or why it is not known.
type Primary = Result<Option<LinkId>, Box<Finding>>;

impl Node {
    pub fn open() -> Result<Self, KernelError> {
        Ok(Self { machine: Machine::open()?, store: Store::default() })
    }

    pub fn plan(&self, config: &Config) -> Result<Plan, NodeError> {
        self.plan_with(config, self.primary_for(config))
    }

    pub fn apply(&self, config: &Config) -> Applied {
        let deadline = Deadline::after(TIME_ALLOWED);
        // IMDS can be slow, so it is asked before the lock is taken.
        let primary = self.primary_for(config);
        let applied = self.lock(deadline).and_then(|lock| {
            let plan = self.plan_with(config, primary)?;
            Ok(apply::apply(&self.machine, &self.store, &lock, &plan, deadline))
        });
        applied.unwrap_or_else(|error| Applied::refused(vec![error.error()]))
    }

    pub fn revert(&self) -> Result<Restored, NodeError> {
        let lock = self.lock(Deadline::after(TIME_ALLOWED))?;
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

    fn plan_with(&self, config: &Config, primary: Primary) -> Result<Plan, NodeError> {
        let id = primary.as_ref().ok().copied().flatten();
        let observed = self.machine.as_host().observe(config, id, Proofs::load(&self.store))?;
        let mut plan = plan::plan(config, &observed);
        plan.findings.splice(..0, primary.err().map(|finding| *finding));
        Ok(plan)
    }
}

impl Explain for NodeError {
    fn fix(&self) -> String {
        match self {
            Self::Kernel(error) => error.fix(),
            Self::Store(error) => error.fix(),
        }
    }

    fn kernel_text(&self) -> Option<&str> {
        match self {
            Self::Kernel(error) => error.kernel_text(),
            Self::Store(_) => None,
        }
    }
}
