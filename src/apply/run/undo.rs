//! Takes back a run that has failed.

use prejoin_core::finding::Result;
use prejoin_core::model::{Conditions, Outcome};
use prejoin_core::plan::{Active, Refusal};

use super::progress::Run;
use crate::apply::observe::read_for_xdp;
use crate::apply::restore::{Restored, pending_drop_ins, restore};
use crate::state::PinnedPrograms;

impl Run<'_> {
    pub fn undo(&mut self) -> Outcome {
        let outcome = if self.touched.is_empty() {
            Outcome::Refused
        } else {
            self.put_back()
        };
        self.warn_of(self.record_refusal());
        self.warn_of(self.put_back_marks());
        outcome
    }

    fn put_back(&mut self) -> Outcome {
        tracing::debug!("undoing what this run changed");
        let mut drop_ins = pending_drop_ins(self.host, &self.touched);
        drop_ins.retain(|drop_in| self.touched.drop_ins.contains_key(&drop_in.network_file));
        let Restored {
            changes,
            not_undone,
            findings,
            left,
            ..
        } = restore(self.host, &self.touched, drop_ins);
        let outcome = if findings.is_empty() {
            Outcome::RolledBack
        } else {
            Outcome::Partial
        };
        let report = &mut self.report;
        report.changes.retain(|change| {
            not_undone
                .iter()
                .any(|left| left.link == change.link && left.setting == change.setting)
        });
        report
            .drop_ins
            .retain(|drop_in| left.drop_ins.contains_key(&drop_in.network_file));
        report.undone.extend(changes);
        report.not_undone = not_undone;
        report.findings.extend(findings);
        // What was saved ahead of the writes has all of these and more, so a failure loses nothing.
        self.warn_of(self.save_originals(&left));
        outcome
    }

    /// Where the link is still as it was when refused, that stands against the config which stays in force.
    fn record_refusal(&self) -> Result<()> {
        if let Some((conditions, finding)) = self.refused.last()
            && let Ok(now) = read_for_xdp(self.host, conditions.link.index)
            && Conditions::of(&now, conditions.mode) == *conditions
            && let Some(mut active) = self.host.state().find::<Active>()?
        {
            active.refusals.retain(|refusal| !refusal.is_of(&now.link));
            active
                .refusals
                .push(Refusal::new(&now.link, finding.clone()));
            self.host.state().replace(&active)?;
        }
        Ok(())
    }

    /// What a config did that is not in force must not count against the one that is.
    fn put_back_marks(&self) -> Result<()> {
        let Ok(before) = &self.records.programs else {
            return Ok(());
        };
        self.host.state().update(|now: &mut PinnedPrograms| {
            for program in &before.programs {
                now.set_cut_off(&program.label, program.has_cut_off.clone());
            }
        })
    }
}
