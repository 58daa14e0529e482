//! One pass over the links: read them, plan, and then apply. The gate, `apply` and the daemon all make this one, and
//! each has its say on the plan in between. `plan` and `status` make only the first half.

use prejoin_core::finding::{Result, any_error};
use prejoin_core::model::{Link, NetworkFile, OnFailure, Reason};
use prejoin_core::plan::{self, Plan};

use super::host::Host;
use super::lost_entries::add_lost_entries;
use super::observe::observe;
use super::wanted::Wanted;
use crate::state::LinkRecords;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// `apply`.
    Manual,
    /// The gate.
    Boot(OnFailure),
    /// The daemon, for the link with this index. It loads nothing, commits nothing, and leaves networkd's reload owed.
    Repair(u32),
}

pub struct Pass<'a> {
    pub host: &'a dyn Host,
    pub mode: Mode,
    pub wanted: &'a Wanted,
    pub records: &'a LinkRecords,
    pub network_files: Vec<NetworkFile>,
    pub plan: Plan,
}

impl Mode {
    /// Otherwise the node runs in any case, and keeps what works.
    pub fn is_all_or_nothing(self) -> bool {
        matches!(self, Self::Manual | Self::Boot(OnFailure::Block))
    }

    pub fn is_repair(self) -> bool {
        matches!(self, Self::Repair(_))
    }
}

impl<'a> Pass<'a> {
    /// Changes nothing. For a plan that is to be applied, the lock must be held from before `records` are read.
    pub fn plan(
        host: &'a dyn Host,
        mode: Mode,
        wanted: &'a Wanted,
        records: &'a LinkRecords,
        links: &[Link],
    ) -> Result<Self> {
        let observed = observe(host, links, wanted, records)?;
        let mut plan;
        if let Mode::Repair(index) = mode {
            plan = plan::plan_for(index, &wanted.config, &observed);
        } else {
            plan = plan::plan(&wanted.config, &observed);
            let of_planner = plan.findings.len();
            for unreadable in records.errors() {
                plan.report(Reason::StateUnreadable, unreadable);
            }
            if let Err(unknown) = &wanted.primary {
                plan.report(Reason::NoInterface, unknown.clone());
            }
            // These may be the cause of the planner's own findings, and so come first.
            plan.findings.rotate_left(of_planner);
            if let Ok(pinned) = &records.programs {
                add_lost_entries(&mut plan, pinned, links);
            }
        }
        Ok(Self {
            host,
            mode,
            wanted,
            records,
            network_files: observed.network_files,
            plan,
        })
    }

    pub fn will_be_refused(&self) -> bool {
        self.mode.is_all_or_nothing() && any_error(&self.plan.findings)
    }
}
