//! `irq`: the CPU that takes each queue's interrupts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::placement::{Placement, in_turn};
use super::{Context, Resolved, Setting, SettingIssue, Weight};
use crate::driver;
use crate::model::Direction;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Irq(Placement);

impl Setting for Irq {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Some(Self(placement)) = given else { return Vec::new() };
        let (link, frees_idle_irqs) = (&context.link.name, driver::of(&context.link.driver).frees_idle_irqs);
        if frees_idle_irqs && !context.link.is_up() {
            let message = format!("irq waits for {link} to come up: ENA has no queue interrupts until then");
            return vec![Err(SettingIssue::new(Weight::Wait, message, "none is needed: the daemon sets it then"))];
        }
        let planned_queues = context.planned_queues(Direction::Rx).filter(|_| frees_idle_irqs);
        let mut resolved = placement.resolve("irq", context, planned_queues, in_turn);

        let interrupt = context.readings.values().find_map(|reading| reading.interrupt.as_ref());
        if let Some(interrupt) = interrupt.filter(|interrupt| !interrupt.balanced.is_empty()) {
            let bans: Vec<_> = interrupt.balanced.iter().map(|number| format!("--banirq={number}")).collect();
            let message = format!("irqbalance is running, and will move the interrupts of {link} again");
            let fix = format!(
                "add `{}` to IRQBALANCE_ARGS in /etc/sysconfig/irqbalance and restart it, and likewise for later \
                 interfaces; or leave `irq` out",
                bans.join(" ")
            );
            resolved.push(Err(SettingIssue::new(Weight::Warning, message, fix)));
        }
        resolved
    }
}
