//! `rings`: how many descriptors each queue has, as for `ethtool -G`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AnyRemark, Context, Readings, Remark, Resolved, Setting, Target, Unfit, Values};
use crate::config::{Amount, given};
use crate::finding::Explain;
use crate::kernel::ethtool::{Field, Table};
use crate::kernel::{Kernel, KernelError};
use crate::link::Link;

const RX: &str = "rings.rx";
const TX: &str = "rings.tx";
const ENA_SMALLEST: u32 = 256;

/// `ETHTOOL_MSG_RINGS_*` and `ETHTOOL_A_RINGS_*`.
const RINGS: Table =
    Table { what: "rings", get: 15, set: 16, fields: &[Field::bounded(RX, 6, 2), Field::bounded(TX, 9, 5)] };

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rings {
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    rx: Option<Amount>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    tx: Option<Amount>,
}

/// `ena_set_ringparam` would take it without a word, and use another.
#[derive(Debug, thiserror::Error)]
#[error("{setting} cannot be {wanted} on {link}: ENA takes only powers of two from {ENA_SMALLEST} up")]
struct WouldRound {
    link: String,
    setting: String,
    wanted: u32,
}

impl Setting for Rings {
    const RESTARTS_QUEUES: bool = true;

    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let sizes = given.into_iter().flat_map(|rings| [(RX, rings.rx), (TX, rings.tx)]);
        sizes.filter_map(|(setting, amount)| Some(size(setting, amount?, context))).collect()
    }

    fn read(kernel: &Kernel, link: &Link) -> Result<Readings, KernelError> {
        kernel.read_table(link, &RINGS)
    }

    fn write(kernel: &Kernel, link: &Link, values: &Values) -> Result<(), KernelError> {
        kernel.write_table(link, &RINGS, values)
    }
}

fn size(setting: &str, amount: Amount, context: &Context<'_>) -> Result<Target, AnyRemark> {
    let target = context.amount(setting, amount, None).map_err(|unfit| match unfit {
        Unfit::OutOfRange { link, setting, wanted, max, .. } if context.link.is_ena() => {
            Unfit::OutOfRange { link, setting, wanted, min: ENA_SMALLEST, max }
        }
        other => other,
    })?;
    match target.value.number() {
        Some(wanted) if context.link.is_ena() && (wanted < ENA_SMALLEST || !wanted.is_power_of_two()) => {
            Err(WouldRound { link: context.link.name.clone(), setting: target.setting, wanted }.into())
        }
        _ => Ok(target),
    }
}

impl Remark for WouldRound {}

impl Explain for WouldRound {
    fn fix(&self) -> String {
        let below = ENA_SMALLEST.max(1 << self.wanted.ilog2());
        format!("use {below} or {}", 2 * below)
    }
}
