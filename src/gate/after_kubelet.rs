//! The hooks that run once kubelet has started.

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, add_new};
use prejoin_core::model::{GateReport, HookReport, OnFailure, When};
use serde::Serialize;

use super::report::save_report;
use crate::apply::{Machine, Primary};
use crate::hooks::{Hooks, NO_OVERALL_LIMIT};
use crate::state::GateConfig;
use crate::system::log;

#[derive(Debug, Default, Serialize)]
pub struct LateHooks {
    pub hooks: Vec<HookReport>,
    pub findings: Vec<Finding>,
}

/// Runs those of the config that this boot's gate read, and adds their results to its report.
pub fn run_late_hooks(machine: &Machine) -> Result<LateHooks> {
    let mut late = LateHooks::default();
    let Some(GateConfig { config }) = machine.state.find()? else {
        return Ok(late);
    };
    let deadline = Deadline::after(NO_OVERALL_LIMIT);
    let hooks = Hooks {
        machine,
        config: &config.0,
        primary: &Primary::default(),
        on_failure: OnFailure::Join,
        deadline,
    };
    hooks.run(When::AfterKubelet, &mut |hook, findings| {
        late.hooks.push(hook);
        add_new(&mut late.findings, findings);
    });
    log::errors_to_console(&late.findings);
    if let Some(mut report) = machine.state.find::<GateReport>()? {
        report.hooks.retain(|hook| hook.when != When::AfterKubelet);
        report.hooks.extend_from_slice(&late.hooks);
        report.findings.extend_from_slice(&late.findings);
        save_report(&machine.state, &report)?;
    }
    Ok(late)
}
