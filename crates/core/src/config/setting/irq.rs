//! `irq`: the CPU that takes each queue's interrupts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::placement::{Placement, in_turn};
use super::{Impact, Resolved, Setting, SettingContext, SettingIssue};
use crate::driver;
use crate::model::{Direction, Kind};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Irq(Placement);

impl Setting for Irq {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let link = &context.link.name;
        let frees_idle_irqs = driver::of(&context.link.driver).frees_idle_irqs;
        if frees_idle_irqs && !context.link.is_up() {
            let message =
                format!("irq waits for {link} to come up: ENA has no queue interrupts until then");
            return vec![Err(SettingIssue::waiting(message))];
        }
        let planned_queues = if frees_idle_irqs {
            context.planned_queues(Direction::Rx)
        } else {
            None
        };
        let mut resolved = self.0.resolve(Kind::Irq, context, planned_queues, in_turn);

        let interrupt = context
            .readings
            .values()
            .find_map(|reading| reading.interrupt.as_ref());
        if let Some(interrupt) = interrupt.filter(|interrupt| !interrupt.balanced.is_empty()) {
            let bans: Vec<_> = interrupt
                .balanced
                .iter()
                .map(|number| format!("--banirq={number}"))
                .collect();
            let message =
                format!("irqbalance is running, and will move the interrupts of {link} again");
            let fix = format!(
                "add `{}` to IRQBALANCE_ARGS in /etc/sysconfig/irqbalance and restart it, and likewise for later \
                 interfaces; or leave `irq` out",
                bans.join(" ")
            );
            resolved.push(Err(SettingIssue::new(Impact::Warning, message, fix)));
        }
        resolved
    }
}
