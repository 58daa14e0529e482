//! Each link's part of the report.

use prejoin_core::driver::ena::Counter;
use prejoin_core::finding::{Explain, Finding};
use prejoin_core::model::{
    CheckResults, Link, LinkStatus, PodNetwork, Proof, Reading, SettingStatus, Target, XdpStatus,
};
use prejoin_core::plan::{LinkPlan, NodeFacts, Plan};

use super::drift::{Drift, Objection, Past, Situation};
use crate::bpf::with_program_name;
use crate::kernel::Kernel;
use crate::state::{RepairHistory, Repairable};
use crate::system::since_boot;

pub struct LinkReader<'a> {
    pub kernel: &'a Kernel,
    pub facts: NodeFacts<'a>,
    pub history: &'a RepairHistory,
    pub proofs: &'a [Proof],
    pub situation: Situation,
    pub network: &'a PodNetwork,
}

impl LinkReader<'_> {
    /// Those of the plan, and then the other hardware links.
    pub fn read_all(
        &self,
        links: &[Link],
        plan: &Plan,
        findings: &mut Vec<Finding>,
    ) -> Vec<LinkStatus> {
        let mut all = Vec::new();
        for link in &plan.links {
            all.push(self.managed(link, findings));
        }
        for link in links
            .iter()
            .filter(|link| link.hardware && plan.link(link.id).is_none())
        {
            all.push(self.unmanaged(&with_program_name(link.clone())));
        }
        all
    }

    fn unmanaged(&self, link: &Link) -> LinkStatus {
        let NodeFacts {
            active, hook_runs, ..
        } = self.facts;
        let hooks = active
            .into_iter()
            .flat_map(|active| hook_runs.outcomes(active, link));
        let mut counters = self.kernel.counters(link);
        counters.retain(|name, _| Counter::named(name).is_some());
        LinkStatus {
            id: link.id,
            name: link.name.clone(),
            driver: link.driver.clone(),
            up: link.is_up(),
            managed: false,
            in_sync: true,
            settings: Vec::new(),
            xdp: XdpStatus {
                wanted: None,
                program: link.program.clone(),
                last_proof: self
                    .proofs
                    .iter()
                    .rfind(|proof| proof.conditions.link == link.id)
                    .cloned(),
                proved: link.native_program().is_some(),
                refused: false,
                checks: CheckResults::new(),
            },
            counters,
            hooks: hooks
                .map(|(hook, has_succeeded)| (hook.name.clone(), has_succeeded))
                .collect(),
        }
    }

    fn managed(&self, plan: &LinkPlan, findings: &mut Vec<Finding>) -> LinkStatus {
        let refusal = self.facts.refusal(plan);
        let failed_check = self.facts.unmet_check(plan);
        let mut status = self.unmanaged(plan.link());
        status.managed = true;
        status.xdp.wanted = plan.xdp.as_ref().map(|(mode, _)| *mode);
        status.xdp.proved |= plan.is_proved;
        status.xdp.refused = refusal.is_some() || plan.is_xdp_impossible();
        status.xdp.checks = plan.check_results.clone();
        status.in_sync = !status.xdp.refused
            && failed_check.is_none()
            && plan.steps.is_empty()
            && !plan.is_refused();
        findings.extend(refusal.into_iter().chain(failed_check));
        for target in plan.targets.values().flatten() {
            status.settings.push(self.setting(plan, target, findings));
        }
        status
    }

    fn setting(
        &self,
        plan: &LinkPlan,
        target: &Target,
        findings: &mut Vec<Finding>,
    ) -> SettingStatus {
        let key = &target.setting;
        let attempts = self
            .history
            .of_link(plan.link().id)
            .and_then(|link| link.settings.get(&Repairable::from(key)));
        let change = plan.changes().find(|change| change.setting == *key);
        let mut contested = false;
        if let Some(change) = change {
            let is_backing_off =
                attempts.is_some_and(|attempts| attempts.is_backing_off(since_boot()));
            let past = if is_backing_off {
                Past::Contested
            } else {
                Past::Tuned
            };
            let situation = self.situation.among(self.network, plan.link());
            let drift = Drift {
                change,
                objection: situation.objection_to(change, past),
                cni: situation.cni,
            };
            let failure = attempts.and_then(|attempts| attempts.failure.clone());
            contested = failure.is_none() && drift.objection == Some(Objection::Contested);
            findings.push(failure.unwrap_or_else(|| drift.warning()));
        }
        let reading = plan.observed.reading(key);
        SettingStatus {
            setting: key.clone(),
            wanted: target.value.clone(),
            actual: reading.map(|reading| reading.value.clone()),
            effective: reading.and_then(Reading::effective).cloned(),
            in_sync: change.is_none(),
            contested,
            repairs: attempts.map_or(0, |attempts| attempts.repairs),
        }
    }
}
