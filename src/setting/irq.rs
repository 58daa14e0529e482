//! `irq`: the CPU that takes each queue's interrupts, through `/proc/irq`.
//!
//! What is compared is the affinity that is set. The effective one follows it, but on x86 without interrupt
//! remapping only at the queue's next interrupt, which an idle queue may not see for hours.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::placement::{Placement, in_turn};
use super::queues::{self, COMBINED};
use super::{Allowed, Context, Interrupt, Kind, Reading, Readings, Remark, Resolved, Setting, Value, Values, Weight};
use crate::finding::Explain;
use crate::kernel::{Kernel, KernelError, interrupts};
use crate::link::Link;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Irq(Placement);

#[derive(Debug, thiserror::Error)]
enum IrqRemark {
    #[error("irq waits for {link} to come up: ENA has no queue interrupts until then")]
    LinkIsDown { link: String },
    #[error("irqbalance is running, and will move the interrupts of {link} again")]
    Balanced { link: String, numbers: Vec<u32> },
}

impl Setting for Irq {
    const FOLLOWS_QUEUES: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Some(Self(placement)) = given else { return Vec::new() };
        let link = context.link.name.clone();
        if context.link.is_ena() && !context.link.is_up() {
            return vec![Err(IrqRemark::LinkIsDown { link }.into())];
        }
        // virtio_net keeps the interrupts of queues that are not in use, and XDP transmits on those.
        let planned_queues = queues::planned(context, queues::RX).filter(|_| context.link.is_ena());
        let mut resolved = placement.resolve("irq", context, planned_queues, in_turn);

        let interrupt = context.readings.values().find_map(|reading| reading.interrupt.as_ref());
        let numbers = interrupt.map(|interrupt| interrupt.balanced.to_vec()).unwrap_or_default();
        resolved.extend((!numbers.is_empty()).then(|| Err(IrqRemark::Balanced { link, numbers }.into())));
        resolved
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        let in_use = queue_interrupts(kernel, link)?;
        if in_use.is_empty() {
            return Ok(Readings::new());
        }
        let (topology, balanced) = (Rc::new(kernel.topology(link)?), Rc::from(kernel.balanced_interrupts(link)?));
        let reading = |(setting, number)| {
            let (affinity, effective) = interrupts::affinity(number)?;
            let interrupt = Some(Interrupt { number, effective, balanced: Rc::clone(&balanced) });
            Ok((
                setting,
                Reading { value: Value::Cpus(affinity), allowed: Allowed::Among(Rc::clone(&topology)), interrupt },
            ))
        };
        in_use.into_iter().map(reading).collect()
    }

    fn values(kernel: &Kernel, link: &Link) -> Result<Values, KernelError> {
        let value = |(setting, number)| Ok((setting, Value::Cpus(interrupts::affinity(number)?.0)));
        queue_interrupts(kernel, link)?.into_iter().map(value).collect()
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        queue_interrupts(kernel, link)?.into_iter().try_for_each(|(setting, number)| {
            values.get(&setting).and_then(Value::cpus).map_or(Ok(()), |cpus| interrupts::set_affinity(number, cpus))
        })
    }
}

fn queue_interrupts(kernel: &Kernel, link: &Link) -> Result<Vec<(String, u32)>, KernelError> {
    if !link.hardware {
        return Ok(Vec::new());
    }
    let queues = Kind::Queues.read(kernel, link)?.get(COMBINED).and_then(|reading| reading.value.number());
    let named = |(number, action): (u32, String)| Some((setting_for(&link.driver.name, &action, queues?)?, number));
    Ok(kernel.interrupts(link)?.into_iter().filter_map(named).collect())
}

/// Goes by the end of the handler's name, since its start is the link's name at the time that it came up.
fn setting_for(driver: &str, action: &str, queues: u32) -> Option<String> {
    let number_after = |marker| action.rsplit_once(marker)?.1.parse::<u32>().ok();
    match driver {
        // With XDP attached, ring `queues + n` transmits for queue `n`, and belongs on its CPU.
        "ena" => number_after("-Tx-Rx-").map(|ring| match ring.checked_sub(queues) {
            None => format!("irq.{ring}"),
            Some(queue) => format!("irq.{queue}.xdp"),
        }),
        "virtio_net" => {
            let rx = number_after("-input.").map(|queue| format!("irq.{queue}.rx"));
            rx.or_else(|| number_after("-output.").map(|queue| format!("irq.{queue}.tx")))
        }
        _ => None,
    }
}

impl Remark for IrqRemark {
    fn weight(&self) -> Weight {
        match self {
            Self::LinkIsDown { .. } => Weight::Wait,
            Self::Balanced { .. } => Weight::Warning,
        }
    }
}

impl Explain for IrqRemark {
    fn fix(&self) -> String {
        match self {
            Self::LinkIsDown { .. } => "none is needed: the daemon sets it then".to_owned(),
            Self::Balanced { numbers, .. } => {
                let bans: Vec<_> = numbers.iter().map(|number| format!("--banirq={number}")).collect();
                format!(
                    "add `{}` to IRQBALANCE_ARGS in /etc/sysconfig/irqbalance and restart it, and likewise for later cards; or leave `irq` out",
                    bans.join(" ")
                )
            }
        }
    }
}
