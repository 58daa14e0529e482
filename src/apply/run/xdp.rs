//! The part of a run that loads and attaches programs, and proves XDP.

use prejoin_core::finding::{Explain, Finding, Severity};
use prejoin_core::model::{CheckResult, Conditions, Evidence, Key, Kind, Step, Value, XdpMode, XdpReport};
use prejoin_core::plan::{LinkPlan, WantedProgram, XdpPlan};
use tracing::debug;

use super::{Abort, Run};
use crate::apply::OnError;
use crate::apply::checks::check_findings;
use crate::apply::observe::{read_for_xdp, with_program_name};
use crate::apply::originals::Originals;
use crate::apply::probe::{Proofs, probe};
use crate::bpf::ProbeTask;

impl Run<'_> {
    /// Before the first write, so that what the kernel will not load changes nothing.
    pub fn load_programs(&mut self) -> Result<(), Abort> {
        let (host, plan) = (self.host, self.plan);
        for (link, mode) in plan
            .probes()
            .filter(|(link, _)| link.is_required() && self.terms.on_error == OnError::Undo)
            .collect::<Vec<_>>()
        {
            host.load_probe(&task(link, mode)).map_err(|error| self.abort(&error))?;
        }
        for WantedProgram { rule, program, severity } in &plan.programs {
            let label = Value::Text(program.label());
            let replaced = plan.changes().find_map(|change| match (&change.setting, &change.from) {
                (Key::Program, Value::Text(old)) if change.to == label => Some(old.as_str()),
                _ => None,
            });
            let Err(error) = host.pin_object(program, replaced) else { continue };
            let wanting =
                plan.links.iter().filter(|link| link.target(&Key::Program).is_some_and(|to| to.value == label));
            self.given_up.extend(wanting.map(|link| (link.link().id, Kind::Program)));
            if let Some(active) = &mut self.terms.active {
                active.objects.insert(*rule, Err(Finding { output: Vec::new(), ..error.error() }));
            }
            self.fail(error.finding(*severity))?;
        }
        Ok(())
    }

    pub fn attach_and_prove(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let step = plan.steps.iter().find(|step| step.kind == Kind::Program).filter(|_| !self.has_no_program(plan));
        let attached = step.map_or(Ok(()), |step| self.attach(plan, step));
        let Some((mode, xdp)) = &plan.xdp else { return attached };
        debug!("{}: whether to probe: {mode} XDP is {xdp}", plan.link().name);
        let unproved = XdpReport::unproved(&plan.link().name, *mode);
        let is_refused = self.refused.iter().any(|(conditions, _)| conditions.link == plan.link().id);
        let proved = attached.and_then(|()| match xdp {
            XdpPlan::Impossible => Ok(None),
            _ if is_refused => Ok(None),
            _ => self.probe_unless_proved(plan, *mode, *xdp == XdpPlan::Probe),
        });
        let report = proved.as_ref().ok().cloned().flatten().unwrap_or(unproved);
        let mut findings = check_findings(plan.link(), &report, |_, result| {
            Some(if result == CheckResult::NotTried { Severity::Warning } else { plan.severity() })
        });
        findings.extend(plan.failed_check().filter(|_| report.observations.is_empty()));
        self.report.xdp.push(report);
        // Each check that failed is reported, although the first may end the run.
        findings.into_iter().fold(proved.map(drop), |so_far, finding| self.fail(finding).and(so_far))
    }

    fn has_no_program(&self, plan: &LinkPlan) -> bool {
        plan.target(&Key::Program).is_none() || self.given_up.contains(&(plan.link().id, Kind::Program))
    }

    /// Where the operator's program is refused, a probe would only restart the queues to be refused too.
    fn attach(&mut self, plan: &LinkPlan, step: &Step) -> Result<(), Abort> {
        let earlier_failures = self.report.failures.len();
        let performed = self.perform(plan, step);
        if let Some(((_, finding), (mode, _))) = self.report.failures.get(earlier_failures).zip(plan.xdp.as_ref())
            && let Ok(now) = read_for_xdp(self.host, plan.link().id.index)
            && self.terms.on_error == OnError::KeepWhatWorks
        {
            self.refused.push((Conditions::of(&now, *mode), finding.clone()));
        }
        performed
    }

    /// Goes by the link as it is now, which a failed step or another program may have made other than planned.
    fn probe_unless_proved(
        &mut self,
        plan: &LinkPlan,
        mode: XdpMode,
        is_planned: bool,
    ) -> Result<Option<XdpReport>, Abort> {
        let Some(observed) = self.found(plan, read_for_xdp(self.host, plan.link().id.index))? else { return Ok(None) };
        let (link, conditions) = (&observed.link, Conditions::of(&observed, mode));
        let (mut proofs, runs_ours) = (Proofs::load(self.host.store()), !self.has_no_program(plan));
        let earlier = proofs.proofs.iter().find(|earlier| earlier.conditions == conditions);
        let results = earlier.map(|earlier| earlier.checks.clone()).unwrap_or_default();
        let mut known = XdpReport::unproved(&link.name, mode).proved_earlier();
        if runs_ours {
            let attached = plan.changes().any(|change| change.setting == Key::Program);
            let program = with_program_name(self.host, link.clone()).program;
            known = XdpReport { proof: Some(Evidence::Program), attached, program, ..known };
        }
        if (runs_ours || earlier.is_some() && link.program.is_none()) && !plan.has_checks_due(&results) {
            return Ok(Some(if plan.checks().is_empty() { known } else { known.with_results(&results) }));
        }
        let is_in_use = !runs_ours && link.native_program().is_some();
        let probed = if is_planned || is_in_use || self.terms.may_disturb {
            let found = if is_in_use { Originals::default() } else { self.at_risk(link) };
            self.before_writing(&found)?;
            probe(self.host, link, &ProbeTask { may_swap: runs_ours, ..task(plan, mode) }).map(|(report, _)| report)
        } else {
            let message =
                format!("{} has changed since the plan, and a probe would disturb this serving node", link.name);
            Err(Finding::error(message, "run prejoin again with --allow-disruption").into())
        };
        match probed {
            Ok(report) if !report.attached => {
                Ok(Some(if plan.has_checks_due(&results) { report } else { report.checked([].into()) }))
            }
            Ok(report) => {
                proofs.add(conditions, &report.checks);
                self.report.findings.extend(self.host.store().save(&proofs).err().map(|error| error.warning()));
                Ok(Some(if runs_ours { known.checked(report.observations) } else { report }))
            }
            Err(finding) => {
                self.refused.push((conditions, *finding.clone()));
                self.fail(finding.graded(plan.severity())).map(|()| None)
            }
        }
    }
}

fn task(plan: &LinkPlan, mode: XdpMode) -> ProbeTask {
    ProbeTask { checks: plan.checks(), ..ProbeTask::plain(mode) }
}
