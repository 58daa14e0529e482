//! This boot's last gate, as evidence of the `beforeKubelet` hooks.

use super::Active;
use crate::finding::{Finding, Severity};
use crate::model::{Applied, GateReport, GateResult, HookName, HookReport, When};

#[derive(Debug)]
pub struct GateRun {
    pub report: GateReport,
    pub is_running: bool,
}

impl GateRun {
    /// Those that have succeeded in this boot, and have not been due again since.
    pub fn succeeded_hooks(&self) -> impl Iterator<Item = &HookReport> {
        let all = self
            .report
            .hooks
            .iter()
            .chain(&self.report.earlier_succeeded_hooks);
        all.filter(|hook| hook.when == When::BeforeKubelet && hook.has_succeeded())
    }

    /// Those that were due in this boot, and failed, were skipped or were cut off.
    pub fn failed_hooks(&self) -> impl Iterator<Item = &HookName> {
        let all = self
            .report
            .due_hooks
            .iter()
            .chain(&self.report.earlier_failed_hooks);
        all.filter(|name| !self.succeeded_hooks().any(|hook| hook.name == **name))
    }

    /// Whether the gate is running that hook, or has yet to come to it.
    pub(super) fn will_run(&self, name: &HookName) -> bool {
        self.is_running
            && self.report.due_hooks.contains(name)
            && self.report.hooks.iter().all(|hook| hook.name != *name)
    }

    pub(super) fn has_tuned(&self) -> bool {
        self.report.result == GateResult::Passed
            || self.report.apply.as_ref().is_some_and(Applied::succeeded)
    }
}

impl Active {
    /// The required `beforeKubelet` hooks that are not known to have succeeded in this boot, as they are now.
    pub fn hooks_without_success<'a>(
        &'a self,
        gate: Option<&'a GateRun>,
    ) -> impl Iterator<Item = &'a HookName> {
        self.required_hooks.iter().filter(move |name| {
            let mut succeeded = gate.into_iter().flat_map(GateRun::succeeded_hooks);
            !succeeded.any(|hook| hook.name == **name && self.has_the_text_of(hook))
        })
    }

    fn has_the_text_of(&self, ran: &HookReport) -> bool {
        match (self.hook_fingerprints.get(&ran.name), &ran.fingerprint) {
            (Some(wanted), Some(ran)) => wanted == ran,
            _ => true,
        }
    }
}

pub fn hook_has_not_succeeded(name: &HookName, severity: Severity) -> Finding {
    Finding::new(
        severity,
        format!("hook {name} has not succeeded in this boot"),
        "if it failed, see `journalctl -u prejoin` and fix it. Then run `prejoin gate`, on a serving node with \
         --allow-disruption; or apply a config without the hook",
    )
}
