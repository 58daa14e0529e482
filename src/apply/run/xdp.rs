//! The part of a run that loads and attaches programs, and proves XDP.

use std::time::Duration;

use prejoin_core::deadline::back_off;
use prejoin_core::finding::{Finding, Result, Severity, any_error};
use prejoin_core::model::{
    Check, Conditions, Evidence, Key, Kind, Link, Observation, Value, XdpMode, XdpReport,
};
use prejoin_core::plan::{Detach, LinkPlan, WantedProgram, XdpPlan};

use super::progress::{Abort, Run};
use crate::apply::checks::{check_findings, each_check};
use crate::apply::observe::read_for_xdp;
use crate::apply::probe::probe_link;
use crate::apply::write::write_step;
use crate::bpf::ProbeTask;
use crate::state::{Originals, Proofs};

/// Between two tries of the checks. Each restarts ENA's queues, so they grow rarer.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

impl Run<'_> {
    /// Before the first write, so that what the kernel will not load changes nothing.
    pub fn load_programs(&mut self) -> Result<(), Abort> {
        let plan = self.plan;
        for (link, mode) in plan.probes() {
            if link.is_required() && self.mode.is_all_or_nothing() {
                self.must(self.host.load_probe(&task(link, mode)))?;
            }
        }
        // What is pinned is not known, and no link has a step for a program.
        if self.records.programs.is_err() {
            return Ok(());
        }
        for wanted in &plan.programs {
            let WantedProgram {
                rule,
                program,
                severity,
            } = wanted;
            let label = Value::Text(program.label());
            let Err(finding) =
                self.host
                    .pin_object(wanted, &plan.replaced_by(program), self.deadline)
            else {
                continue;
            };
            self.report.failures.push((Key::Program, finding.clone()));
            for link in plan.links.iter().filter(|link| {
                link.target(&Key::Program)
                    .is_some_and(|to| to.value == label)
            }) {
                self.given_up.push((link.link().id, Kind::Program));
            }
            self.not_loaded.insert(
                *rule,
                Err(Finding {
                    output: Vec::new(),
                    ..finding.clone()
                }),
            );
            self.fail(finding.graded(*severity))?;
        }
        Ok(())
    }

    pub fn detach(
        &mut self,
        Detach {
            observed,
            step,
            target,
        }: &Detach,
    ) -> Result<(), Abort> {
        let link = &observed.link;
        let mut found = Originals::of(link, 0, observed.values(Kind::Program));
        found.add(self.at_risk(link));
        self.before_writing(&found)?;
        match write_step(self.host, link, step, std::slice::from_ref(target)) {
            Ok(()) => self.report.changes.extend_from_slice(&step.changes),
            Err(failure) => self.fail(failure.finding)?,
        }
        Ok(())
    }

    pub fn attach_and_prove(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let Some((mode, xdp)) = &plan.xdp else {
            return self.attach(plan);
        };
        let link = plan.link();
        tracing::debug!("{}: whether to probe: {mode} XDP is {xdp}", link.name);
        // The link is in the report even if the run ends here.
        self.report.xdp.push(XdpReport::unproved(&link.name, *mode));
        self.attach(plan)?;
        let is_refused = self
            .refused
            .iter()
            .any(|(conditions, _)| conditions.link == link.id);
        let mut findings = Vec::from_iter(plan.failed_check());
        if *xdp != XdpPlan::Impossible
            && !is_refused
            && let Some(report) = self.prove_with_retries(plan, *mode, *xdp == XdpPlan::Probe)?
        {
            let is_excused = plan.may_be_the_cnis && has_no_one_to_ask(&report);
            if is_excused {
                self.unchecked.push(link.id);
            }
            if !report.observations.is_empty() {
                let severity = if is_excused {
                    Severity::Warning
                } else {
                    plan.severity()
                };
                findings = check_findings(link, &report, |_, _| Some(severity));
            }
            self.report.xdp.pop();
            self.report.xdp.push(report);
        }
        // Each check that failed is reported, although the first may end the run.
        let ends_the_run = any_error(&findings) && self.mode.is_all_or_nothing();
        self.report.findings.extend(findings);
        if ends_the_run { Err(Abort) } else { Ok(()) }
    }

    /// The label of the rule's program, unless that has failed.
    fn own_program(&self, plan: &LinkPlan) -> Option<String> {
        match &plan.target(&Key::Program)?.value {
            Value::Text(label) if !self.has_given_up(plan, Kind::Program) => Some(label.clone()),
            _ => None,
        }
    }

    fn attach(&mut self, plan: &LinkPlan) -> Result<(), Abort> {
        let step = plan.steps.iter().find(|step| step.kind == Kind::Program);
        let Some(step) = step.filter(|_| !self.has_given_up(plan, Kind::Program)) else {
            return Ok(());
        };
        let earlier_failures = self.report.failures.len();
        self.perform(plan, step)?;
        // Where the operator's program is refused, a probe would only restart the queues to be refused too.
        if let Some((_, finding)) = self.report.failures.get(earlier_failures)
            && let Some((mode, _)) = plan.xdp
            && !self.mode.is_all_or_nothing()
            && let Ok(now) = read_for_xdp(self.host, plan.link().id.index)
        {
            self.refused
                .push((Conditions::of(&now, mode), finding.clone()));
        }
        Ok(())
    }

    /// Tries again where a required check found no one to ask, or got no answer.
    fn prove_with_retries(
        &mut self,
        plan: &LinkPlan,
        mode: XdpMode,
        is_planned: bool,
    ) -> Result<Option<XdpReport>, Abort> {
        let mut retries = 0;
        loop {
            let Some(report) = self.prove(plan, mode, is_planned)? else {
                return Ok(None);
            };
            let is_open = plan.first_untried(&report.checks).is_some()
                && report.proof != Some(Evidence::OtherProgram)
                && !report.checks.values().any(|result| result.is_failure());
            let must_be_checked =
                plan.is_required() && !(plan.may_be_the_cnis && has_no_one_to_ask(&report));
            let pause = back_off(FIRST_PAUSE, retries, LONGEST_PAUSE);
            if !must_be_checked || !is_open || self.last_retry.sleep(pause).is_err() {
                return Ok(Some(report));
            }
            tracing::info!("trying the checks on {} again", report.link);
            retries += 1;
        }
    }

    /// Goes by the link as it is now, which a failed step or another program may have made other than planned.
    fn prove(
        &mut self,
        plan: &LinkPlan,
        mode: XdpMode,
        is_planned: bool,
    ) -> Result<Option<XdpReport>, Abort> {
        let Some(observed) = self.found(plan, read_for_xdp(self.host, plan.link().id.index))?
        else {
            return Ok(None);
        };
        let link = &observed.link;
        let conditions = Conditions::of(&observed, mode);
        let earlier = self
            .records
            .known_proofs()
            .iter()
            .find(|earlier| earlier.conditions == conditions);
        let results = earlier
            .map(|earlier| earlier.checks.clone())
            .unwrap_or_default();
        let has_checks_due = plan.has_checks_due(&results);
        let runs_ours = self.own_program(plan).is_some();

        let mut known = XdpReport::unproved(&link.name, mode).proved_earlier();
        if runs_ours {
            known.proof = Some(Evidence::Program);
            known.attached = plan.changes().any(|change| change.setting == Key::Program);
            known.program = self.host.with_program_name(link.clone()).program;
        }
        let is_proved = runs_ours || earlier.is_some() && link.program.is_none();
        if is_proved && !has_checks_due {
            return Ok(Some(if plan.checks().is_empty() {
                known
            } else if plan.first_untried(&results).is_some() {
                known.checked(each_check(&plan.checks(), |_| Observation::NoOneToAsk))
            } else {
                known.with_results(&results)
            }));
        }

        let report = match self.probe(plan, link, mode, is_planned)? {
            Ok(report) => report,
            Err(finding) => {
                self.refused.push((conditions, finding.clone()));
                self.fail(finding.graded(plan.severity()))?;
                return Ok(None);
            }
        };
        if !report.attached {
            let has_results = !has_checks_due && plan.first_untried(&results).is_none();
            return Ok(Some(if has_results && !plan.checks().is_empty() {
                report.checked([].into()).with_results(&results)
            } else {
                report
            }));
        }
        self.warn_of(
            self.host
                .state()
                .update(|proofs: &mut Proofs| proofs.add(conditions, &report.checks)),
        );
        Ok(Some(if runs_ours {
            known.checked(report.observations)
        } else {
            report
        }))
    }

    fn probe(
        &mut self,
        plan: &LinkPlan,
        link: &Link,
        mode: XdpMode,
        is_planned: bool,
    ) -> Result<Result<XdpReport>, Abort> {
        let in_place_of = self.own_program(plan);
        let runs_anothers = in_place_of.is_none() && link.native_program().is_some();
        if !is_planned && !runs_anothers && !self.may_disturb {
            let message = format!(
                "{} has changed since the plan, and a probe would disturb this serving node",
                link.name
            );
            return Ok(Err(Finding::error(
                message,
                "run prejoin again with --allow-disruption",
            )));
        }
        let found = if runs_anothers {
            Originals::default()
        } else {
            self.at_risk(link)
        };
        self.before_writing(&found)?;
        let probed = probe_link(
            self.host,
            link,
            &ProbeTask {
                in_place_of,
                ..task(plan, mode)
            },
        );
        Ok(probed.map(|(report, _)| report))
    }
}

fn has_no_one_to_ask(report: &XdpReport) -> bool {
    matches!(
        report.observations.get(&Check::Pass),
        Some(Observation::NoOneToAsk | Observation::Occupied(_))
    )
}

fn task(plan: &LinkPlan, mode: XdpMode) -> ProbeTask {
    ProbeTask {
        checks: plan.checks(),
        ..ProbeTask::plain(mode)
    }
}
