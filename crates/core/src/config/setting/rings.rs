//! `rings`: how many descriptors each queue has, as for `ethtool -G`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting, SettingIssue};
use crate::config::{Amount, given};
use crate::driver;
use crate::model::{Direction, Key, Target};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rings {
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    rx: Option<Amount>,
    #[serde(default, deserialize_with = "given", skip_serializing_if = "Option::is_none")]
    tx: Option<Amount>,
}

impl Setting for Rings {
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let sizes = given.into_iter().flat_map(|rings| [(Direction::Rx, rings.rx), (Direction::Tx, rings.tx)]);
        sizes.filter_map(|(direction, amount)| Some(size(Key::Rings(direction), amount?, context))).collect()
    }
}

fn size(key: Key, amount: Amount, context: &Context<'_>) -> Result<Target, SettingIssue> {
    let Some(smallest) = driver::of(&context.link.driver).smallest_ring else {
        return context.amount(key, amount, None);
    };
    let largest = context.reading(&key)?.max();
    if let Amount::Exactly(wanted) = amount
        && wanted > largest
    {
        return Err(context.out_of_range(&key, wanted, smallest, largest));
    }
    let target = context.amount(key, amount, None)?;
    let Some(wanted) = target.value.number().filter(|size| *size < smallest || !size.is_power_of_two()) else {
        return Ok(target);
    };
    let (link, below) = (&context.link.name, smallest.max(1 << wanted.ilog2()));
    let message =
        format!("{} cannot be {wanted} on {link}: ENA takes only powers of two from {smallest} up", target.setting);
    Err(SettingIssue::refusal(message, format!("use {below} or {}", 2 * below)))
}
