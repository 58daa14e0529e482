//! `rings`: how many descriptors each queue has, as for `ethtool -G`.

use super::{Resolved, Setting, SettingContext, SettingIssue};
use crate::config::{Amount, mapping};
use crate::driver;
use crate::model::{Direction, Key, Target};

mapping! {
    pub struct Rings {
        rx?: Amount,
        tx?: Amount,
    }
}

impl Setting for Rings {
    fn resolve(&self, context: &SettingContext<'_>) -> Resolved {
        let rx = self
            .rx
            .map(|amount| size(Key::Rings(Direction::Rx), amount, context));
        let tx = self
            .tx
            .map(|amount| size(Key::Rings(Direction::Tx), amount, context));
        rx.into_iter().chain(tx).collect()
    }
}

fn size(key: Key, amount: Amount, context: &SettingContext<'_>) -> Result<Target, SettingIssue> {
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
    let Some(wanted) = target
        .value
        .number()
        .filter(|size| *size < smallest || !size.is_power_of_two())
    else {
        return Ok(target);
    };
    let link = &context.link.name;
    let below = smallest.max(1 << wanted.ilog2());
    let message = format!(
        "{} cannot be {wanted} on {link}: ENA takes only powers of two from {smallest} up",
        target.setting
    );
    Err(SettingIssue::refusal(
        message,
        format!("use {below} or {}", 2 * below),
    ))
}
