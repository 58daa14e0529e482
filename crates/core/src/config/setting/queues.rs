//! `queues`: ethtool's channels. ENA and virtio have only `combined`; veth has only `rx` and `tx`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Context, Resolved, Setting, SettingIssue, Weight};
use crate::config::{Amount, given};
use crate::driver::Obstacle;
use crate::finding::Explain;
use crate::model::{Direction, Key};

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
    fn resolve(given: Option<&Self>, context: &Context<'_>) -> Resolved {
        let (Self { combined, rx, tx }, key) = (given.cloned().unwrap_or_default(), Key::COMBINED_QUEUES);
        let cap = context.xdp.and_then(|limits| limits.combined_queues(context.readings.get(&key)?.max()));
        let combined = match (combined, cap) {
            (_, Some(cap)) if cap.limit == 0 => {
                let message = format!("{} cannot run XDP in driver mode: {}", context.link.name, Obstacle::SingleQueue);
                Some(Err(SettingIssue::new(Weight::RulesOutXdp, message, Obstacle::SingleQueue.fix())))
            }
            (Some(amount), _) => Some(context.amount(key, amount, cap)),
            (None, _) => cap.and_then(|cap| context.at_most(key, cap)).map(Ok),
        };
        let one_way = |direction, amount: Option<_>| Some(context.amount(Key::Queues(direction), amount?, None));
        [combined, one_way(Direction::Rx, rx), one_way(Direction::Tx, tx)].into_iter().flatten().collect()
    }
}
