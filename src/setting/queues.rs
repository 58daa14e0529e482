//! `queues`: ethtool's channels. ENA and virtio have only `combined`; veth has only `rx` and `tx`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AnyRemark, Context, Kind, Readings, Remark, Resolved, Setting, Values, Weight};
use crate::config::{Amount, given};
use crate::finding::Explain;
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

#[derive(Debug, thiserror::Error)]
pub enum EnaRule {
    #[error(
        "{link} cannot run XDP in driver mode: it has one queue, and before release 2.17 its driver needs a second for XDP"
    )]
    SingleQueue { link: String },
    #[error("{link} is down after having been up, and changing its queues in that state can crash the ena driver")]
    Down { link: String },
}

impl Setting for Queues {
    const RESTARTS_QUEUES: bool = true;
    const LIMITS_XDP: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let Self { combined, rx, tx } = given.cloned().unwrap_or_default();
        let cap = context.xdp.and_then(|limits| limits.combined_queues(context.readings.get(COMBINED)?.max()));
        let combined = match (combined, cap) {
            (_, Some(cap)) if cap.limit == 0 => {
                Some(Err(EnaRule::SingleQueue { link: context.link.name.clone() }.into()))
            }
            (Some(amount), _) => Some(context.amount(COMBINED, amount, cap).map_err(Into::into)),
            (None, _) => cap.and_then(|cap| context.at_most(COMBINED, cap)).map(Ok),
        };
        let one_way = [(RX, rx), (TX, tx)]
            .map(|(setting, amount)| Some(context.amount(setting, amount?, None).map_err(Into::into)));
        combined.into_iter().chain(one_way.into_iter().flatten()).collect()
    }

    /// A channel change frees the RSS table, and only the next `ena_up` makes another. Anyone who
    /// reads RSS in between oopses the kernel, as does a second change once a table has been set.
    fn hazard(link: &Link) -> Option<AnyRemark> {
        (link.is_ena() && link.state == AdminState::Down).then(|| EnaRule::Down { link: link.name.clone() }.into())
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        kernel.read_table(link, &CHANNELS)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        kernel.write_table(link, &CHANNELS, values).map_err(|error| {
            let name = &link.name;
            let fix = match error.kernel_text().unwrap_or_default() {
                text if text.contains("indirection table") => format!(
                    "someone has set an RSS table that uses the queues to be removed, and prejoin never touches RSS. \
                     While the link is up, run `ethtool -X {name} default`, apply again, and then set the table anew"
                ),
                text if text.contains("ntuple") => {
                    format!("delete the filters that use the queues to be removed: see `ethtool -n {name}`")
                }
                _ => return error,
            };
            error.with_fix(fix)
        })
    }
}

/// How many queues the rule gives the link in one direction, [`RX`] or [`TX`], if it says.
pub fn planned(context: &Context<'_>, direction: &str) -> Option<u32> {
    let targets =
        context.earlier.get(&Kind::Queues)?.iter().filter(|target| [COMBINED, direction].contains(&&*target.setting));
    targets.filter_map(|target| target.value.number()).reduce(u32::saturating_add)
}

impl Remark for EnaRule {
    fn weight(&self) -> Weight {
        Weight::RulesOutXdp
    }
}

impl Explain for EnaRule {
    fn fix(&self) -> String {
        match self {
            Self::SingleQueue { .. } => {
                "use an instance type with two or more queues or an AMI with ENA 2.17, or set `required: false`"
                    .to_owned()
            }
            Self::Down { link } => format!("bring it up with `ip link set {link} up`, and run prejoin again"),
        }
    }
}
