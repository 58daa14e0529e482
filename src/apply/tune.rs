//! Puts a config in force, for `apply` and for the gate.

use prejoin_core::deadline::Deadline;
use prejoin_core::finding::{Finding, Result, Severity, warning_of};
use prejoin_core::model::{Applied, Origin};
use prejoin_core::plan::{Active, Disruption, LinkHook, Plan, hook_has_not_succeeded};
use prejoin_core::source::Loaded;

use super::consent::{Consent, NotBegun};
use super::machine::Machine;
use super::pass::{Mode, Pass};
use super::primary::Primary;
use super::program::{Purpose, run_loaders};
use super::updates::{forget_undone, keep_copies, note_undone};
use super::wanted::Wanted;
use crate::kernel::check_privilege;
use crate::pods::{start_or_stop_plugin, under_config};
use crate::state::{State, WithoutFrags};

/// All or nothing. With `save`, a config that has worked is kept for later boots.
pub fn apply_by_hand(
    machine: &Machine,
    loaded: &Loaded,
    consent: &Consent,
    save: bool,
) -> Result<Applied, NotBegun> {
    let deadline = Deadline::after(loaded.config.timeout());
    let mut wanted = Wanted::new(
        machine,
        loaded,
        &Primary::default(),
        Purpose::Apply,
        deadline,
    );
    let mut applied = tune(machine, &mut wanted, Mode::Manual, consent, deadline)?;
    if save && applied.succeeded() {
        applied
            .findings
            .extend(loaded.save().err().map(Finding::from));
    }
    if applied.succeeded() {
        applied.findings.extend(warning_of(forget_undone()));
        applied
            .findings
            .extend(warning_of(keep_copies(&machine.state)));
    }
    if applied.succeeded()
        && let Ok(gate) = machine.state.last_gate()
    {
        for name in wanted.to_active().hooks_without_success(gate.as_ref()) {
            applied
                .findings
                .push(hook_has_not_succeeded(name, Severity::Warning));
        }
    }
    applied.findings.extend_from_slice(&loaded.warnings);
    Ok(applied)
}

pub fn tune(
    machine: &Machine,
    wanted: &mut Wanted,
    mode: Mode,
    consent: &Consent,
    deadline: Deadline,
) -> Result<Applied, NotBegun> {
    check_privilege()?;
    let state = &machine.state;
    let lock = state.lock(deadline)?;
    // The operator's loader runs only if the rest can go ahead.
    if wanted
        .objects
        .values()
        .flatten()
        .any(|program| program.origin == Origin::AwaitsSetup)
    {
        let records = state.link_records();
        let pass = Pass::plan(machine, mode, wanted, &records, &machine.kernel.links()?)?;
        check_consent(machine, &pass, consent)?;
        if !pass.will_be_refused() {
            run_loaders(state, &lock, &mut wanted.objects, deadline);
        }
    }
    let mut applied = again_if_frags_are_refused(state, || {
        let records = state.link_records();
        let pass = Pass::plan(machine, mode, wanted, &records, &machine.kernel.links()?)?;
        check_consent(machine, &pass, consent)?;
        Ok(pass.apply(&lock, consent.may_disturb(state), deadline))
    })?;
    if applied.succeeded() || !mode.is_all_or_nothing() {
        start_or_stop_plugin(&machine.kernel, state);
    } else {
        applied
            .findings
            .extend(warning_of(note_undone(state, &wanted.objects, &applied)));
    }
    Ok(applied)
}

fn check_consent(machine: &Machine, pass: &Pass<'_>, consent: &Consent) -> Result<(), NotBegun> {
    if consent.may_disturb(&machine.state) || pass.will_be_refused() {
        return Ok(());
    }
    consent.check(
        &machine.state,
        &disruptions_of(machine, pass.wanted, &pass.plan)?,
    )
}

/// With what the refusal has shown, the planner gives such a driver the MTU of one buffer.
pub fn again_if_frags_are_refused(
    state: &State,
    pass: impl Fn() -> Result<Applied, NotBegun>,
) -> Result<Applied, NotBegun> {
    let known = state.read::<WithoutFrags>();
    let first = pass()?;
    if state.read() == known {
        Ok(first)
    } else {
        Ok(first.followed_by(pass()?))
    }
}

/// The plan's own, and the hooks that the daemon would run on the present links once the config is in force.
pub fn disruptions_of(machine: &Machine, wanted: &Wanted, plan: &Plan) -> Result<Vec<Disruption>> {
    let pods = under_config(
        &machine.kernel,
        &machine.state,
        &wanted.config,
        wanted.known_primary(),
    )?;
    let mut all = plan.disruptions(&pods);
    let mut hooks = LinkHook::all_of(&wanted.config);
    // If it cannot be told which hooks are in force, each counts as new.
    if let Ok(Some(active)) = machine.state.find::<Active>() {
        hooks.retain(|hook| !active.link_hooks.contains(hook));
    }
    all.extend(
        hooks
            .into_iter()
            .map(|hook| Disruption::LinkHook(hook.name)),
    );
    Ok(all)
}
