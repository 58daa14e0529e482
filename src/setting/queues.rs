//! `queues`: ethtool's channels. ENA and virtio have only `combined`; veth has only `rx` and `tx`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Readings, Refusal, Resolved, Setting, Values};
use crate::config::{Amount, given};
use crate::kernel::ethtool::{Field, Table};
use crate::kernel::{Kernel, KernelError};
use crate::link::{AdminState, Link};

pub const COMBINED: &str = "queues.combined";
pub const RX: &str = "queues.rx";
pub const TX: &str = "queues.tx";

/// `ETHTOOL_MSG_CHANNELS_*` and `ETHTOOL_A_CHANNELS_*`.
const CHANNELS: Table = Table {
    what: "queues",
    get: 17,
    set: 18,
    fields: &[Field::bounded(RX, 6, 2), Field::bounded(TX, 7, 3), Field::bounded(COMBINED, 9, 5)],
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Queues {
    /// Queues that both receive and transmit.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    combined: Option<Amount>,
    /// Queues that only receive.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    rx: Option<Amount>,
    /// Queues that only transmit.
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    tx: Option<Amount>,
}

impl Setting for Queues {
    const RESTARTS_QUEUES: bool = true;
    const LIMITS_XDP: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Self { combined, rx, tx } = given.cloned().unwrap_or_default();
        let cap = context.xdp.and_then(|limits| limits.combined_queues(context.readings.get(COMBINED)?.max()));
        let combined = match (combined, cap) {
            (_, Some(cap)) if cap.limit == 0 => Some(Err(Refusal::SingleQueue { link: context.link.name.clone() })),
            (Some(amount), _) => Some(context.amount(COMBINED, amount, cap)),
            (None, _) => cap.and_then(|cap| context.at_most(COMBINED, cap)).map(Ok),
        };
        let one_way = [(RX, rx), (TX, tx)].map(|(setting, amount)| Some(context.amount(setting, amount?, None)));
        combined.into_iter().chain(one_way.into_iter().flatten()).collect()
    }

    /// A channel change frees the RSS table, and only the next `ena_up` makes another. Anyone who
    /// reads RSS in between oopses the kernel, as does a second change once a table has been set.
    fn hazard(link: &Link) -> Option<Refusal> {
        (link.is_ena() && link.state == AdminState::Down).then(|| Refusal::DownEna { link: link.name.clone() })
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        kernel.read_table(link, &CHANNELS)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        kernel.write_table(link, &CHANNELS, values)
    }
}
